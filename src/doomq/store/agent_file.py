"""An agent's file: its weights, with all that it takes to use them."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from doomq.arguments import plain
from doomq.build import Blueprint, build_architecture, build_view
from doomq.bundled import shipped_agents
from doomq.env.observations import View
from doomq.env.scenario import Scenario
from doomq.errors import InputError, unknown
from doomq.files import canonical, user_path
from doomq.network.architecture import Architecture
from doomq.recipe.loading import validate
from doomq.recipe.settings import Recipe
from doomq.store.checkpoint import DamagedFile, read_arrays, read_state, write_arrays
from doomq.store.code import trusted_code
from doomq.store.folder import RunFolder
from doomq.store.provenance import stored_scenario, warn_of_changes

SNAPSHOTS_KEPT = 10  # of the evaluations during training: the best, and the latest


@dataclass(frozen=True)
class StoredAgent:
    recipe: Recipe
    view: View
    architecture: Architecture
    weights: dict[str, Any]
    origin: dict[str, Any]  # the run's scenario, versions and seed, and the steps trained
    folder: RunFolder
    name: str

    def buttons_missing_in(self, scenario: Scenario) -> list[str]:
        offered = [*scenario.buttons, *self.recipe.buttons, *self.recipe.extra_buttons]
        return [button for button in self.view.buttons if button not in offered]

    def scenario(self) -> Scenario:
        scenario = stored_scenario(self.folder, self.origin)
        warn_of_changes(self.origin, scenario)
        return scenario

    def scenarios(self) -> list[Scenario]:
        """All that it was trained on."""
        others = [
            replace(self, origin=origin, folder=self.folder.of_scenario(number))
            for number, origin in enumerate(self.origin.get("others", []), 1)
        ]
        return [own.scenario() for own in (self, *others)]


def save_agent(
    folder: RunFolder, blueprint: Blueprint, weights: dict[str, Any], steps: int, test: dict[str, float] | None = None
) -> None:
    """With the scores of an evaluation during training, it is kept beside the latest agent."""
    info = folder.info()
    state: dict[str, Any] = {
        "recipe": blueprint.recipe.model_dump(),
        "buttons": blueprint.env.view.buttons,
        "variables": blueprint.env.view.variables,
        "origin": {
            "steps": steps,
            **{
                key: info[key]
                for key in ("scenario", "measure", "cfg", "code", "versions", "seed", "others")
                if key in info
            },
        },
    }
    if test is None:
        return write_arrays(folder.agent, state, weights)
    state["origin"]["test"] = test
    write_arrays(folder.snapshot(steps), state, weights)
    _prune(folder, steps)


def open_agent(source: str | Path, trust_code: bool = False, which: str | int = "last") -> StoredAgent:
    """Of a user's parts, only an encoder is needed to play."""
    path = find_agent(source)
    if RunFolder(user_path(source)).exists():
        path = _choose(RunFolder(path.parent), which)
    elif str(which).lower() != "last":
        raise InputError(f"{source} has only its last weights; a run's folder has others")
    try:
        state, weights = read_arrays(path)
    except DamagedFile as damage:
        raise InputError(str(damage)) from None
    if "origin" not in state:
        what = "a checkpoint, which is for resuming" if "updates" in state else "the layers that --init took"
        raise InputError(f"{path} is not an agent, but {what}; name the run's folder instead")
    recipe = validate(state["recipe"])
    view, folder = build_view(recipe, state["buttons"], state["variables"]), RunFolder(path.parent)
    code = trusted_code(folder, recipe.network_parts, state["origin"].get("code", {}), trust_code)
    architecture = build_architecture(recipe, view.spec, code)
    check_fit(folder, architecture, weights)
    return StoredAgent(recipe, view, architecture, weights, state["origin"], folder, os.fspath(source))


def check_fit(folder: RunFolder, architecture: Architecture, weights: dict[str, Any]) -> None:
    for own in architecture.plugged:
        if {name: array.shape for name, array in weights.items() if name.startswith(f"{own.part.role}.")} != own.shapes:
            raise InputError(f"{own.part.describe()} no longer fits the weights in {folder.path}")


def find_agent(source: str | Path) -> Path:
    path = user_path(source)
    folder = RunFolder(path)
    if folder.exists():
        folder.info()  # refuses a newer format
        if not folder.agent.is_file():
            raise InputError(f"{path} has no agent.safetensors; doomq resume makes it")
        return folder.agent
    if path.is_file():
        return path
    if canonical(str(source)) in shipped_agents():
        return shipped_agents()[canonical(str(source))]
    raise InputError(f"{path} is not a run's folder, and is an {unknown('agent', str(source), shipped_agents())}")


def _prune(folder: RunFolder, steps: int) -> None:
    """Any beyond `steps` is from before a crash, and will be made again."""
    snapshots = {at: path for at, path in folder.snapshots().items() if at <= steps}
    best = _best(snapshots)
    kept = [best, *[path for path in snapshots.values() if path != best][1 - SNAPSHOTS_KEPT :]]
    for path in set(folder.snapshots().values()) - set(kept):
        path.unlink()


def _choose(folder: RunFolder, weights: str | int) -> Path:
    wanted, snapshots = str(plain(weights)).strip().lower().replace(",", "").replace("_", ""), folder.snapshots()
    if wanted not in ("last", "best") and not (wanted.isascii() and wanted.isdigit() and len(wanted) < 20):
        raise InputError(f"weights must be last, best or a step, not {weights!r}")
    if wanted == "last" or (wanted.isdigit() and int(wanted) == folder.info()["steps"]):
        return folder.agent
    if found := _best(snapshots) if wanted == "best" else snapshots.get(int(wanted)):
        return found
    if snapshots:
        raise InputError(f"{folder.path} has no weights of step {wanted}; it has {', '.join(map(str, snapshots))}")
    raise InputError(f"{folder.path} has only its last weights: it kept none from an evaluation during training")


def _best(snapshots: dict[int, Path]) -> Path | None:
    """By the scenario's measure, and the later of two that tie."""
    scores = {}
    for steps, path in snapshots.items():
        try:
            origin = read_state(path)["origin"]
        except DamagedFile:
            continue
        scores[path] = origin["test"][origin["measure"]], steps
    return max(scores, key=scores.__getitem__, default=None)
