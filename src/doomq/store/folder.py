"""The run folder's format. Imports neither torch nor vizdoom, so that reports can read it."""

import contextlib
import fcntl
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel

from doomq.bundled import bundled_scenarios
from doomq.errors import InputError, unknown
from doomq.files import read_json, read_text, refuse_links, write_atomically
from doomq.recipe.loading import Layer, to_toml, validate
from doomq.recipe.settings import Recipe
from doomq.recipe.toml import read_toml
from doomq.store import migrations, schema
from doomq.store.migrations import FORMAT, check_format

LOCK_PATIENCE = 2  # seconds: a process that has just been killed holds its lock while the OS frees its memory
_OURS = re.compile(
    r"run\.json|recipe\.toml|metrics\.jsonl|maps\.json|episode\.mp4|report\.html|report-files|scenario|teacher|code|\.lock"
    r"|(agent|init|checkpoint-.*|weights-.*)\.safetensors|events\.out\.tfevents\..*\.doomq",
    re.IGNORECASE | re.DOTALL,
)
_MADE_BEFORE_RUN_JSON = {"recipe.toml", "scenario", "code", "teacher", "init.safetensors"}


def json_bytes(content: Any) -> bytes:
    return (json.dumps(content, indent=1) + "\n").encode()


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def agent(self) -> Path:
        return self.path / "agent.safetensors"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def video(self) -> Path:
        return self.path / "episode.mp4"

    @property
    def start(self) -> Path:
        return self.path / "init.safetensors"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def maps(self) -> Path:
        return self.path / "maps.json"

    @property
    def scenario_copy(self) -> Path:
        return self.path / "scenario"

    @property
    def teacher(self) -> Path:
        return self.path / "teacher"

    def of_scenario(self, number: int) -> "RunFolder":
        """Where a run on several scenarios keeps the copy of each."""
        refuse_links(self.scenario_copy)
        return RunFolder(self.scenario_copy / str(number)) if number else self

    def exists(self) -> bool:
        return (self.path / "run.json").is_file()

    def refuse_links(self) -> None:
        """Among the names that we read or write; the rest are the user's."""
        if self.path.is_dir():
            refuse_links(*(entry for entry in self.path.iterdir() if _OURS.fullmatch(entry.name)))

    def checkpoint(self, steps: int) -> Path:
        return self.path / f"checkpoint-{steps:011d}.safetensors"

    def checkpoints(self) -> list[Path]:
        """Newest first."""
        return sorted(self.path.glob("checkpoint-*.safetensors"), reverse=True)

    def snapshot(self, steps: int) -> Path:
        return self.path / f"weights-{steps:011d}.safetensors"

    def snapshots(self) -> dict[int, Path]:
        """By their steps, oldest first."""
        return {int(path.stem[8:]): path for path in sorted(self.path.glob(f"weights-{'[0-9]' * 11}.safetensors"))}

    def info(self, shape: type[BaseModel] = schema.AnyRun) -> dict[str, Any]:
        file, remedy = self.path / "run.json", "put a whole copy back, or remove the run's folder and train it again"
        if not self.exists():
            raise InputError(f"{self.path} is not a run: it has no run.json")
        self.refuse_links()
        info = read_json(file, remedy)
        check_format(file, info.get("format", FORMAT))
        if problem := schema.problem(shape, info):
            raise InputError(f"{file} is damaged ({problem}); {remedy}")
        migrations.upgrade_run(info, self._stored_settings)
        return info

    def write_info(self, info: dict[str, Any]) -> None:
        write_atomically(self.path / "run.json", json_bytes(info))

    def update_info(self, **changes: Any) -> None:
        self.write_info(self.info() | changes)

    def write_maps(self, drawings: dict[str, Any]) -> None:
        write_atomically(self.maps, json.dumps(drawings).encode())

    def recipe(self) -> Recipe:
        refuse_links(file := self.path / "recipe.toml")
        settings = read_toml(file)
        found, count = migrations.recipe_heading(read_text(file), settings) or (FORMAT, len(Recipe.model_fields))
        check_format(file, found)
        if len(settings) < count:
            missing = sorted(Recipe.model_fields.keys() - settings.keys())
            raise InputError(f"{file} is damaged: it lacks {', '.join(missing[:8])}")
        settings = migrations.upgrade_recipe(found, settings)
        return validate(settings, dict.fromkeys(settings, Layer(settings, file)))

    def _stored_settings(self) -> dict[str, Any] | None:
        with contextlib.suppress(InputError):  # an agent plays without them
            return read_toml(self.path / "recipe.toml") or None
        return None

    def write_recipe(self, recipe: Recipe) -> None:
        write_atomically(self.path / "recipe.toml", to_toml(recipe).encode())

    def scenario_source(self, origin: dict[str, Any]) -> str | Path:
        name, bundled = origin["scenario"]["name"], origin["scenario"]["bundled"]
        if bundled and name not in bundled_scenarios():  # or it would be taken for a path
            raise InputError(f"{self.path} was trained on an {unknown('scenario', name, bundled_scenarios())}")
        if bundled:
            return str(name)
        refuse_links(self.scenario_copy)
        return self.scenario_copy / f"{Path(name).name}.cfg"

    def read_metrics(self, length: int | None = None) -> list[dict[str, Any]]:
        """Every whole line, within the first `length` bytes: a live or killed run may have half a last one."""
        refuse_links(self.metrics)
        rows = []
        for line in self.metrics.read_bytes()[:length].split(b"\n")[:-1] if self.metrics.exists() else []:
            try:
                rows.append(schema.metrics_row(line))
            except ValueError as error:
                raise InputError(
                    f"{self.metrics} is damaged (line {len(rows) + 1}: {error}); remove it to go on without its curves"
                ) from None
            migrations.upgrade_row(rows[-1])
        return rows

    def was_killed(self) -> bool:
        """For a run that says it is running: it has a lock, and nobody holds that or its study's."""
        locks = [folder / ".lock" for folder in (self.path, self.path.parent)]
        locks = [lock for lock in locks if lock.is_file() and not lock.is_symlink()]
        try:
            for lock in locks:
                with lock.open("rb") as file:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError:
            return False
        return bool(locks)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        with exclusive(self.path, "run"):
            yield


