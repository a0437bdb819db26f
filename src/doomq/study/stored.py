"""A study's folder: whether its runs are those that are asked for, and its runs as bytes for other machines."""

import contextlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from doomq.errors import InputError
from doomq.files import refuse_links, write_atomically
from doomq.plugins.capture import SETTINGS as PARTS
from doomq.recipe.settings import Recipe
from doomq.store.folder import RunFolder, is_vacant, json_bytes, read_index
from doomq.store.provenance import changes, stored_scenario
from doomq.store.schema import ResumableRun, StudyIndex
from doomq.study.design import Job, StudyFile, cell_key, plan_job, with_settings
from doomq.training.stored import teacher_digest

log = logging.getLogger("doomq")
Parcel = dict[str, bytes]


def match_folder(root: Path, design: StudyFile, jobs: Sequence[Job]) -> list[Job]:
    """The jobs as this folder's study runs them. Runs made with other settings are refused."""
    RunFolder(root).refuse_links()
    if not is_vacant(root) and not (root / "study.json").exists():
        raise InputError(f"{root} is neither a study nor an empty folder; choose another --out")
    index = read_index(root)
    # A run keeps its folder, whatever its cell is called now.
    names = {(cell_key(cell), name.rpartition("-seed")[2]): name for name, cell in index.cells.items()}
    jobs = [replace(job, name=names.get((cell_key(job.cell), str(job.seed)), job.name)) for job in jobs]
    others: dict[str, Any] = {path.parent.name: {} for path in root.glob("*/run.json")}  # the index may have been lost
    index.cells = others | index.cells | {job.name: job.cell for job in jobs}
    for folder in (RunFolder(root / name) for name in index.cells):
        if folder.path.is_symlink():
            refuse_links(folder.path)
        folder.refuse_links()
    stored = {name: folder.recipe() for name in index.cells if _is_readable(folder := RunFolder(root / name))}
    jobs = _as_it_began(design, index, stored, jobs)
    for job in (job for job in jobs if job.name in stored):
        if changed := changes(stored[job.name].model_dump(exclude={"about"}), job.blueprint.recipe.model_dump()):
            raise InputError(f"{root / job.name} was run with {'; '.join(changed)}; choose another --out")
    _check_inputs([RunFolder(root / name) for name in stored], jobs)
    return jobs


def write_index(root: Path, name: str, design: StudyFile, jobs: Sequence[Job]) -> None:
    index = read_index(root)
    index.name, index.about, index.baseline = name, design.about, design.baseline
    index.cells |= {job.name: job.cell for job in jobs}
    index.chosen |= {job.name: sorted(job.chosen) for job in jobs}
    labels = {cell_key(job.cell): job.label for job in jobs}
    index.labels = {run: labels.get(cell_key(cell), index.labels.get(run, "")) for run, cell in index.cells.items()}
    write_atomically(root / "study.json", json_bytes(index.model_dump()))


def _is_readable(folder: RunFolder) -> bool:
    """One that is not will fail by itself, and stop no other."""
    try:
        folder.info(ResumableRun), folder.recipe()
    except InputError:
        return False
    return True


def _check_inputs(folders: Sequence[RunFolder], jobs: Sequence[Job]) -> None:
    """Against every run in the folder, since those that are not asked for now are still in its report."""
    scenarios = {job.blueprint.scenario.name: job.blueprint.scenario for job in jobs}
    now = {name: own.rules | own.hashes() for name, own in scenarios.items() if not own.bundled}
    code = {name: digest for job in jobs for name, digest in job.blueprint.code.hashes().items()}
    pupils = {(job.blueprint.recipe.teacher, job.blueprint.recipe.demonstrations): job.blueprint for job in jobs}
    taught = {source: teacher_digest(own) for source, own in pupils.items() if own.teacher_files}
    for folder in folders if now or code or taught else []:
        info = folder.info()
        for name in (name for name, digest in info.get("code", {}).items() if code.get(name, digest) != digest):
            raise InputError(f"{folder.path} was run before {name} was edited; choose another --out")
        if (given := folder.recipe()) and taught.get(
            (given.teacher, given.demonstrations), info.get("taught_from")
        ) != info.get("taught_from"):
            raise InputError(f"{folder.path} was run before its teacher's files changed; choose another --out")
        if (name := info["scenario"]["name"]) in now:
            rules = info.get("cfg") or stored_scenario(folder, info).rules
            if changed := changes(rules | info["scenario"]["hashes"], now[name]):
                raise InputError(f"{folder.path} was run with {name}.cfg's {'; '.join(changed)}; choose another --out")


