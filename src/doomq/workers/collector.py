"""Training experience from a worker's players, which act as one batch."""

import itertools
import logging
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from doomq import seeds
from doomq.env.env import Env, EpisodeLost
from doomq.experience import EnvState, Episode, PolicyInput, Steps
from doomq.network.stochastic import StochasticMode
from doomq.policy.exploration import boltzmann, greedy, random_actions
from doomq.policy.fast import sight_of
from doomq.recipe import schedule
from doomq.recipe.settings import Recipe
from doomq.replay.ring import replay_records
from doomq.workers.messages import Assignment, Rollout

log = logging.getLogger("doomq")
MAX_LOST_IN_A_ROW = 5
Look = Callable[[PolicyInput, StochasticMode], tuple[np.ndarray, np.ndarray]]  # as `Actor.look`


class _Seat:
    """One player's share of a chunk."""

    def __init__(self, player: Env, assignment: Assignment, seed: int) -> None:
        self.player, self.steps_left = player, assignment.steps
        self.memory = assignment.situation.memory
        self._number, self._episode, self._run_seed = assignment.player, assignment.situation.episode, seed
        self._frames: list[np.ndarray] = []
        self._rows: list[tuple] = []
        self._episodes: list[Episode] = []
        self._lost = 0
        self._stake = player.stake = assignment.stake
        if (player.seed, player.actions) != (self._seed(), assignment.situation.actions):
            player.begin(self._seed(), assignment.situation.actions)

    def step(self, action: int, memory: np.ndarray) -> None:
        player, seen = self.player, self._seen()
        try:
            reward = player.step(action)
        except EpisodeLost as lost:
            self._lost += 1
            if self._lost >= MAX_LOST_IN_A_ROW:
                raise
            log.warning("%s; dropping it", lost)
            self._record(seen)
            return self._next_episode()
        self._record(seen, reward, action, acted=True, terminal=player.terminal)
        self.memory, self._lost = memory, 0
        self._stake = max(self._stake, player.stake_shown)
        self.steps_left -= 1
        if player.over:
            if not player.terminal:
                self._record(self._seen())
            self._episodes.append(player.episode())
            self._next_episode()

    def rollout(self, record_type: np.dtype) -> Rollout:
        kept = record_type["state"].shape[0]
        records = np.array([(*row[:-1], row[-1][:kept]) for row in self._rows], record_type)
        situation = EnvState(self.memory, self._episode, list(self.player.actions))
        return Rollout(Steps(np.array(self._frames), records), self._episodes, situation, self._stake)

    def _seed(self) -> int:
        return seeds.training_episode(self._run_seed, self._number, self._episode)

    def _next_episode(self) -> None:
        self._episode += 1
        self.memory = np.zeros_like(self.memory)
        self.player.begin(self._seed())

    def _seen(self) -> "_Seen":
        player = self.player
        return _Seen(player.seed, len(player.actions), player.senses.frames[-1], player.senses.inputs[-1], self.memory)

    def _record(
        self, seen: "_Seen", reward: float = 0.0, action: int = 0, acted: bool = False, terminal: bool = False
    ) -> None:
        checksum = zlib.crc32(seen.frame.data)
        self._frames.append(seen.frame)
        self._rows.append((seen.seed, seen.step, checksum, reward, action, acted, terminal, seen.inputs, seen.memory))


class _Seen(NamedTuple):
    seed: int
    step: int
    frame: np.ndarray
    inputs: np.ndarray
    memory: np.ndarray


def collect(
    recipe: Recipe, look: Look, players: Sequence[Env], assignments: Sequence[Assignment], seed: int, steps_done: int
) -> list[Rollout]:
    """Play one chunk. The result depends on the arguments alone, so a new worker can play it again."""
    rng = np.random.default_rng(seeds.derive(seed, seeds.Stream.ACTING, steps_done, assignments[0].player))
    chance = StochasticMode(rng, dropout=True, noise=True)
    epsilon = schedule.epsilon(recipe, steps_done)
    seats = [_Seat(player, assignment, seed) for player, assignment in zip(players, assignments, strict=True)]
    for turn in itertools.count():
        places = [place for place, seat in enumerate(seats) if seat.steps_left]
        if not (playing := [seats[place] for place in places]):
            break
        memory = np.array([seat.memory for seat in playing])
        values, memory = look(sight_of([seat.player.senses for seat in playing], memory), chance)
        if recipe.exploration == "boltzmann":
            actions = boltzmann(values, recipe.temperature, rng)
        else:
            if turn % recipe.epsilon_hold == 0:
                held = random_actions(len(seats), values.shape[1], epsilon, rng)
            actions = greedy(values, unless=held[places])
        for seat, action in zip(playing, actions.tolist(), strict=True):
            seat.player.press(action)
        for seat, action, remembered in zip(playing, actions.tolist(), memory, strict=True):
            seat.step(action, remembered)
    record_type = replay_records(recipe, len(players[0].senses.inputs[-1]))
    return [seat.rollout(record_type) for seat in seats]
