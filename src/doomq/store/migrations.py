"""All that opens what an earlier doomq stored, so that readers see only today's format.

Each file says its own format and is upgraded alone, as it is read: a resumed run may be killed between rewriting two.
Nothing here may follow today's defaults or tables, which are free to change.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np

from doomq import seeds
from doomq.errors import InputError

FORMAT = 4

# Every setting of format 3, with the value that a run had if it is older than the setting.
_SETTINGS_3: dict[str, Any] = {
    "name": "custom", "about": "", "steps": 250000, "full_steps": 0, "epochs": 10, "players": 8, "chunk": 8,
    "frame_skip": 4, "time_limit": 0, "maps": [], "skill": 0, "bots": 0, "curriculum": [], "buttons": [],
    "extra_buttons": [], "left_alone": [], "opposing_buttons": True, "joint_actions": 256, "resolution": "160x120",
    "crop": [0.0, 1.0], "picture": "80x60", "grey": False, "hud": False, "weapon": True, "flashes": True, "buffers": [],
    "frame_stack": 1, "variables": [], "episode_tic": False, "last_action": "none", "raw_inputs": False, "octaves": 0,
    "scenario_reward": 1.0, "death_reward": 0.0, "shaping": {}, "shaping_rise": {}, "shaping_fall": {}, "hints": {},
    "fixed_point": ["USER1"], "reward_ceiling": "none", "reward": [], "timeout_is_terminal": False, "encoder": "",
    "convolutions": [[32, 8, 4], [64, 4, 2], [64, 3, 1]], "pixels": "unit", "dropout": 0.0, "dense": 512,
    "layer_norm": False, "activation": "relu", "memory": 0, "dueling": False, "noisy": False, "mirror": False,
    "navigator": False, "ensemble": 1, "head": "scalar", "atoms": 51, "support": "auto", "discount": 0.99,
    "multi_step": 1, "trace": 0.0, "action_gap": 0.0, "double_q": False, "target": "periodic", "target_period": 1000,
    "target_rate": 0.02, "replay": 100000, "batch": 32, "sequence": 1, "burn_in": 0, "stored_state": False,
    "span_episodes": False, "padding": True, "prioritized": False, "priority_exponent": 0.5, "importance_exponent": 0.4,
    "losses": [], "aim_loss": 0.0, "aim_until": "never", "aim_steps": 0, "errands": False, "temporal_difference": True,
    "ratio": "1:4", "learning_starts": 1000, "catch_up": False, "optimizer": "adam", "learning_rate": 0.0002,
    "learning_rate_warmup": 0, "learning_rate_decay": 0.0, "learning_rate_cycles": 0, "gradient_norm": 0.0,
    "precision": "auto", "exploration": "epsilon", "temperature": 1.0, "epsilon_start": 1.0, "epsilon_end": 0.01,
    "epsilon_from": 0.0, "epsilon_until": 1.0, "epsilon_by_epoch": False, "epsilon_hold": 1, "search": 0.0,
    "route_reward": 1.0, "route_loss": 0.3, "route_until": 0.5, "test_episodes": 10, "test_epsilon": 0.01,
    "eval_episodes": 100, "checkpoint_seconds": 45.0, "engine_deadline": 10.0,
}  # fmt: skip
_MEASURES_3 = {
    "defend_the_center": "kills", "health_gathering_supreme": "mean_health", "cig": "frags", "deathmatch": "kills",
}  # fmt: skip


def check_format(path: Path, found: Any) -> None:
    if not isinstance(found, int) or found > FORMAT:
        raise InputError(f"{path} has format {found}, and this doomq reads formats up to {FORMAT}; upgrade doomq")


def upgrade_recipe(found: int, stored: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of a recipe.toml, an agent or a checkpoint. One that is newer than format 3 gets its default."""
    settings = dict(stored)
    if found < 4:
        settings = deepcopy(_SETTINGS_3) | settings
        aiming, steering = settings.pop("aim_loss"), settings.pop("route_loss") * bool(settings["search"])
        settings["teacher"] = "auto" if aiming else "route" if steering else "none"
        settings["teacher_loss"] = 2 * (aiming or steering or 0.25)
        for name in ("aim_until", "aim_steps", "route_until"):  # a teacher now fades by score
            del settings[name]
    return settings


def recipe_heading(text: str, names: Iterable[str]) -> tuple[int, int] | None:
    """The format of a recipe file that doomq wrote, and how many settings it had then. None for a person's file."""
    if heading := re.match(r"# (?:format (\d{1,4}), )?(\d{1,4}) settings", text):
        return int(heading[1] or 3), int(heading[2])
    # Formats 1 and 2 have no heading, but list far more settings than anyone types.
    if len(names := set(names)) > 60 and names <= _SETTINGS_3.keys():
        return (2, 84) if names & {"hints", "octaves", "padding"} else (1, 81)
    return None


