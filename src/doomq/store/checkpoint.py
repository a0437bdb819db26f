"""Checkpoints and agents on disk: safetensors files with JSON beside the arrays, and a digest of both."""

import hashlib
import json
import logging
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from doomq.errors import InputError, RunError
from doomq.files import write_atomically
from doomq.store.folder import RunFolder
from doomq.store.migrations import FORMAT, check_format, upgrade_checkpoint, upgrade_state

log = logging.getLogger("doomq")
KEPT = 2


class Checkpoint(NamedTuple):
    state: dict[str, Any]
    parts: dict[str, dict[str, np.ndarray]]


class DamagedFile(RunError):
    pass


def write_arrays(path: Path, state: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    text = json.dumps({"format": FORMAT, **state})
    # One metadata entry, because safetensors orders several differently each time.
    metadata = {"doomq": f"{_digest(text, arrays)} {text}"}
    write_atomically(path, safetensors.numpy.save(arrays, metadata))


def read_arrays(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    try:
        with safe_open(path, "numpy") as file:
            digest, _, text = (file.metadata() or {}).get("doomq", "").partition(" ")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError, TypeError, ValueError) as error:
        raise DamagedFile(f"{path} is damaged ({error})") from None
    if digest != _digest(text, arrays):
        raise DamagedFile(f"{path} is damaged, or not doomq's (its digest does not match)")
    return _state(path, text), arrays


def read_state(path: Path) -> dict[str, Any]:
    """Quickly, and so without checking the digest."""
    try:
        with safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get("doomq", "").partition(" ")[2]
    except (SafetensorError, OSError, TypeError, ValueError) as error:
        raise DamagedFile(f"{path} is damaged ({error})") from None
    return _state(path, text)


def _state(path: Path, text: str) -> dict[str, Any]:
    try:
        state = dict(json.loads(text))
    except (TypeError, ValueError) as error:
        raise DamagedFile(f"{path} is damaged ({error})") from None
    check_format(path, state.get("format"))
    upgrade_state(state)
    return state


def save_checkpoint(folder: RunFolder, steps: int, checkpoint: Checkpoint) -> None:
    arrays = {f"{part}/{name}": array for part, named in checkpoint.parts.items() for name, array in named.items()}
    write_arrays(folder.checkpoint(steps), checkpoint.state, arrays)
    # Any later file is a damaged one that a resume has passed over.
    earlier = [path for path in folder.checkpoints() if path <= folder.checkpoint(steps)]
    for path in set(folder.checkpoints()) - set(earlier[:KEPT]):
        path.unlink()


def load_checkpoint(folder: RunFolder) -> Checkpoint | None:
    """The newest whole checkpoint; None only for a run that was stopped before it wrote one."""
    info = folder.info()
    whole: list[Checkpoint] = []
    for path in folder.checkpoints():
        try:
            state, arrays = read_arrays(path)
        except DamagedFile as damage:
            if not whole:
                log.warning("%s; trying the checkpoint before it", damage)
            continue
        parts: dict[str, dict[str, np.ndarray]] = {}
        for key, array in arrays.items():
            part, _, name = key.partition("/")
            parts.setdefault(part, {})[name] = array
        if "updates" in state:
            upgrade_checkpoint(state, parts, info["seed"], lambda: _agents_recipe(folder))
        if "updates" not in state or (state["id"], state["seed"]) != (info.get("id"), info["seed"]):
            raise InputError(f"{path} is another run's checkpoint; move it out of {folder.path}")
        whole.append(Checkpoint(state, parts))
    if not whole and (folder.checkpoints() or info["steps"]):
        raise RunError(f"{folder.path} has no whole checkpoint, so it cannot be resumed")
    return whole[0] if whole else None


def _agents_recipe(folder: RunFolder) -> dict[str, Any]:
    try:
        return read_arrays(folder.agent)[0]["recipe"]
    except DamagedFile:
        return folder.recipe().model_dump()


def _digest(text: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