def _as_it_began(design: StudyFile, index: StudyIndex, stored: dict[str, Recipe], jobs: Sequence[Job]) -> list[Job]:
    """Named recipes and defaults get retuned. A study keeps the values that it began with, so its runs compare."""
    by_cell, by_kind = {cell_key(job.cell): job for job in jobs}, {_kind(job.cell): job for job in jobs}
    began: dict[str, dict[str, Any]] = {}  # by cell
    retuned: dict[tuple, list[tuple[str, Any, Any]]] = defaultdict(list)  # setting, value today, value then
    for name, recipe in stored.items():
        cell = index.cells[name]
        if cell_key(cell) in began or _kind(cell) not in by_kind:
            continue
        if today := by_cell.get(cell_key(cell)) or _plan_again(design, by_kind[_kind(cell)], cell):
            # What the user gave then or gives now is no retuning, and a change in it is refused.
            then, now = _entries(recipe), _entries(today.blueprint.recipe)
            free = _not_chosen({*then, *now}, {*today.chosen, *index.chosen.get(name, ())}, then, now)
            began[cell_key(cell)] = {key: then.get(key) for key in free}
            retuned[_kind(cell)] += [(k, now.get(k), then.get(k)) for k in free if now.get(k) != then.get(k)]
    for (scenario, recipe_name), differences in retuned.items():
        if names := ", ".join(dict.fromkeys(key for key, _, _ in differences)):
            log.warning("%s on %s keeps an earlier doomq's %s", recipe_name, scenario, names)

    def kept(job: Job) -> Job:
        now = _entries(job.blueprint.recipe)
        alike = {key: then for key, today, then in retuned[_kind(job.cell)] if now.get(key) == today}
        then = began.get(cell_key(job.cell), alike)
        settings = job.blueprint.recipe.model_dump()
        for key in _not_chosen(set(then), set(job.chosen), then, now):
            name, _, entry = key.partition(".")
            table = (settings[name] | {entry.upper(): then[key]}).items() if entry else ()
            settings[name] = {k: value for k, value in table if value is not None} if entry else then[key]
        return job if settings == job.blueprint.recipe.model_dump() else with_settings(design, job, settings)

    return list(map(kept, jobs))


def _kind(cell: dict[str, Any]) -> tuple[str, str]:
    return str(cell.get("scenario")), str(cell.get("recipe"))


def _plan_again(design: StudyFile, like: Job, cell: dict[str, Any]) -> Job | None:
    """A stored cell that is not asked for now, as it would be run today. Its parts stay unloaded."""
    parts = {key for key in cell if _is_code(key, cell[key])}
    point = {key: cell[key] for key in cell.keys() - {"scenario", "recipe"} - parts}
    with contextlib.suppress(InputError):  # it may have a setting that is gone
        job = plan_job(design, like.blueprint.scenario, like.recipe, point, like.seed)
        return replace(job, chosen=job.chosen | parts | ({"mirror"} if parts else set()))  # an encoder turns that off
    return None


def _entries(recipe: Recipe) -> dict[str, Any]:
    """Its settings, with a table's entries apart, as `shaping.health`."""
    entries: dict[str, Any] = {}
    for name, value in recipe.model_dump(exclude={"about"}).items():
        entries |= {f"{name}.{k.lower()}": v for k, v in value.items()} if isinstance(value, dict) else {name: value}
    return entries


def _not_chosen(keys: set[str], chosen: set[str], *values: dict[str, Any]) -> list[str]:
    """Never code, which a stored run may not bring to a study."""
    free = [key for key in sorted(keys) if chosen.isdisjoint({key, key.partition(".")[0]})]
    return [key for key in free if not any(_is_code(key, own.get(key)) for own in values)]


def _is_code(key: str, value: Any) -> bool:
    return key in PARTS and any(sign in str(value) for sign in ":/")


def pack(path: Path, changing_only: bool = False) -> Parcel:
    RunFolder(path).refuse_links()
    files = path.glob("*" if changing_only else "**/*")
    return {
        file.relative_to(path).as_posix(): file.read_bytes()
        for file in files
        if file.is_file() and not file.is_symlink() and not file.name.startswith(".")
    }


def unpack(parcel: Parcel, path: Path) -> None:
    RunFolder(path).refuse_links()
    # In the order that a run writes them, so that a crash in between leaves a folder that resumes.
    for name in sorted(parcel, key=lambda name: {"metrics.jsonl": -1, "run.json": 1, "recipe.toml": 2}.get(name, 0)):
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        if name.startswith("events.out.") and (path / name).exists():
            _extend(path / name, parcel[name])
        else:
            write_atomically(path / name, parcel[name])
    for file in [
        *RunFolder(path).checkpoints(),
        *RunFolder(path).snapshots().values(),
        *path.glob("events.out.tfevents.*.doomq"),
    ]:
        if file.name not in parcel:
            file.unlink()


def _extend(path: Path, content: bytes) -> None:
    """In place: a live TensorBoard keeps the file open, and would never see one that replaced it."""
    with path.open("r+b") as file:
        file.write(content)
        file.truncate()
