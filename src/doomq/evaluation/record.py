"""Episodes as files that NumPy opens without pickle."""

import io
from pathlib import Path

import numpy as np

from doomq.errors import InputError, RunError
from doomq.evaluation.play import EvaluationOptions, play
from doomq.experience import Episode
from doomq.files import write_atomically
from doomq.workers.workspace import Workspace


def file_of(folder: Path, seed: int) -> Path:
    return folder / f"episode-{seed:06d}.npz"


def prepare(folder: Path, seeds: range) -> None:
    for file in (file for seed in seeds if (file := file_of(folder, seed)).exists()):
        raise InputError(f"{file} exists already; record into another folder, or go on from a later --seed")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None


def record(workspace: Workspace, seed: int, options: EvaluationOptions, folder: Path) -> Episode:
    """The worker writes it, so nothing but the score is kept in memory."""
    env, pictures, inputs = workspace.spare, [], []

    def keep() -> None:
        pictures.append(env.observer.pictures[-1].copy())
        inputs.append(env.observer.inputs[-1])

    played, content = play(workspace, seed, options, before_step=lambda _: keep()), io.BytesIO()
    keep()
    last = np.arange(len(played.actions)) == len(played.actions) - 1
    ended = env.engine.game.is_episode_finished()
    np.savez_compressed(
        content, pictures=pictures, inputs=inputs, input_names=np.array(env.spec.inputs, str),
        actions=played.actions, buttons=list(map(env.spec.press, played.actions)), button_names=env.spec.buttons,
        rewards=played.rewards, action_values=played.values, terminated=last & ended,
        truncated=last & (not ended), seed=seed,
    )  # fmt: skip
    try:
        write_atomically(file_of(folder, seed), content.getvalue())
    except OSError as error:
        raise RunError(f"cannot write to {folder}: {error.strerror}") from None
    return played.episode
