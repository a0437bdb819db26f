"""Every random number derives from the run's seed and a counter, so no generator has state to save."""

from enum import IntEnum

import numpy as np

from doomq.arguments import whole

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
    LOSSES = 6
    SEARCH = 7
    TRIAL = 8
    IMITATION = 9


def derive(seed: int, stream: Stream, *counters: int) -> int:
    return int(np.random.SeedSequence([seed, stream, *counters]).generate_state(1, np.uint64)[0]) >> 1


def training_episode(seed: int, env: int, episode: int, stage: int = 0, stages: int = 1) -> int:
    """Its remainder by `stages` is the stage of the curriculum."""
    first = -(-TRAINING.start // stages)
    return (first + (derive(seed, Stream.EPISODES, env) + episode) % (TRAINING.stop // stages - first)) * stages + stage


def periodic_test(seed: int, epoch: int, episodes: int) -> range:
    return TESTS[derive(seed, Stream.TESTS, epoch) % (len(TESTS) - episodes) :][:episodes]


def evaluation(seed: int, episodes: int) -> range:
    seed = checked(seed)
    return EVALUATION[seed : seed + whole("episodes", episodes, 1, min(100_000, len(EVALUATION) - seed))]


def checked(seed: int) -> int:
    return whole("seed", seed, 0, EVALUATION[-1])
