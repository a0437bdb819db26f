"""From a scenario's buttons to the groups of choices that an agent acts with."""

import itertools
from collections.abc import Sequence

from doomq.errors import InputError
from doomq.spec import Buttons

MAX_ACTIONS = 256
_OPPOSITES = [
    {"MOVE_LEFT", "MOVE_RIGHT"},
    {"TURN_LEFT", "TURN_RIGHT"},
    {"MOVE_FORWARD", "MOVE_BACKWARD"},
    {"MOVE_UP", "MOVE_DOWN"},
    {"LOOK_UP", "LOOK_DOWN"},
    {"SELECT_NEXT_WEAPON", "SELECT_PREV_WEAPON"},
]
_HOW_TO_PICK = """pick on/off buttons with --set 'buttons=["TURN_LEFT","TURN_RIGHT","MOVE_FORWARD","ATTACK"]'"""


def action_groups(buttons: Sequence[str], opposing: bool) -> tuple[tuple[Buttons, ...], ...]:
    if analog := [button for button in buttons if button.endswith("_DELTA")]:
        raise InputError(f"Q-learning cannot use analog buttons ({', '.join(analog)}); {_HOW_TO_PICK}")
    exclusive = [] if opposing else [pair for pair in _OPPOSITES if pair <= set(buttons)]
    count = 3 ** len(exclusive) * 2 ** (len(buttons) - 2 * len(exclusive))
    if count > MAX_ACTIONS:
        raise InputError(
            f"{len(buttons)} buttons make {count:,} actions, over the {MAX_ACTIONS} allowed; {_HOW_TO_PICK}"
        )
    combinations = tuple(
        pressed
        for pressed in itertools.product((0, 1), repeat=len(buttons))
        if not any(pair <= set(itertools.compress(buttons, pressed)) for pair in exclusive)
    )
    return (combinations,)
