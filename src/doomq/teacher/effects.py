"""What each choice does to the player, so that a rule can give it a cost."""

import cmath
import functools
import math
from typing import NamedTuple

import numpy as np

from doomq.spec import Spec

_TAP, _SWEEP = 1.75, 5  # degrees a tic: an on/off turn starts slowly
_SIDESTEP = 6  # degrees that a step sideways is taken to gain, for a player who cannot turn


class Effects(NamedTuple):
    """Each is [choices]."""

    aim: np.ndarray  # degrees to the left in one step
    sweep: np.ndarray  # the same, in a longer turn
    forward: np.ndarray
    left: np.ndarray
    fire: np.ndarray
    use: np.ndarray
    run: np.ndarray
    slot: np.ndarray  # the weapon that it chooses, 0 for none, or a negative number for the next or the one before


@functools.cache
def effects_of(spec: Spec, frame_skip: int) -> Effects:
    pressed = dict(zip(spec.buttons, np.array(spec.choices, np.float32).T, strict=True))
    none = np.zeros(len(spec.choices), np.float32)

    def net(more: str, less: str = "") -> np.ndarray:
        return pressed.get(more, none) - pressed.get(less, none)

    turn, analog = (
        frame_skip * net("TURN_LEFT", "TURN_RIGHT"),
        180 * net("TURN180") - frame_skip * net("TURN_LEFT_RIGHT_DELTA"),
    )
    forward = np.sign(net("MOVE_FORWARD", "MOVE_BACKWARD") + net("MOVE_FORWARD_BACKWARD_DELTA"))
    left = np.sign(net("MOVE_LEFT", "MOVE_RIGHT") - net("MOVE_LEFT_RIGHT_DELTA"))
    aim = _TAP * turn + analog if turn.any() or analog.any() else _SIDESTEP * left
    slot = sum((number * net(f"SELECT_WEAPON{number % 10}") for number in range(1, 11)), none)
    slot = slot - net("SELECT_NEXT_WEAPON") - net("SELECT_PREV_WEAPON") - 2 * net("DROP_SELECTED_WEAPON")
    return Effects(aim, _SWEEP * turn + analog, forward, left, net("ATTACK"), net("USE"), net("SPEED"), slot)


def bearing(way: complex, facing: complex) -> float:
    """Degrees to the left."""
    return math.degrees(cmath.phase(way / facing))
