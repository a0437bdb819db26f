"""A person plays: alone, and then beside the shipped agent and random play, or in a deathmatch against agents."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from doomq import game, seeds
from doomq.arena import deathmatch, process
from doomq.arena.deathmatch import Sight
from doomq.arena.players import awaken, enter, game_of, names_of
from doomq.arena.screen import HEIGHT, WIDTH, Screen
from doomq.bundled import shipped_agents
from doomq.env.config import EnvConfig
from doomq.env.env import Env
from doomq.env.observations import View
from doomq.errors import InputError, RunError
from doomq.files import user_path
from doomq.recordings.files import file_of, make_folder, write_recording
from doomq.spec import Spec
from doomq.store.agent_file import StoredAgent, open_agent

log = logging.getLogger("doomq")


class _DirectSpec(Spec):
    def press(self, action: Sequence[float]) -> list[float]:
        return list(action)


class _DirectView(View):
    """Its actions are the buttons' own values, since a person presses whatever they like."""

    @cached_property
    def spec(self) -> Spec:
        return _DirectSpec(**vars(super().spec))


def play(
    scenario: str,
    settings: Mapping[str, Any],
    *,
    episodes: int = 1,
    seed: int = 0,
    record: Path | None = None,
    against: Sequence[str] = (),
    trust_code: bool = False,
    open_port: bool = False,
) -> dict[str, Any]:
    """What `doomq play --json` prints."""
    usual, first = game_of(scenario, settings, bool(against)), seeds.evaluation(seed, episodes)[0]
    drawn = {"resolution": f"{WIDTH}x{HEIGHT}", "hud": True, "weapon": True, "flashes": True}
    config = _seen_as(usual, usual.view, **drawn, sight=False, frame_skip=1)
    if against:
        if record:
            raise InputError("a game against agents does not repeat, so it cannot be recorded; one against bots can")
        deathmatch.seats_for(config, len(against) + 1)
        deathmatch.check_privacy(open_port)
    for note in [] if against else game.surprises(config):
        log.warning("%s", note)
    names, opponents = names_of(["you", *against]), []
    for source in against:
        with _blaming([source]):
            opponents.append(enter(source, config.scenario, trust_code))
    measure = "frags" if against else config.measure
    scores: dict[str, list[float]] = {name: [] for name in names}
    limits: dict[int, int] = {}  # the tics that there were to play, by seed

    def hear(channel: Connection, message: Any) -> None:
        if isinstance(message, Sight):
            channel.send(screen.answer(message))

    with contextlib.closing(Screen(config, measure)) as screen:
        if folder := record and user_path(record).absolute():
            make_folder(folder)
        free = (own for own in seeds.EVALUATION[first:] if not (folder and file_of(folder, own).exists()))
        for number, own in zip(range(episodes), free, strict=False):
            screen.episode = f"episode {number + 1} of {episodes}"
            with _blaming(names):
                if against:
                    made = deathmatch.play(config, own, [None, *opponents], open_port, hear)
                else:
                    made = [process.run(_play_alone, config, own, folder, hear=hear)]
            if screen.tic or not screen.left:
                limits[own] = screen.tic if screen.left else config.time_limit
                for name, score in zip(names, made, strict=True):
                    scores[name].append(score)
            if screen.left:
                break
    if limits and not against:
        if usual.scenario.bundled and usual.scenario.name in shipped_agents():
            scores["the shipped agent"] = process.run(
                _play_too, usual, limits, open_agent(shipped_agents()[usual.scenario.name])
            )
        scores["random play"] = process.run(_play_too, usual, limits, None)
    left_at = screen.tic if screen.left and screen.tic else None
    return {"measure": measure, "seeds": list(limits), "scores": scores, "left_at": left_at}


@contextlib.contextmanager
def _blaming(names: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except process.Forfeit as why:
        raise RunError(f"{names[why.seat]} forfeits: {why}") from None


def _seen_as(config: EnvConfig, view: View, **changes: Any) -> EnvConfig:
    direct = _DirectView(**vars(replace(view, last_action="none", **changes)))
    return replace(config, view=direct, frame_skip=direct.frame_skip)


def _play(env: Env, seed: int, tics: int, act: Callable[[], Any]) -> float:
    env.reset(seed, shaped=False)
    while not env.over and len(env.actions) * env.config.frame_skip < tics and (presses := act()) is not None:
        env.step(tuple(presses))
    return env.episode()[env.config.measure]


def _play_alone(channel: Connection, config: EnvConfig, seed: int, folder: Path | None) -> float:
    def ask() -> list[float] | None:
        channel.send(Sight(env.state.screen_buffer, len(env.actions), env.episode()[config.measure]))
        return channel.recv()

    score = _play(env := Env(config), seed, config.time_limit, ask)
    if folder and env.actions:
        write_recording(folder, env, env.actions)
    return score


def _play_too(
    channel: Connection, config: EnvConfig, limits: dict[int, int], stored: StoredAgent | None
) -> list[float]:
    """An agent's scores in the person's episodes, or else those of random play."""
    env, spec, scores = Env(_seen_as(config, stored.view if stored else config.view)), config.view.spec, []

    def act() -> list[float]:
        return agent.act(env.state) if agent else spec.press(tuple(rng.integers(spec.sizes)))

    for seed, tics in limits.items():
        channel.send(process.Turn(None, 0))  # a sign of life
        agent, rng = stored and awaken(stored, seed), np.random.default_rng(seed)
        scores.append(_play(env, seed, tics, act))
    return scores
