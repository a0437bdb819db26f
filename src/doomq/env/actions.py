"""From a scenario's buttons to the groups of choices that an agent acts with."""

import itertools
from collections.abc import Sequence

from doomq.errors import unknown
from doomq.spec import Buttons

_OPPOSITES = [
    {"MOVE_LEFT", "MOVE_RIGHT"},
    {"TURN_LEFT", "TURN_RIGHT"},
    {"MOVE_FORWARD", "MOVE_BACKWARD"},
    {"MOVE_UP", "MOVE_DOWN"},
    {"LOOK_UP", "LOOK_DOWN"},
    {"SELECT_NEXT_WEAPON", "SELECT_PREV_WEAPON"},
]
# Degrees a tic for turning and looking: aiming, following and sweeping. For moving, the engine's running speed.
_SPEEDS = {
    "TURN_LEFT_RIGHT_DELTA": (1, 3, 8),
    "LOOK_UP_DOWN_DELTA": (1,),
    "MOVE_FORWARD_BACKWARD_DELTA": (50,),
    "MOVE_LEFT_RIGHT_DELTA": (40,),
    "MOVE_UP_DOWN_DELTA": (25,),
}
# An agent presses at most one button of each group at a time.
GROUPS = {
    "move": ("MOVE_FORWARD", "MOVE_BACKWARD", "MOVE_FORWARD_BACKWARD_DELTA"),
    "strafe": ("MOVE_LEFT", "MOVE_RIGHT", "MOVE_LEFT_RIGHT_DELTA"),
    "turn": ("TURN_LEFT", "TURN_RIGHT", "TURN_LEFT_RIGHT_DELTA", "TURN180"),
    "look": ("LOOK_UP", "LOOK_DOWN", "LOOK_UP_DOWN_DELTA"),
    "climb": ("JUMP", "CROUCH", "LAND", "MOVE_UP", "MOVE_DOWN", "MOVE_UP_DOWN_DELTA"),
    "fire": ("ATTACK", "ALTATTACK", "RELOAD", "ZOOM"),
    "weapon": (
        *(f"SELECT_WEAPON{n}" for n in range(10)),
        "SELECT_NEXT_WEAPON",
        "SELECT_PREV_WEAPON",
        "DROP_SELECTED_WEAPON",
    ),
    "use": ("USE", "ACTIVATE_SELECTED_ITEM", "SELECT_NEXT_ITEM", "SELECT_PREV_ITEM", "DROP_SELECTED_ITEM"),
    "run": ("SPEED",),
    "sidestep": ("STRAFE",),
}
# A button is left alone where these others do all that it does.
_SPARE = {
    "TURN_LEFT": {"TURN_LEFT_RIGHT_DELTA"},
    "TURN_RIGHT": {"TURN_LEFT_RIGHT_DELTA"},
    "LOOK_UP": {"LOOK_UP_DOWN_DELTA"},
    "LOOK_DOWN": {"LOOK_UP_DOWN_DELTA"},
    "MOVE_LEFT_RIGHT_DELTA": {"MOVE_LEFT", "MOVE_RIGHT"},
    "MOVE_FORWARD_BACKWARD_DELTA": {"MOVE_FORWARD", "MOVE_BACKWARD"},
    "STRAFE": {"MOVE_LEFT", "MOVE_RIGHT"},
}
_SMALL = 54  # combinations: moving, strafing, turning and firing


def action_groups(
    buttons: Sequence[str], opposing: bool, joint: int, left_alone: Sequence[str] = ()
) -> tuple[tuple[Buttons, ...], ...]:
    """One group of every combination if there are at most `joint`, and otherwise a group for each kind of button."""
    for name in (name for name in left_alone if name not in GROUPS):
        raise unknown("group of buttons", name, GROUPS)
    offered = [button for button in buttons if not any(button in GROUPS[name] for name in left_alone)]
    if _combinations(offered, opposing) <= joint:
        pressings = itertools.product(*((0, 1) if button in offered else (0,) for button in buttons))
        exclusive = _exclusive(buttons, opposing)
        return (
            tuple(p for p in pressings if not any(pair <= set(itertools.compress(buttons, p)) for pair in exclusive)),
        )
    used = set(offered) - set(spare_buttons(offered))
    # SPEED also quickens on/off turns, which spoils aiming. With analog turns there is no reason to walk.
    held = {"SPEED": 1} if {"SPEED", "TURN_LEFT_RIGHT_DELTA"} <= used else {}
    groups: list[tuple[Buttons, ...]] = []
    for members in GROUPS.values():
        presses = [{button: value} for button in members if button in used - held.keys() for value in _values(button)]
        if presses:
            always = {} if groups else held
            groups.append(tuple(tuple((always | press).get(name, 0) for name in buttons) for press in [{}, *presses]))
    return tuple(groups)


def spare_buttons(buttons: Sequence[str]) -> list[str]:
    return [button for button in buttons if button in _SPARE and _SPARE[button] <= set(buttons)]


def can_walk(buttons: Sequence[str]) -> bool:
    return all(set(GROUPS[group]) & set(buttons) for group in ("move", "turn"))


def is_combat(buttons: Sequence[str]) -> bool:
    """Whether the player can roam and shoot, with more at hand than the small scenarios offer."""
    return can_walk(buttons) and "ATTACK" in buttons and _combinations(buttons, opposing=False) > _SMALL


def _exclusive(buttons: Sequence[str], opposing: bool) -> list[set[str]]:
    return [] if opposing else [pair for pair in _OPPOSITES if pair <= set(buttons)]


def _combinations(buttons: Sequence[str], opposing: bool) -> float:
    pairs = len(_exclusive(buttons, opposing))
    return float("inf") if _SPEEDS.keys() & set(buttons) else 3**pairs * 2 ** (len(buttons) - 2 * pairs)


def _values(button: str) -> list[int]:
    return [sign * speed for speed in _SPEEDS[button] for sign in (-1, 1)] if button in _SPEEDS else [1]
