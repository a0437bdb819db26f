"""From a recipe to its parts. Only here are the flat settings handed out, so each part knows its own alone."""

import contextlib
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from doomq.env import derived, rewards
from doomq.env.actions import action_groups
from doomq.env.config import EnvConfig
from doomq.env.names import POSITIONAL, checked
from doomq.env.observations import View
from doomq.env.scenario import Scenario
from doomq.errors import InputError
from doomq.experience import Weights, record_type
from doomq.game import build_env
from doomq.learning.config import LearnerConfig
from doomq.network.architecture import Architecture, Convolution
from doomq.parts.code import NO_CODE, Code
from doomq.parts.part import OUR_LOSSES, OURS, Part, PartError
from doomq.policy.exploration import try_exploration
from doomq.recipe.settings import Recipe
from doomq.replay.ring import ReplayConfig
from doomq.spec import ENEMY, FROM_ENEMIES, FROM_ERRANDS, FROM_LABELS, FROM_ROUTE, Spec
from doomq.workers.messages import CollectorConfig


class WarmStart(NamedTuple):
    source: str
    weights: Weights
    taken: list[str]  # layers
    fresh: list[str]


@dataclass(frozen=True)
class Blueprint:
    """A recipe that has met a scenario."""

    recipe: Recipe
    env: EnvConfig
    architecture: Architecture
    collector: CollectorConfig
    replay: ReplayConfig
    learner: LearnerConfig
    code: Code
    start: WarmStart | None = None
    notes: Sequence[str] = ()  # on what was asked for and will have no effect
    tuned: str | None = None  # the recipe's section that applies, if any; a stored run does not say

    @property
    def aims(self) -> bool:
        """Whether the labels teach it to."""
        return bool(self.recipe.aim_loss and self.architecture.spec.firing.any())

    @property
    def scenario(self) -> Scenario:
        return self.env.scenario


def build(scenario: Scenario, recipe: Recipe, code: Code = NO_CODE) -> Blueprint:
    """It runs the code of any parts that the recipe names."""
    losses = tuple(Part("loss", OUR_LOSSES.get(reference, reference), code) for reference in recipe.losses)
    transforms = tuple(Part("transform", reference, code) for reference in recipe.transforms)
    hooks = tuple(Part("after_update", reference, code) for reference in recipe.after_update)
    terms = [Part("reward", reference, code) for reference in recipe.reward]
    with _as_bad_input():
        labels = [name for part in (*losses, *transforms, *hooks) for name in part.labels]
        for term in terms:
            term.make_for_workers()
    labels += [*ENEMY, *derived.POSITION, derived.PICKUPS] * recipe.navigator
    advice = [*FROM_ENEMIES, *FROM_ERRANDS * recipe.errands] * bool(recipe.aim_loss)
    declared = [name for name in scenario.variables if not name.startswith(POSITIONAL)]
    variables = declared if recipe.variables == "declared" else recipe.variables
    view = build_view(recipe, [*(recipe.buttons or scenario.buttons), *recipe.extra_buttons], variables)
    lasting = checked("game variable", labels, (*FROM_LABELS, *derived.NAMES))
    only_advice = tuple(name for name in advice if name not in lasting)
    view = replace(view, labels=(*lasting, *only_advice))
    weighed = [*recipe.shaping, *recipe.shaping_rise, *recipe.shaping_fall, *recipe.hints]
    shaped = checked("game variable", weighed, derived.NAMES)
    env = build_env(recipe, scenario, view, terms=[*reward_terms(recipe), *terms], shaped=shaped)
    env = replace(env, advice_labels=only_advice)
    if recipe.search and recipe.route_loss and env.searchable_maps:
        env = replace(env, view=(view := replace(view, labels=(*view.labels, *FROM_ROUTE))))
    architecture = build_architecture(recipe, view.spec, code)
    record = record_type(view.spec, architecture.state_size * recipe.stored_state)
    replay = recipe.fill(ReplayConfig, frame_shape=architecture.frame_shape, record=record, envs=recipe.players,
        state_size=architecture.state_size, capacity=recipe.replay,
        longest_episode=math.ceil(env.time_limit / recipe.frame_skip),
    )  # fmt: skip
    exploration, optimizer = (_ours_or_a_part(recipe, setting, code) for setting in ("exploration", "optimizer"))
    collector = recipe.fill(CollectorConfig, record=record, exploration=exploration)
    learner = recipe.fill(LearnerConfig, losses=losses, transforms=transforms, after_update=hooks, optimizer=optimizer)
    with _as_bad_input():
        if isinstance(exploration, Part):
            try_exploration(exploration, view.spec)
        if isinstance(optimizer, Part):
            from doomq.learning.optimizer import try_optimizer  # and with it torch

            try_optimizer(optimizer, architecture, recipe.learning_rate)
    return Blueprint(recipe, env, architecture, collector, replay, learner, code)


