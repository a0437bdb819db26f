"""A recording: an episode's game, its seed and each tic's buttons, in a file that NumPy opens without pickle."""

import hashlib
import io
import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from doomq import seeds
from doomq.arguments import whole
from doomq.env.config import EnvConfig
from doomq.env.env import Env
from doomq.env.levels import Level, level_of
from doomq.env.names import checked
from doomq.env.observations import Game
from doomq.env.scenario import Scenario
from doomq.env.variables import Variables
from doomq.errors import InputError, RunError
from doomq.files import user_path, write_atomically

# The same presses give the same episode while these stay. Rewards, time limits and the cfg's name may change.
_RULES = ("doom_map", "doom_skill", "episode_start_time", "game_args")
_ENDING = ("POSITION_X", "POSITION_Y", "ANGLE", "HEALTH", "KILLCOUNT")


class Recording(NamedTuple):
    file: str
    digest: str  # of all that follows, and of the scenario
    seed: int
    level: Level
    buttons: tuple[str, ...]
    presses: np.ndarray  # [tics, buttons]
    ending: list[float]  # which a faithful replay arrives at


def ending_of(game: Game) -> list[float]:
    return list(Variables(_ENDING, ()).read(game).values())


def file_of(folder: Path, seed: int) -> Path:
    return folder / f"episode-{seed:06d}.npz"


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None


def write_recording(folder: Path, env: Env, presses: Sequence[Sequence[float]], **arrays: Any) -> None:
    """The episode that `env` has just played."""
    scenario, content = env.config.scenario, io.BytesIO()
    game = {
        "scenario": scenario.name,
        "identity": _identity(scenario),
        "level": level_of(env.config.stages, env.seed)._asdict(),
        "ending": ending_of(env.engine.game),
    }
    np.savez_compressed(
        content, game=json.dumps(game), seed=env.seed, button_names=env.spec.buttons,
        presses=np.array(presses, np.float32), **arrays,
    )  # fmt: skip
    try:
        write_atomically(file_of(folder, env.seed), content.getvalue())
    except OSError as error:
        raise RunError(f"cannot write to {folder}: {error.strerror}") from None


def read_recordings(folder: str | Path, config: EnvConfig) -> list[Recording]:
    """All in this folder and those inside it, in the order of their paths. It starts no engine."""
    folder = user_path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder of recordings")
    # macOS puts a hidden file of the same ending beside each one that it copies.
    if not (files := sorted(folder.rglob("[!.]*.npz"))):
        raise InputError(f"{folder} holds no recordings; doomq play --record and doomq eval --record make them")
    identity = _identity(config.scenario)
    return [_read(file, config.scenario, identity) for file in files]


def _identity(scenario: Scenario) -> dict[str, Any]:
    return scenario.hashes() | {rule: scenario.rules[rule] for rule in _RULES}


def _read(file: Path, scenario: Scenario, identity: dict[str, Any]) -> Recording:
    try:
        with zipfile.ZipFile(file) as archive, np.load(file) as arrays:
            if broken := archive.testzip():
                raise ValueError(f"{broken} fails its checksum")
            game, seed, presses = json.loads(str(arrays["game"])), seeds.checked(arrays["seed"]), arrays["presses"]
            buttons = checked("button", arrays["button_names"].tolist())
        if not (presses.size and presses.shape[1:] == (len(buttons),) and np.isfinite(presses).all()):
            raise ValueError("its presses do not fit its buttons")
        name, level, ending = game["scenario"], Level(**game["level"]), list(map(float, game["ending"]))
        differing = [key for key in identity | game["identity"] if identity.get(key) != game["identity"].get(key)]
        if not differing:
            scenario.home(level.map), whole("skill", level.skill, 0, 5), whole("bots", level.bots, 0, 15)
    except Exception as error:  # zipfile, zlib, NumPy and json each have their own
        raise InputError(f"{file} is damaged, or is no recording of this version's ({error}); move it away") from None
    if differing:
        other = f"another {name}, with a different {', '.join(differing)}" if name == scenario.name else name
        raise InputError(f"{file} is a recording of {other}, so it cannot teach {scenario.name}")
    digest = hashlib.sha256(json.dumps([identity, seed, level, buttons]).encode() + presses.tobytes()).hexdigest()
    return Recording(str(file), digest, seed, level, buttons, presses, ending)
