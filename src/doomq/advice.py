"""From labels that say where to go and when to press, to the choices that do so. For NumPy's arrays and torch's alike.

Advice gives each choice a count of faults. In each group, those with the fewest are recommended.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from doomq.spec import (
    BETTER_WEAPON,
    EITHER,
    ENEMY_BEARING,
    ERRAND_BEARING,
    ROUTE_BEARING,
    SHOULD_ADVANCE,
    SHOULD_FIRE,
    SHOULD_USE,
    Spec,
)

Labels = Mapping[str, Any]  # each [..., 1]

AS_GOOD = 0.5  # faults
_TAP, _SWEEP = 1.75, 5  # degrees a tic: an on/off turn starts slowly
_SIDESTEP = 6  # degrees that a step sideways is taken to gain, for a player who cannot turn
_AHEAD, _STRAIGHT, _ASIDE, _ON_COURSE = 90, 20, 15, 8  # degrees


class Effects(NamedTuple):
    """What each choice does, [choices]."""

    aim: Any  # degrees to the left in one step
    sweep: Any  # the same, in a longer turn
    forward: Any
    left: Any
    fire: Any
    use: Any
    run: Any
    slot: Any  # the weapon that it chooses, 0 for none, or a negative number for the next or the one before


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


def steering(effects: Effects, labels: Labels) -> Any:
    """Run, and turn along the route. The player slides, so it also steps sideways to stay on it."""
    bearing = labels[ROUTE_BEARING]
    turning = (abs(effects.sweep - bearing) - _STRAIGHT).clip(min=0)
    walking = abs(effects.forward - 1.0 * (abs(bearing) < _AHEAD)) - effects.run
    straying = abs(effects.left - (1.0 * (bearing > _ASIDE) - 1.0 * (bearing < -_ASIDE)))
    return (bearing != EITHER) * (turning + walking + straying) + _missed(effects.use, labels[SHOULD_USE])


def aiming(effects: Effects, labels: Labels) -> Any:
    """Turn to an enemy and fire at it. Run any errand, or else walk on. A route has the say over moving and turning."""
    walking = _missed(effects.forward.clip(min=0), labels[SHOULD_ADVANCE])
    fighting = _missed(effects.fire, labels[SHOULD_FIRE])
    if ERRAND_BEARING in labels:
        bearing, may_turn = labels[ERRAND_BEARING], labels[ENEMY_BEARING] == EITHER
        walking = (bearing == EITHER) * walking + (bearing != EITHER) * _running(effects, bearing, may_turn)
        fighting = fighting + _arming(effects, labels[BETTER_WEAPON])
    moving = _missed(effects.aim, labels[ENEMY_BEARING]) + walking
    free = labels[ROUTE_BEARING] == EITHER if ROUTE_BEARING in labels else True
    return fighting + moving * free


def _running(effects: Effects, bearing: Any, may_turn: Any) -> Any:
    """In the nearest of eight directions, so that the player can go one way while it aims another."""
    forward = 1.0 * (abs(bearing) < 67.5) - 1.0 * (abs(bearing) > 112.5)
    left = (1.0 * (bearing > 0) - 1.0 * (bearing < 0)) * (abs(abs(bearing) - 90) < 67.5)
    turning = (abs(effects.sweep - bearing) - _ON_COURSE).clip(min=0) - effects.run
    return abs(effects.forward - forward) + abs(effects.left - left) + may_turn * turning


def _arming(effects: Effects, wanted: Any) -> Any:
    """Without that weapon's own button, going round them all is the next best."""
    return (wanted != EITHER) * (effects.slot != wanted) * (2.0 - 1.0 * ((effects.slot == -1) & (wanted > 0)))


def _missed(effects: Any, wanted: Any) -> Any:
    return abs(effects - wanted) * (wanted != EITHER)
