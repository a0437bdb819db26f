"""Every random number derives from the run's seed and a counter, so no generator has state to save."""

from enum import IntEnum

import numpy as np

from doomq.errors import InputError

EVALUATION = range(0, 10**9)
TESTS = range(10**9, 2 * 10**9)
TRAINING = range(2 * 10**9, 4 * 10**9)


class Stream(IntEnum):
    WEIGHTS = 0
    EPISODES = 1
    ACTING = 2
    SAMPLING = 3
    TESTS = 4
    SHARED_ACTING = 5


def derive(seed: int, stream: Stream, *counters: int) -> int:
    return int(np.random.SeedSequence([seed, stream, *counters]).generate_state(1, np.uint64)[0]) >> 1


def training_episode(seed: int, player: int, episode: int) -> int:
    return TRAINING[(derive(seed, Stream.EPISODES, player) + episode) % len(TRAINING)]


def periodic_test(seed: int, epoch: int, episodes: int) -> range:
    return TESTS[derive(seed, Stream.TESTS, epoch) % (len(TESTS) - episodes) :][:episodes]


def evaluation(seed: int, episodes: int) -> range:
    check(seed)
    if not 1 <= episodes <= min(100_000, len(EVALUATION) - seed):
        raise InputError(f"episodes must be from 1 to 100,000, with seeds below {len(EVALUATION):,}, not {episodes}")
    return EVALUATION[seed : seed + episodes]


def check(seed: int) -> None:
    if not isinstance(seed, int) or seed not in EVALUATION:
        raise InputError(f"seed must be a whole number from 0 to {EVALUATION[-1]:,}, not {seed!r}")
