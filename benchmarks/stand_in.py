"""A worker's job and a policy that answer at once, for timing the trainer alone."""

import numpy as np

from doomq.workers.messages import Rollout, ValuesRequest


def collect(workspace, _, assignment, chunk):
    """It asks for as many answers as a real worker, and leaves as many records."""
    rows = assignment.first + np.arange(len(assignment.steps))
    for turn in range(assignment.steps.max()):
        for half in np.array_split(rows, 2):
            workspace.tell(ValuesRequest(turn, half.tolist()))
        workspace.hear(), workspace.hear()
    records = workspace.buffers(chunk.config).records
    records["acted"][rows], records["reward"][rows] = True, 1
    return Rollout(assignment.steps, assignment.states, [])


class Policy:
    is_random = False

    def __init__(self, network, seen):
        self._answer = np.zeros((len(seen.memory), sum(network.architecture.spec.sizes)), np.float32), seen.memory

    def __call__(self, seed, rows):
        return [own[rows] for own in self._answer]

    def catch_up(self):
        pass
