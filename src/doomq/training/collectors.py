"""The workers that collect, as the trainer sees them: sent out for a chunk, and acted for if the network is heavy."""

import itertools
import select
from collections.abc import Iterator, Sequence

from doomq import seeds
from doomq.network.model import Network, export
from doomq.policy.batched import BatchedPolicy
from doomq.workers.board import Board
from doomq.workers.collector import collect
from doomq.workers.messages import Assignment, Chunk, Question, Rollout
from doomq.workers.pool import Pool, Worker

# A lighter network takes a worker less time than the trip to the GPU.
_WORTH_THE_TRIP = 3_000_000  # multiplications


def acts_on_device(network: Network) -> bool:
    heavy = network.architecture.multiplications >= _WORTH_THE_TRIP
    return network.support.is_cuda and heavy and not network.navigator


class Collectors:
    def __init__(self, pool: Pool, shares: Sequence[int], network: Network) -> None:
        self._network, self._beside_learner = network, pool.beside_learner
        bounds = itertools.pairwise(itertools.accumulate(shares, initial=0))
        self._envs = {worker: slice(*own) for worker, own in zip(pool.collectors, bounds, strict=True)}
        self._policy = BatchedPolicy(network) if acts_on_device(network) else None
        if self._policy:
            self._board = Board(pool.board_file.fileno(), network.architecture, pool.envs)
        self._heard: dict[Worker, Question | list[Rollout]] = {}

    def send_out(self, assignments: Sequence[Assignment], chunk: Chunk) -> None:
        """The whole chunk is played with the weights as they are now."""
        self._heard, self._chunk = {}, chunk
        weights = None if self._policy else export(self._network)
        for worker, own in self._envs.items():
            worker.ask(collect, weights, assignments[own], chunk)
        if self._policy:
            self._policy.catch_up()
        else:  # taking turns on one core, each would keep emptying the other's caches
            self._heard = {worker: worker.answer() for worker in self._beside_learner}

    def wait(self, meanwhile: Iterator[bool]) -> list[Rollout]:
        """`meanwhile` goes on a step whenever no worker has anything to say, and is run to its end."""
        self._hear_all(meanwhile)
        while self._answer_a_turn():
            self._hear_all(meanwhile)
        for _ in meanwhile:
            pass
        rollouts = [self._heard[worker] for worker in self._envs]
        return [rollout for own in rollouts if isinstance(own, list) for rollout in own]

    def _hear_all(self, meanwhile: Iterator[bool]) -> None:
        while silent := [worker for worker in self._envs if worker not in self._heard]:
            ready = select.select(silent, [], [], 0)[0]
            if not ready and not next(meanwhile, False):
                ready = select.select(silent, [], [])[0]
            self._heard |= {worker: worker.answer() for worker in ready}

    def _answer_a_turn(self) -> bool:
        """Act for the workers that have asked. False if none has."""
        questions = {worker: heard for worker, heard in self._heard.items() if isinstance(heard, Question)}
        if not (self._policy and questions):
            return False
        # A replaced worker starts its chunk again, and the others wait until it has caught up.
        turn = min(question.turn for question in questions.values())
        asking = [worker for worker in questions if questions[worker].turn == turn]
        seed = seeds.derive(self._chunk.seed, seeds.Stream.SHARED_ACTING, self._chunk.steps_done, turn)
        rows = [row for worker in asking for row in questions[worker].rows]
        self._board.answer(rows, *self._policy(self._board.seen, seed))
        for worker in asking:
            worker.tell(None)
            del self._heard[worker]
        return True