@contextlib.contextmanager
def exclusive(folder: Path, kind: str) -> Iterator[None]:
    """Keep a second process out. The OS drops the lock with its holder, so a crash leaves no stale one."""
    refuse_links(folder / ".lock")
    lock = FileLock(folder / ".lock", timeout=LOCK_PATIENCE)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"the {kind} in {folder} is live: another process is working on it") from None
    try:
        yield
    finally:
        lock.release()


def read_index(study: Path) -> schema.StudyIndex:
    """An empty one for a folder that is not a study."""
    file, remedy = study / "study.json", "replace its text with {}, or choose another --out"
    refuse_links(file)
    index = read_json(file, remedy) if file.exists() else {}
    check_format(file, index.pop("format", FORMAT))
    if problem := schema.problem(schema.StudyIndex, index):
        raise InputError(f"{file} is damaged ({problem}); {remedy}")
    return schema.StudyIndex.model_validate(index)


def is_vacant(path: Path) -> bool:
    return not path.exists() or (path.is_dir() and all(entry.name == ".lock" for entry in path.iterdir()))


def check_vacant(path: Path, recipe: Recipe) -> None:
    """What a run left when it was killed before it had a run.json does not count."""
    if RunFolder(path).exists():
        raise InputError(f"{path} already holds a run; choose another --out, or carry on with doomq resume")
    RunFolder(path).refuse_links()
    if is_vacant(path):
        return
    names = {entry.name for entry in path.iterdir() if not entry.name.endswith(".partial")} if path.is_dir() else {""}
    written = to_toml(recipe).encode()
    ours = ".lock" in names or (names == {"recipe.toml"} and (path / "recipe.toml").read_bytes() == written)
    if not (ours and names <= {".lock", *_MADE_BEFORE_RUN_JSON}):
        raise InputError(f"{path} exists and is not an empty folder; choose another --out")


def claim_folder(out: Path | None, name: str) -> RunFolder:
    """Make `out`, or else the first free folder under runs/ that is named after the run."""
    try:
        if out:
            out.mkdir(parents=True, exist_ok=True)
            return RunFolder(out)
        number = 1
        while True:
            path = Path("runs", slug(name) + (f"-{number}" if number > 1 else ""))
            path.parent.mkdir(exist_ok=True)
            with contextlib.suppress(FileExistsError):
                path.mkdir()
                return RunFolder(path)
            number += 1
    except OSError as error:
        raise InputError(f"cannot make the folder {out or 'runs'}: {error.strerror}; choose another --out") from None


def slug(name: str) -> str:
    return re.sub(r"[^\w.=+-]+", "_", name).strip("._-").encode()[:120].decode(errors="ignore") or "run"
