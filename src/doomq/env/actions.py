"""Where a recipe meets a scenario: the buttons, actions, variables and time limit that result."""

import itertools
from collections.abc import Iterable

import vizdoom

from doomq.env.scenario import Scenario
from doomq.errors import InputError, unknown
from doomq.experience import Layout
from doomq.recipe.settings import MAX_TICS, Recipe

DEFAULT_TIME_LIMIT = 4200
MAX_ACTIONS = 256
_OPPOSITES = [
    {"MOVE_LEFT", "MOVE_RIGHT"},
    {"TURN_LEFT", "TURN_RIGHT"},
    {"MOVE_FORWARD", "MOVE_BACKWARD"},
    {"MOVE_UP", "MOVE_DOWN"},
    {"LOOK_UP", "LOOK_DOWN"},
    {"SELECT_NEXT_WEAPON", "SELECT_PREV_WEAPON"},
]
_POSITIONAL = ("POSITION_", "CAMERA_", "VELOCITY_", "ANGLE", "PITCH", "ROLL", "VIEW_HEIGHT")
_HOW_TO_PICK = """pick on/off buttons with --set 'buttons=["TURN_LEFT","TURN_RIGHT","MOVE_FORWARD","ATTACK"]'"""


def plan_layout(recipe: Recipe, scenario: Scenario) -> Layout:
    declared = [name for name in scenario.variables if not name.startswith(_POSITIONAL)]
    variables = declared if recipe.variables == "declared" else recipe.variables
    return make_layout(recipe, [*(recipe.buttons or scenario.buttons), *recipe.extra_buttons], variables)


def make_layout(recipe: Recipe, buttons: Iterable[str], variables: Iterable[str]) -> Layout:
    buttons, variables = tuple(dict.fromkeys(buttons)), tuple(dict.fromkeys(variables))
    _check_names("button", buttons, vizdoom.Button.__members__)
    _check_names("game variable", [*variables, *recipe.shaped_variables], vizdoom.GameVariable.__members__)
    resolutions = [name.removeprefix("RES_").lower() for name in vizdoom.ScreenResolution.__members__]
    _check_names("resolution", [recipe.resolution], resolutions)
    if analog := [button for button in buttons if button.endswith("_DELTA")]:
        raise InputError(f"Q-learning cannot use analog buttons ({', '.join(analog)}); {_HOW_TO_PICK}")

    exclusive = [] if recipe.opposing_buttons else [pair for pair in _OPPOSITES if pair <= set(buttons)]
    count = 3 ** len(exclusive) * 2 ** (len(buttons) - 2 * len(exclusive))
    if count > MAX_ACTIONS:
        raise InputError(
            f"{len(buttons)} buttons make {count:,} actions, over the {MAX_ACTIONS} allowed; {_HOW_TO_PICK}"
        )
    actions = tuple(
        pressed
        for pressed in itertools.product((0, 1), repeat=len(buttons))
        if not any(pair <= set(itertools.compress(buttons, pressed)) for pair in exclusive)
    )
    last_action = {"none": 0, "index": 1, "one_hot": len(actions)}[recipe.last_action]
    numbers = len(variables) + recipe.episode_tic
    return Layout(buttons, actions, variables, numbers * (1 + 2 * recipe.octaves) + last_action)


def time_limit(recipe: Recipe, scenario: Scenario) -> int:
    return recipe.time_limit or min(scenario.time_limit, MAX_TICS) or DEFAULT_TIME_LIMIT


def _check_names(kind: str, names: Iterable[str], known: Iterable[str]) -> None:
    for name in names:
        if name not in known:
            raise unknown(kind, name, known)
