"""The weights of a run's evaluations during training: the best, and the latest few."""

from pathlib import Path

from doomq.arguments import plain
from doomq.errors import InputError
from doomq.store.checkpoint import DamagedFile, read_state
from doomq.store.folder import RunFolder

KEPT = 10


def prune(folder: RunFolder, steps: int) -> None:
    """Any beyond `steps` is from before a crash, and will be made again."""
    snapshots = {at: path for at, path in folder.snapshots().items() if at <= steps}
    best = _best(snapshots)
    kept = [best, *[path for path in snapshots.values() if path != best][1 - KEPT :]]
    for path in set(folder.snapshots().values()) - set(kept):
        path.unlink()


def choose(folder: RunFolder, weights: str | int) -> Path:
    wanted, snapshots = str(plain(weights)).strip().lower().replace(",", "").replace("_", ""), folder.snapshots()
    if wanted not in ("last", "best") and not (wanted.isascii() and wanted.isdigit() and len(wanted) < 20):
        raise InputError(f"weights must be last, best or a step, not {weights!r}")
    if wanted == "last" or (wanted.isdigit() and int(wanted) == folder.info()["steps"]):
        return folder.agent
    if found := _best(snapshots) if wanted == "best" else snapshots.get(int(wanted)):
        return found
    if snapshots:
        raise InputError(f"{folder.path} has no weights of step {wanted}; it has {', '.join(map(str, snapshots))}")
    raise InputError(f"{folder.path} has only its last weights: it kept none from an evaluation during training")


def _best(snapshots: dict[int, Path]) -> Path | None:
    """By the scenario's measure, and the later of two that tie."""
    scores = {}
    for steps, path in snapshots.items():
        try:
            origin = read_state(path)["origin"]
        except DamagedFile:
            continue
        scores[path] = origin["test"][origin["measure"]], steps
    return max(scores, key=scores.__getitem__, default=None)