def upgrade_run(info: dict[str, Any], recipe: Callable[[], dict[str, Any] | None]) -> None:
    """A run.json. `recipe` gives the run's settings as they were stored, if they can still be read."""
    if info["format"] < 4:
        _upgrade_origin(info)
        info.setdefault("id", None)
        settings = recipe()
        info.setdefault("aids", settings and _aids_3(_SETTINGS_3 | settings, info))
        scores = [info.get("eval"), (info.get("diagnosis") or {}).get("random"), *info.get("tests", {}).values()]
        for score in filter(None, scores):
            upgrade_row(score)
    info["format"] = FORMAT


def upgrade_row(row: dict[str, Any]) -> None:
    """Of metrics.jsonl, where a resumed run has rows of several formats. Before there were bots there were no frags."""
    for measures in (row if row.get("kind") == "episode" else None, row.get("mean"), row.get("std")):
        if isinstance(measures, dict):
            measures.setdefault("frags", 0.0)


def upgrade_state(state: dict[str, Any]) -> None:
    """The JSON in any safetensors file."""
    if "recipe" in state:
        state["recipe"] = upgrade_recipe(state["format"], state["recipe"])
    if "origin" in state and state["format"] < 4:
        _upgrade_origin(state["origin"])


def upgrade_checkpoint(
    state: dict[str, Any], parts: dict[str, dict[str, np.ndarray]], seed: int, recipe: Callable[[], dict[str, Any]]
) -> None:
    """The rest of a checkpoint. The `seed` is that of the run in whose folder it lies, and the `recipe` its agent's."""
    found = state.pop("format")
    if found < 3:
        # An action was one number, and one stake served every environment.
        replay, players = parts["replay"], parts["players"]
        replay |= {name: replay[name][..., None] for name in ("action", "journal")}
        replay["labels"] = np.zeros((*replay["seed"].shape, 0), np.float32)
        players |= {name: array[:, None] for name, array in players.items() if name.endswith(".actions")}
        state["stakes"] = [state["tally"].pop("stake", 0.0)] * len(state["episodes"])
        state["stages"] = [0] * len(state["episodes"])
        # The episodes' seeds are the only sign of whose checkpoint it is.
        played = replay["seed"][0].astype(int) - seeds.training_episode(seed, 0, 0)
        belongs = (played % len(seeds.TRAINING) <= state["episodes"][0]).any()
        state |= {"id": None, "seed": seed if belongs else None, "recipe": recipe(), "stopped": False}
    if found < 4:
        players, count = parts.pop("players"), len(state["episodes"])
        parts["envs"] = {
            "episode": np.array(state.pop("episodes")),
            "stage": np.array(state.pop("stages")),
            "scale": np.array(state.pop("stakes")),
            "index": np.array([len(players[f"{env}.actions"]) for env in range(count)]),
            "memory": np.array([players[f"{env}.memory"] for env in range(count)]),
        }
        state["stats"] = {"unpaid": False} | state.pop("tally")
        state["stats"].get("losses", {}).pop("aiming", None)
        state["stats"].get("losses", {}).pop("steering", None)
        search = {"search": state.pop("search")} if "search" in state else {}
        state["aids"] = [{"stage": 0, "scale": 0.0, "teaches": False, "fading": None, **search}]
        parts["aids0"] = {f"search/{name}": array for name, array in parts.pop("search", {}).items()}


def upgrade_replay(arrays: dict[str, np.ndarray], record: np.dtype) -> None:
    """Up to format 3, advice was stored as further labels, in a form that only our own rules could read."""
    if "advice" not in arrays:
        arrays["labels"] = arrays["labels"][..., : record["labels"].shape[0]]
        arrays["advice"] = np.zeros((*arrays["seed"].shape, *record["advice"].shape), bool)


def _upgrade_origin(origin: dict[str, Any]) -> None:
    origin.setdefault("measure", _MEASURES_3.get(origin["scenario"]["name"], "return"))


def _aids_3(settings: dict[str, Any], info: dict[str, Any]) -> list[str]:
    """Whether a user's own loss asked for labels was not stored, and only running its code would tell."""

    def given(*names: str) -> bool:
        values = [settings[name] for name in names]
        return any(any(value.values()) if isinstance(value, dict) else value for value in values)

    buttons = [settings["buttons"] or info.get("cfg", {}).get("available_buttons"), settings["extra_buttons"]]
    routed = any(survey["goal_at"] is not None for survey in info.get("search", {}).values())
    used = {
        "teacher": (given("aim_loss") and "ATTACK" in str(buttons)) or (routed and given("route_loss")),
        "search": info.get("search"),
        "hints": given("hints") and given("scenario_reward"),
        "shaping": given("shaping", "shaping_rise", "shaping_fall", "death_reward", "reward")
        or (routed and given("route_reward")),
        "labels": "'enemy'" in repr(settings["losses"]) or given("navigator"),
        "curriculum": given("curriculum"),
    }
    return [aid for aid in used if used[aid]]