def giving_way(settings: Mapping[str, Any], chosen: Collection[str]) -> dict[str, Any]:
    """The changes to a named recipe's values where they would defeat a user's part. `chosen` are the user's own."""
    unpaired = settings.get("encoder") or settings.get("core") or ":" in str(settings.get("head"))
    changes = {"mirror": False} if unpaired else {}
    if ":" in str(settings.get("head")):
        changes["dueling"] = False
    if settings.get("temporal_difference") is False:
        changes["prioritized"] = False
    return {name: value for name, value in changes.items() if name not in chosen}


def build_view(recipe: Recipe, buttons: Iterable[str], variables: Iterable[str]) -> View:
    buttons, variables = checked("button", buttons), checked("game variable", variables)
    checked("resolution", [recipe.resolution])
    groups = action_groups(buttons, recipe.opposing_buttons, recipe.joint_actions, recipe.left_alone)
    return recipe.fill(View, buttons=buttons, variables=variables, groups=groups)


def build_architecture(recipe: Recipe, spec: Spec, code: Code) -> Architecture:
    convolutions = tuple(Convolution(*layer) for layer in recipe.convolutions)
    atoms = recipe.atoms if recipe.head in ("categorical", "gaussian") else 1
    architecture = recipe.fill(Architecture, spec=spec, convolutions=convolutions, atoms=atoms, encoder=None, core=None)
    if not recipe.encoder:
        _check_convolutions(recipe, architecture)
    if not recipe.network_parts:
        return architecture
    if code is NO_CODE:
        raise InputError(f"this agent would run {', '.join(recipe.network_parts)}, which has not been trusted")
    if recipe.mirror:
        raise InputError("mirror ties the weights of our own layers, and cannot tie your part's; set mirror=false")
    from doomq.network.plugged import with_part  # and with it torch

    with _as_bad_input():
        for role in ("encoder", "core", "head"):
            if (reference := getattr(recipe, role)) in recipe.network_parts:
                architecture = with_part(architecture, Part(role, reference, code))
    return architecture


def _check_convolutions(recipe: Recipe, architecture: Architecture) -> None:
    if min(architecture.feature_maps[-1]) < 1:
        raise InputError(f"picture {recipe.picture} is too small for these convolutions")
    if recipe.pixels == "whitened" and architecture.patch > 16:
        raise InputError("whitened pixels need a first stride of at most 16")


def _ours_or_a_part(recipe: Recipe, setting: str, code: Code) -> str | Part:
    value = getattr(recipe, setting)
    return value if value in OURS[setting] else Part(setting, value, code)


def reward_terms(recipe: Recipe) -> list[rewards.Term]:
    """The settings of the training reward are spellings of this one list."""
    hints = [rewards.Change(name, *weights) for name, weights in recipe.hints.items()]
    return [
        rewards.Scenario(recipe.scenario_reward),
        *([rewards.Death(recipe.death_reward)] if recipe.death_reward else []),
        *([rewards.Hints(hints, abs(recipe.scenario_reward))] if hints else []),
        *(rewards.Change(name, weight, -weight) for name, weight in recipe.shaping.items()),
        *(rewards.Change(name, weight, 0) for name, weight in recipe.shaping_rise.items()),
        *(rewards.Change(name, 0, weight) for name, weight in recipe.shaping_fall.items()),
        *([] if recipe.reward_ceiling == "none" else [rewards.Ceiling(recipe.reward_ceiling)]),
    ]


@contextlib.contextmanager
def _as_bad_input() -> Iterator[None]:
    """A part that fails before a run has begun is a fault in the request."""
    try:
        yield
    except PartError as error:
        raise InputError(str(error)) from error.__cause__
