"""One deathmatch: an engine for each player, all stepped tic by tic. The first engine hosts it."""

import logging
import socket
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from doomq import loopback
from doomq.arena import process
from doomq.arena.players import awaken
from doomq.arena.process import Turn
from doomq.env.config import EnvConfig
from doomq.env.engine import Engine
from doomq.env.levels import level_of
from doomq.env.observations import Game, View
from doomq.env.variables import Variables
from doomq.errors import InputError
from doomq.store.agent_file import StoredAgent

log = logging.getLogger("doomq")
_MOST_ENGINES, _MOST_PLAYERS = 8, 16  # as in ViZDoom's competitions; and the engine's limit, which counts bots
_STANDING = Variables(["FRAGCOUNT", "HEALTH"], ())


class Sight(NamedTuple):
    """For a person, who answers with the buttons to press, or with None to leave."""

    screen: np.ndarray
    tic: int
    score: float


def check_privacy(open_port: bool) -> None:
    if loopback.is_possible():
        return
    why = "ViZDoom's host listens on every network interface, and this system gives doomq no private network for it"
    if not open_port:
        raise InputError(f"{why}. Anyone who can reach this machine could join the game; allow that with --open-port")
    log.warning("%s, so others can reach the game", why)


def seats_for(config: EnvConfig, needed: int) -> int:
    """How many can play at once, besides the bots."""
    scenario, (maps, _, bots) = config.scenario, config.stages[-1]
    starts, tightest = min((scenario.starts(name).deathmatch, name) for name in maps)
    if (seats := min(_MOST_ENGINES, min(starts, _MOST_PLAYERS) - bots)) < needed:
        raise InputError(
            f"{tightest} of {scenario.name} has {starts} deathmatch starts, which leaves room for {seats} players"
            f"{f' beside {bots} bots' * bool(bots)}, and not for {needed}"
        )
    return seats


def play(
    config: EnvConfig,
    seed: int,
    players: Sequence[StoredAgent | None],
    open_port: bool,
    hear: Callable[[Connection, Any], None],
    film: Path | None = None,
) -> list[int]:
    """Each player's frags. None is a person, who has the config's view."""
    if not open_port:
        check_privacy(open_port)
    return process.run(_play, config, seed, players, film, hear=hear)


def _play(
    channel: Connection, config: EnvConfig, seed: int, players: Sequence[StoredAgent | None], film: Path | None
) -> list[int]:
    frags = [0] * len(players)
    tics = _tics(channel, config, seed, players, frags)
    if film:
        from doomq.evaluation import video  # the codec is slow to import

        # Filmed as it is played: engines in a network game do not repeat it exactly.
        video.write((_side_by_side(games) for games in tics), film, small=True)
    for _ in tics:
        pass
    return frags


def _tics(
    channel: Connection, config: EnvConfig, seed: int, players: Sequence[StoredAgent | None], frags: list[int]
) -> Iterator[list[Game]]:
    """The games before each tic. It keeps `frags` up to date."""
    agents = {}
    for seat, stored in enumerate(players):
        if stored:
            channel.send(Turn(seat, 0))
            agents[seat] = awaken(stored, seed * _MOST_ENGINES + seat)
    channel.send(Turn(None, 0))

    level, threads = level_of(config.stages, seed), ThreadPoolExecutor(len(players))
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]

    def new_game(seat: int, view: View) -> Game:
        game = replace(config, view=view).new_game(seed, level._replace(bots=1))  # for the rules of a deathmatch
        game.add_game_args(f"-join 127.0.0.1:{port}" if seat else f"-host {len(players)} -port {port}")
        return game

    def together(call: Callable[[int], None]) -> None:
        """Each engine waits for all the others."""
        for done in as_completed([threads.submit(call, seat) for seat in range(len(players))]):
            done.result()

    def step(seat: int) -> None:
        with engines[seat].watched():
            games[seat].make_action(presses[seat], 1)

    views = [stored.view if stored else config.view for stored in players]
    engines = [Engine(partial(new_game, *own), config.engine_deadline) for own in enumerate(views)]
    together(lambda seat: engines[seat].start())
    games, presses = [engine.game for engine in engines], dict[int, list[float]]()
    if level.bots:
        level.begin(games[0], seed)
    for tic in range(config.time_limit):
        yield games
        for seat, game in enumerate(games):
            if seat not in agents:
                channel.send(Sight(game.get_state().screen_buffer, tic, frags[seat]))
                if (answer := channel.recv()) is None:
                    return
                presses[seat] = answer
            elif tic % agents[seat].frame_skip == 0:
                channel.send(Turn(seat, tic))
                presses[seat] = agents[seat].act(game.get_state())
                channel.send(Turn(None, tic))
        together(step)
        frags[:] = [int(_STANDING.read(game)["FRAGCOUNT"]) for game in games]
        if any(game.is_episode_finished() for game in games):
            return


def _side_by_side(games: list[Game]) -> np.ndarray:
    """Each player's own screen, two to a row."""
    frame = np.zeros((264 * -(-len(games) // 2), 640, 3), np.uint8)
    for seat, game in enumerate(games):
        (top, left), (frags, health) = (264 * (seat // 2), 320 * (seat % 2)), _STANDING.read(game).values()
        frame[top : top + 240, left : left + 320] = np.atleast_3d(
            cv2.resize(game.get_state().screen_buffer, (320, 240))
        )
        caption = f"player {seat + 1}   frags {frags:g}   health {max(0, health):g}"
        cv2.putText(frame, caption, (left + 8, top + 257), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (235,) * 3, 1, cv2.LINE_AA)
    return frame
