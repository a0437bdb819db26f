"""The workers that collect, as the trainer sees them: sent out for a chunk, and acted for if the network is heavy."""

import itertools
from collections.abc import Sequence

from doomq import seeds
from doomq.experience import Layout
from doomq.network import size
from doomq.network.model import Network
from doomq.policy.batched import DeviceActor
from doomq.workers.messages import Assignment, Question, Rollout
from doomq.workers.pool import Worker

# A lighter network takes a worker less time than the trip to the GPU.
_WORTH_THE_TRIP = 3_000_000  # multiplications


def acts_on_device(network: Network, layout: Layout) -> bool:
    return network.support.is_cuda and size.multiplications(network.recipe, layout) >= _WORTH_THE_TRIP


class Collectors:
    def __init__(
        self, workers: Sequence[Worker], shares: Sequence[int], network: Network, layout: Layout, seed: int
    ) -> None:
        self._network, self._seed = network, seed
        bounds = itertools.pairwise(itertools.accumulate(shares, initial=0))
        self._players = {worker: slice(*own) for worker, own in zip(workers, bounds, strict=True)}
        self._actor = DeviceActor(network) if acts_on_device(network, layout) else None
        self._heard: dict[Worker, Question | list[Rollout]] = {}
        self._steps_done = 0

    def send_out(self, assignments: Sequence[Assignment], steps_done: int) -> None:
        """The whole chunk is played with the weights as they are now."""
        self._heard, self._steps_done = {}, steps_done
        weights = None if self._actor else self._network.export()
        for worker, own in self._players.items():
            worker.ask("collect", weights, assignments[own], self._seed, steps_done)
        if self._actor:
            self._actor.catch_up()
            self._answer_a_turn()  # so that the engines have work while the updates are queued

    def wait(self) -> list[Rollout]:
        while self._answer_a_turn():
            pass
        rollouts = [self._heard[worker] for worker in self._players]
        return [rollout for own in rollouts if isinstance(own, list) for rollout in own]

    def _answer_a_turn(self) -> bool:
        """Hear from every worker, and act for those that ask. False once none does."""
        self._heard |= {worker: worker.answer() for worker in self._players if worker not in self._heard}
        questions = {worker: heard for worker, heard in self._heard.items() if isinstance(heard, Question)}
        if not (self._actor and questions):
            return False
        # A replaced worker starts its chunk again, and the others wait until it has caught up.
        turn = min(question.turn for question in questions.values())
        asking = {self._players[worker].start: worker for worker in questions if questions[worker].turn == turn}
        seed = seeds.derive(self._seed, seeds.Stream.SHARED_ACTING, self._steps_done, turn)
        answers = self._actor.look({row: questions[worker].sight for row, worker in asking.items()}, seed)
        for row, worker in asking.items():
            worker.tell(answers[row])
            del self._heard[worker]
        return True
