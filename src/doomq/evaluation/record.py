"""An agent's episodes as recordings, with what it saw and thought beside them."""

from pathlib import Path

import numpy as np

from doomq.errors import InputError
from doomq.evaluation.play import EvaluationOptions, play
from doomq.experience import Episode
from doomq.recordings.files import file_of, make_folder, write_recording
from doomq.workers.workspace import Workspace


def prepare(folder: Path, seeds: range) -> None:
    for file in (file for seed in seeds if (file := file_of(folder, seed)).exists()):
        raise InputError(f"{file} exists already; record into another folder, or go on from a later --seed")
    make_folder(folder)


def record(workspace: Workspace, seed: int, options: EvaluationOptions, folder: Path) -> Episode:
    """The worker writes it, so nothing but the score is kept in memory."""
    env, pictures, inputs = workspace.spare, [], []

    def keep() -> None:
        pictures.append(env.observer.pictures[-1].copy())
        inputs.append(env.observer.inputs[-1])

    played = play(workspace, seed, options, before_step=lambda _: keep())
    keep()
    last = np.arange(len(played.actions)) == len(played.actions) - 1
    ended, buttons = env.engine.game.is_episode_finished(), list(map(env.spec.press, played.actions))
    presses = [pressed for pressed in buttons for _ in range(env.config.frame_skip)][: played.episode["tics"]]
    write_recording(
        folder, env, presses, pictures=pictures, inputs=inputs, input_names=np.array(env.spec.inputs, str),
        actions=played.actions, buttons=buttons, rewards=played.rewards, action_values=played.values,
        terminated=last & ended, truncated=last & (not ended),
    )  # fmt: skip
    return played.episode
