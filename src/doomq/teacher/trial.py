"""The scenario's own measure decides how much a teacher counts.

A teacher plays before it teaches, and fades as its pupil catches up. The fading is QDagger's (Agarwal and others,
2022), counted from random play so that it suits any measure.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean, stdev

import numpy as np

from doomq import seeds
from doomq.env.env import EpisodeLost
from doomq.errors import RunError
from doomq.experience import Episode
from doomq.policy.exploration import advised_against, greedy
from doomq.workers.pool import Pool
from doomq.workers.workspace import Workspace

_LOOKS = (4, 8, 16, 32, 64)  # episodes each, after which the trial may end
_SHARE_OF_THE_RUN, _WHILE_AHEAD = 0.05, 0.5  # in steps, after which it has to; more for a lead that is not yet clear
_CLEAR, _CLEAR_AT_LAST = 4, 2  # standard errors. More at an early look, since there are several and on few episodes
_BEGINNER_BELOW, _RETURNS_BELOW, _LEAST_GAIN = 0.4, 0.8, 0.1  # of the way from random play to the teacher


@dataclass
class Trial:
    name: str
    score: float
    random: float
    spread: float  # the standard deviation of the teacher's episodes
    episodes: int
    kept: bool

    def verdict(self, measure: str) -> str:
        scores = f"{measure.replace('_', ' ')} {self.score:.4g}, where random play has {self.random:.4g}"
        outcome = (
            "so it teaches until the agent has caught up" if self.kept else "not clearly better, so it is sent away"
        )
        return f"the teacher ({self.name}) played {self.episodes} episodes: {scores}; {outcome}"


@dataclass
class Fading:
    trial: Trial
    pupil: float  # a moving average of its episodes without the teacher
    episodes: int = 0
    beginner: bool = True  # until it has once come a good part of the way
    present: bool = True  # a teacher costs time, so one that is caught up leaves, until the pupil falls well behind
    goal: float = 1.0  # the progress at which it counts as caught up
    reviewed: float = 0.0  # the progress at the last review

    @property
    def weight(self) -> float:
        """From 1, while the pupil is no better than random play, to 0."""
        return min(max(1 - self._progress(), 0), 1) if self.trial.kept and self.present else 0.0

    def follow(self, score: float) -> None:
        if self.trial.kept:
            # Over as many episodes as tell a tenth of the way from the noise.
            needed = (10 * self.trial.spread / (self.trial.score - self.trial.random)) ** 2
            self.episodes += 1
            self.pupil += (score - self.pupil) / min(self.episodes + 3, max(needed, 8), 100)
            self.beginner &= self._progress() < _BEGINNER_BELOW
            self.present = self._progress() < self.goal * (1 if self.present else _RETURNS_BELOW)

    def review(self) -> None:
        """A pupil that no longer gains has copied what it can, and more copying would keep it from its own way."""
        if self.trial.kept:
            before, self.reviewed = self.reviewed, self._progress()
            if self.present and self.goal == 1 and _BEGINNER_BELOW <= self.reviewed < before + _LEAST_GAIN:
                self.goal, self.present = self.reviewed, False

    def _progress(self) -> float:
        return (self.pupil - self.trial.random) / (self.trial.score - self.trial.random)


def hold_trial(pool: Pool, game: int, seed_of: Callable[[int], int], steps: int, check: Callable[[], None]) -> Trial:
    """The teacher against random play. `steps` are those of the whole run."""
    config = pool.configs[game]
    assert config.teacher
    played: dict[bool, list[Episode]] = {True: [], False: []}
    for done, count in zip((0, *_LOOKS), _LOOKS, strict=False):
        requests = [(seed_of(number), taught) for taught in played for number in range(done, count)]
        for index, episode in sorted(pool.map(play, requests, check=check, game=game)):
            played[requests[index][1]] += [episode] if episode else []
        own, random = ([float(episode[config.measure]) for episode in episodes] for episodes in played.values())
        if min(len(own), len(random)) < 2:
            raise RunError("the episodes of the teacher's trial keep killing their engines")
        lead = fmean(own) - fmean(random)
        error = math.hypot(*(stdev(scores) / math.sqrt(len(scores)) for scores in (own, random)))
        tics = sum(episode["tics"] for episodes in played.values() for episode in episodes)
        share = _WHILE_AHEAD if 0 < lead <= _CLEAR_AT_LAST * error else _SHARE_OF_THE_RUN
        if tics > share * steps * config.frame_skip or abs(lead) > _CLEAR * error:
            break
    return Trial(config.teacher.name, fmean(own), fmean(random), stdev(own), len(own), lead > _CLEAR_AT_LAST * error)


def play(workspace: Workspace, seed: int, taught: bool) -> Episode | None:
    """At random, among the teacher's choices or among all. None if the episode is lost."""
    env, rng = workspace.spare, np.random.default_rng([seed, seeds.Stream.TRIAL])
    try:
        env.reset(seed, taught=taught)
        while not env.over:
            values = rng.random((1, sum(env.spec.sizes)))
            if env.advice is not None:
                values -= advised_against(env.advice[None], env.spec)
            env.step(tuple(greedy(values, env.spec)[0].tolist()))
    except EpisodeLost:
        return None
    return env.episode()
