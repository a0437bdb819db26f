"""How many environments the learner's core takes. Only a timing can tell, since engines differ tenfold in cost."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

_FIRST_LOOK = 2.0  # seconds of rounds. It doubles with each move, which costs a new engine
_LEAST_GAIN = 0.04


def shares_with(own: int, players: int, workers: int) -> list[int]:
    """`own` environments beside the learner, and the rest spread over the workers that have a core each."""
    return [own] * bool(own) + [len(range(worker, players - own, workers)) for worker in range(workers)]


def round_length(own: int, learning: float, players: int, workers: int) -> float:
    """With those shares. It and `learning` are counted in the time that one environment takes."""
    return max(own + learning, math.ceil((players - own) / workers))


class Balance:
    def __init__(self) -> None:
        self._seconds, self._between_looks = np.zeros(2), _FIRST_LOOK

    def shares(self, now: Sequence[int], learners_core: float, slowest_other: float) -> Sequence[int]:
        """Those for the next round, from the seconds for which each core was busy in this one."""
        self._seconds += learners_core, slowest_other
        if self._seconds.max() < self._between_looks:
            return now
        (ours, theirs), self._seconds = self._seconds, np.zeros(2)
        players, workers, each = sum(now), len(now) - 1, theirs / max(now[1:])
        length = partial(round_length, learning=ours / each - now[0], players=players, workers=workers)
        best = min(range(1, players - workers + 1), key=length)
        if length(best) * each > (1 - _LEAST_GAIN) * max(ours, theirs):
            return now
        self._between_looks *= 2
        return shares_with(best, players, workers)
