"""The workers that collect, as the trainer sees them: sent out for a chunk, and acted for if the network is heavy."""

import select
import time
from collections import defaultdict
from operator import getitem

import numpy as np

from doomq import seeds
from doomq.experience import Steps, env_states
from doomq.learning.frames import DeviceFrames
from doomq.learning.replay import Replay
from doomq.network.model import Network
from doomq.policy.batched import BatchedPolicy
from doomq.training.balance import Balance
from doomq.workers.buffers import Buffers
from doomq.workers.collector import collect
from doomq.workers.messages import ActionsRequest, Assignment, Chunk, CollectorConfig, Ending, Rollout, ValuesRequest
from doomq.workers.pool import Pool, Worker, ranges_of

# A lighter network takes a worker less time than the trip to the GPU.
_WORTH_THE_TRIP = 3_000_000  # multiplications


def acts_on_device(network: Network) -> bool:
    heavy = network.architecture.multiplications >= _WORTH_THE_TRIP
    return network.support.is_cuda and heavy and not network.navigator


class Sampler:
    def __init__(self, pool: Pool, config: CollectorConfig, network: Network, replay: Replay) -> None:
        self._network, self._replay, self._beside_learner = network, replay, pool.beside_learner
        self._workers, self._balance = pool.collectors, Balance()
        self._buffers = Buffers(pool.shared_file.fileno(), network.architecture, config)
        self._take = replay.frames.take if isinstance(replay.frames, DeviceFrames) else getitem
        self._policy = BatchedPolicy(network, self._buffers.seen) if acts_on_device(network) else None
        self.states = env_states(config.players, network.architecture.state_size)
        self._rollouts: dict[Worker, Rollout] = {}

    def start(self, chunk: Chunk, steps: int) -> None:
        """These steps are all played with the weights as they are now."""
        self._rollouts, self._chunk, envs = {}, chunk, len(self.states)
        # A short chunk's odd steps go round the environments.
        shares = steps // envs + ((np.arange(envs) - chunk.steps_done) % envs < steps % envs)
        tensors = {} if self._policy else self._network.state_dict()
        layout = self._buffers.share({name: tensor.cpu().numpy() for name, tensor in tensors.items()})
        for worker in reversed(self._workers):  # the one on our own core last, or it would hold up the rest
            own = slice(worker.envs.start, worker.envs.stop)
            worker.ask(collect, layout, Assignment(own.start, shares[own], self.states[own]), chunk)
        if self._policy:
            self._policy.catch_up()
        # Taking turns on one core, a worker and the learner would keep emptying each other's caches.
        while layout and any(worker not in self._rollouts for worker in self._beside_learner):
            self.serve(wait=True)
        self._learning_since = time.perf_counter()

    def serve(self, wait: bool = False) -> None:
        """Answer whatever the workers have asked."""
        busy = [worker for worker in self._workers if worker not in self._rollouts]
        asking: dict[int, dict[Worker, list[int]]] = defaultdict(dict)
        for worker in select.select(busy, [], [], None if wait else 0)[0]:
            heard = worker.answer()
            if isinstance(heard, ValuesRequest):
                assert self._policy
                # Dropout and noise follow from the turn, so that it does not matter who asks together.
                asking[heard.turn if self._policy.is_random else 0][worker] = heard.rows
            elif isinstance(heard, ActionsRequest):
                worker.tell(self._replay.last_actions(*heard))
            else:
                self._rollouts[worker] = heard
        for turn, requests in asking.items():
            self._act(turn, np.concatenate(list(requests.values())))
            for worker in requests:
                worker.tell(None)

    def finish(self) -> tuple[Steps, np.ndarray, list[Ending]]:
        """Wait for the chunk. Gives its steps, the environment of each, and the episodes that ended."""
        learning = time.perf_counter() - self._learning_since
        while len(self._rollouts) < len(self._workers):
            self.serve(wait=True)
        counts, states, ended, seconds = zip(*(self._rollouts[worker] for worker in self._workers), strict=True)
        if self._beside_learner and seconds[1:] and not self._policy:
            now = [len(worker.envs) for worker in self._workers]
            shares = self._balance.shares(now, learning + seconds[0], max(seconds[1:]))
            for worker, envs in zip(self._workers, ranges_of(shares), strict=True):
                worker.envs = envs
        self.states = np.concatenate(states)
        return *self._buffers.steps(np.concatenate(counts), self._take), [ending for own in ended for ending in own]

    def _act(self, turn: int, rows: np.ndarray) -> None:
        assert self._policy
        seed = seeds.derive(self._chunk.seed, seeds.Stream.SHARED_ACTING, self._chunk.steps_done, turn)
        self._buffers.values[rows], self._buffers.seen.memory[rows] = self._policy(seed, rows)
