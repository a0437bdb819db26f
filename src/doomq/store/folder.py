"""The run folder's format. Imports neither torch nor vizdoom, so that reports can read it."""

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from doomq.errors import InputError
from doomq.files import read_toml, write_atomically
from doomq.recipe.loading import to_toml, validate
from doomq.recipe.settings import Recipe

FORMAT = 3
LOCK_PATIENCE = 2  # seconds: a process that has just been killed holds its lock while the OS frees its memory
_REQUIRED = {"format", "seed", "scenario", "status", "steps"}
# The format that brought each later setting. Its default is what runs did before.
_SETTING_SINCE = {"hints": 2, "octaves": 2, "padding": 2}


def check_format(path: Path, found: Any) -> None:
    if not isinstance(found, int) or found > FORMAT:
        raise InputError(f"{path} has format {found}, and this doomq reads formats up to {FORMAT}; upgrade doomq")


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
    def scenario_copy(self) -> Path:
        return self.path / "scenario"

    def exists(self) -> bool:
        return (self.path / "run.json").is_file()

    def checkpoint(self, steps: int) -> Path:
        return self.path / f"checkpoint-{steps:011d}.safetensors"

    def checkpoints(self) -> list[Path]:
        """Newest first."""
        return sorted(self.path.glob("checkpoint-*.safetensors"), reverse=True)

    def info(self) -> dict[str, Any]:
        file = self.path / "run.json"
        if not self.exists():
            raise InputError(f"{self.path} is not a run: it has no run.json")
        try:
            info = json.loads(file.read_bytes())
        except ValueError as error:
            raise InputError(f"{file} is damaged: {error}") from None
        if isinstance(info, dict) and "format" in info:
            check_format(file, info["format"])
        if not isinstance(info, dict) or not info.keys() >= _REQUIRED:
            raise InputError(f"{file} is damaged: it needs {', '.join(sorted(_REQUIRED))}")
        return info

    def write_info(self, info: dict[str, Any]) -> None:
        write_atomically(self.path / "run.json", json_bytes(info))

    def update_info(self, **changes: Any) -> None:
        self.write_info(self.info() | changes)

    def recipe(self) -> Recipe:
        file = self.path / "recipe.toml"
        settings, stored_as = read_toml(file), self.info()["format"]
        expected = {name for name in Recipe.model_fields if _SETTING_SINCE.get(name, 1) <= stored_as}
        if missing := sorted(expected - settings.keys()):
            raise InputError(f"{file} is damaged: it lacks {', '.join(missing[:5])}")
        return validate(settings, dict.fromkeys(settings, file))

    def write_recipe(self, recipe: Recipe) -> None:
        write_atomically(self.path / "recipe.toml", to_toml(recipe).encode())

    def scenario_source(self, origin: dict[str, Any]) -> str | Path:
        scenario = origin["scenario"]
        return scenario["name"] if scenario["bundled"] else self.scenario_copy / f"{Path(scenario['name']).name}.cfg"

    def read_metrics(self) -> list[dict[str, Any]]:
        """Every whole line: a live or killed run may have half a last one."""
        lines = self.metrics.read_bytes().split(b"\n")[:-1] if self.metrics.exists() else []
        try:
            return [json.loads(line) for line in lines]
        except ValueError as error:
            raise InputError(f"{self.metrics} is damaged: {error}") from None

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        with exclusive(self.path, "run"):
            yield


@contextlib.contextmanager
def exclusive(folder: Path, kind: str) -> Iterator[None]:
    """Keep a second process out. The OS drops the lock with its holder, so a crash leaves no stale one."""
    lock = FileLock(folder / ".lock", timeout=LOCK_PATIENCE)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"the {kind} in {folder} is live: another process is working on it") from None
    try:
        yield
    finally:
        lock.release()


def is_vacant(path: Path) -> bool:
    return not path.exists() or (path.is_dir() and all(entry.name == ".lock" for entry in path.iterdir()))


def check_vacant(path: Path) -> None:
    if RunFolder(path).exists():
        raise InputError(f"{path} already holds a run; choose another --out, or carry on with doomq resume")
    if not is_vacant(path):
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
    return re.sub(r"[^\w.=+-]+", "_", name).strip("._-")[:120] or "run"
