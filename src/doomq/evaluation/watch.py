"""Showing one episode to a person: as a video, or in a window."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from doomq import seeds
from doomq.errors import InputError, RunError
from doomq.evaluation import window
from doomq.evaluation.evaluate import pool_for
from doomq.evaluation.play import EvaluationOptions, play, summarise
from doomq.experience import Episode, Weights
from doomq.progress import Progress
from doomq.store.agent_file import open_agent
from doomq.workers.messages import Note
from doomq.workers.pool import Pool
from doomq.workers.workspace import Workspace


class Showing(NamedTuple):
    out: Path | None  # or else a window
    small: bool = False
    saliency: bool = False


def watch(
    agent: str | Path,
    seed: int,
    showing: Showing,
    *,
    weights: str | int = "last",
    scenario: str | None = None,
    settings: Mapping[str, Any] | None = None,
    trust_code: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """The episode that `evaluate` scores for this seed."""
    seed, out = seeds.checked(seed), showing.out
    if out is None:
        window.check_display()
    elif out.suffix.lower() not in (".mp4", ".gif") or out.is_dir():
        raise InputError(f"{out}: the video's name must end in .mp4 or .gif")
    stored = open_agent(agent, trust_code, weights)
    pool = pool_for(stored, scenario, None, settings)
    try:
        if out:
            out.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from None
    with pool, Progress(progress) as bar:
        options = EvaluationOptions(stored.recipe.test_epsilon)
        episode = film(pool, stored.weights, seed, options, showing, lambda note: bar.show(*note))
    return {"video": out and str(out), **summarise([episode])}


def film(
    pool: Pool,
    weights: Weights,
    seed: int,
    options: EvaluationOptions,
    showing: Showing,
    hear: Callable[[Note], None] = lambda _: None,
) -> Episode:
    partial = showing.out and showing.out.with_name(f".partial-{showing.out.name}").absolute()
    try:
        if partial:
            partial.unlink(missing_ok=True)  # whatever has that name may be a link
        ((_, episode),) = pool.map(_show, [(seed, options, showing._replace(out=partial))], weights, hear=hear)
        if partial and showing.out:
            partial.replace(showing.out)
    finally:
        if partial:
            partial.unlink(missing_ok=True)
    return episode


def _show(workspace: Workspace, seed: int, options: EvaluationOptions, showing: Showing) -> Episode:
    from doomq.evaluation import video  # the codec is slow to import and seldom needed

    config, insets, look = workspace.config, [], _looker(workspace) if showing.saliency else None

    def before_step(memory: np.ndarray) -> None:
        tic = len(workspace.spare.actions) * config.frame_skip
        workspace.tell(Note(tic, config.time_limit, f"playing: tic {tic:,}"))
        if look:
            insets.append(look(memory))

    played = play(workspace, seed, options, before_step)
    gif = showing.out is not None and showing.out.suffix.lower() == ".gif"

    def frames() -> Any:
        for tic, shown in enumerate(
            video.frames(config, played, insets, "320x240" if gif or showing.small else "640x480")
        ):
            workspace.tell(Note(tic, played.episode["tics"], f"filming: tic {tic:,}/{played.episode['tics']:,}"))
            yield shown

    try:
        if showing.out:
            video.write((frame for _, frame in frames()), showing.out, showing.small)
        else:
            window.show(frames())
    except OSError as error:
        raise RunError(f"cannot write the video: {error.strerror}") from None
    return played.episode


def _looker(workspace: Workspace) -> Callable[[np.ndarray], np.ndarray]:
    """Gives the agent's present picture beside what any sight makes of it, and a copy with its saliency."""
    from doomq.evaluation.saliency import overlay, painted, saliency  # and with them torch

    network, env = workspace.policy.module(), workspace.spare

    def look(memory: np.ndarray) -> np.ndarray:
        pictures = np.array(env.observer.pictures)
        screen = pictures[-1][..., [0, 0, 0] if env.config.view.grey else [0, 1, 2]]
        heat = saliency(network, env.spec, pictures, np.array(env.observer.inputs), memory)
        return np.hstack([screen, *([painted(pictures[-1])] if env.config.view.sight else []), overlay(screen, heat)])

    return look
