"""What a run was made with, and warnings when it meets something else."""

import logging
import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import PureWindowsPath
from typing import Any

from doomq.env import cfg
from doomq.env.scenario import Scenario, load_scenario
from doomq.errors import InputError
from doomq.files import read_text
from doomq.store.folder import RunFolder

log = logging.getLogger("doomq")


def provenance(scenario: Scenario) -> dict[str, Any]:
    packages = {name: version(name) for name in ("doomq", "vizdoom", "torch", "numpy")}
    return {
        "scenario": {"name": scenario.name, "bundled": scenario.bundled, "hashes": scenario.hashes()},
        "cfg": scenario.rules,
        "versions": {"python": platform.python_version(), **packages},
    }


def stored_scenario(folder: RunFolder, recorded: dict[str, Any]) -> Scenario:
    """A bundled one, or else the run's copy, which may name only the wads beside it and the engine's own."""
    source = folder.scenario_source(recorded)
    if not isinstance(source, str):
        text = read_text(source)
        try:
            game = cfg.parse(text)
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
        for wad in (game.get_doom_scenario_path(), game.get_doom_game_path()):
            if (path := PureWindowsPath(wad.strip("\"'"))).anchor or ".." in path.parts:
                raise InputError(f"{source} names {wad}, which is outside the run's folder; put the wad beside it")
    return load_scenario(source)


def changes(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    return [f"{key} = {value!r}, not {now[key]!r}" for key, value in then.items() if key in now and value != now[key]]


def warn_of_changes(recorded: dict[str, Any], scenario: Scenario) -> None:
    then, now = recorded["versions"]["vizdoom"], version("vizdoom")
    if then != now:
        log.warning("trained on ViZDoom %s, and this is %s: scores may move", then, now)
    if recorded["scenario"]["hashes"] != scenario.hashes():
        log.warning("the wads of %s are not those that it was trained on: scores may move", scenario.name)
    if changed := changes(recorded.get("cfg", {}), scenario.rules):
        log.warning("%s was trained with %s: scores may move", scenario.name, "; ".join(changed))
