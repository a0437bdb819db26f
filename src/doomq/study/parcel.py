"""A run's folder as bytes, for machines that share no disk."""

from pathlib import Path

from doomq.files import write_atomically
from doomq.store.folder import RunFolder

Parcel = dict[str, bytes]


def pack(path: Path, changing_only: bool = False) -> Parcel:
    files = path.glob("*" if changing_only else "**/*")
    return {
        file.relative_to(path).as_posix(): file.read_bytes()
        for file in files
        if file.is_file() and not file.name.startswith(".")
    }


def unpack(parcel: Parcel, path: Path) -> None:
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
