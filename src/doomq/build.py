"""From a recipe to its parts. Only here are the flat settings handed out, so each part knows its own alone."""

import contextlib
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from doomq.env import derived, rewards
from doomq.env.actions import action_groups
from doomq.env.config import EnvConfig
from doomq.env.hints import Hints
from doomq.env.names import POSITIONAL, checked
from doomq.env.observations import View
from doomq.env.scenario import Scenario
from doomq.errors import InputError
from doomq.experience import Weights, record_type
from doomq.game import build_env
from doomq.interfaces import Teacher
from doomq.learning.config import LearnerConfig
from doomq.learning.replay import ReplayConfig
from doomq.network.architecture import Architecture, Convolution
from doomq.plugins.code import NO_CODE, Code
from doomq.plugins.part import OUR_LOSSES, OURS, Part, PartError
from doomq.policy.exploration import try_exploration
from doomq.recipe.settings import Recipe
from doomq.recordings.files import Recording
from doomq.sight import seer
from doomq.spec import ENEMY, Spec
from doomq.teacher.given import FunctionTeacher
from doomq.teacher.rules import Rules
from doomq.workers.messages import CollectorConfig

AIDS = ("teacher", "search", "hints", "shaping", "labels", "curriculum", "demonstrations", "sight")
_FAR = 1000  # steps


class WarmStart(NamedTuple):
    source: str
    weights: Weights
    taken: list[str]  # layers
    fresh: list[str]


@dataclass(frozen=True)
class Blueprint:
    """A recipe that has met a scenario."""

    recipe: Recipe
    envs: tuple[EnvConfig, ...]  # one for each scenario
    architecture: Architecture
    collector: CollectorConfig
    replay: ReplayConfig
    learner: LearnerConfig
    code: Code
    start: WarmStart | None = None
    notes: Sequence[str] = ()  # on what was asked for and will have no effect
    tuned: str | None = None  # the recipe's section that applies, if any; a stored run does not say
    chosen: Collection[str] = ()  # the settings that the user gave; a stored run does not say
    recordings: Sequence[Recording] = field(default=(), compare=False)
    teacher_files: Mapping[str, Path] = field(default_factory=dict)  # for the run to copy, by their names there

    @property
    def aids(self) -> list[str]:
        """Those that the run may use. A teacher has yet to pass its trial, and a search to be needed."""
        recipe = self.recipe
        planned = {
            "teacher": _may_have_a_teacher(recipe, self.envs),
            "search": _may_search(recipe, self.envs),
            "hints": self.env.hints,
            "shaping": recipe.is_shaped,
            "labels": self.env.view.labels or self.env.spots,
            "curriculum": recipe.curriculum,
            "demonstrations": recipe.demonstrations,
            "sight": recipe.sight,
        }
        return [aid for aid in AIDS if planned[aid]]

    @property
    def env(self) -> EnvConfig:
        return self.envs[0]

    @property
    def scenario(self) -> Scenario:
        return self.env.scenario


def build(scenario: Scenario, recipe: Recipe, code: Code = NO_CODE, others: Sequence[Scenario] = ()) -> Blueprint:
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
    scenarios = [scenario, *others]
    declared = [name for own in scenarios for name in own.variables if not name.startswith(POSITIONAL)]
    variables = declared if recipe.variables == "declared" else recipe.variables
    view = build_view(recipe, [*(recipe.buttons or scenario.buttons), *recipe.extra_buttons], variables)
    view = replace(view, labels=checked("game variable", labels, (*ENEMY, *derived.NAMES)))
    weighed = [*recipe.shaping, *recipe.shaping_rise, *recipe.shaping_fall, *recipe.hints]
    shaped = checked("game variable", weighed, derived.NAMES)
    paying = [*reward_terms(recipe), *(rewards.Plugged(term.name, term) for term in terms)]
    envs = tuple(
        build_env(recipe, own, view, terms=paying, shaped=shaped, teacher=_teacher(recipe, view.spec, own, code))
        for own in scenarios
    )
    may_be_taught = bool(recipe.demonstrations or recipe.teaching_agent or _may_have_a_teacher(recipe, envs))
    architecture = build_architecture(recipe, view.spec, code)
    record = record_type(view.spec, architecture.state_size * recipe.stored_state, may_be_taught)
    replay = recipe.fill(ReplayConfig, frame_shape=architecture.frame_shape, record=record, envs=recipe.players,
        state_size=architecture.state_size, capacity=recipe.replay,
        longest_episode=math.ceil(max(env.time_limit for env in envs) / recipe.frame_skip),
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
    return Blueprint(recipe, envs, architecture, collector, replay, learner, code)


def _may_search(recipe: Recipe, envs: Sequence[EnvConfig]) -> bool:
    return any(recipe.search and env.searchable_maps for env in envs)


def _may_have_a_teacher(recipe: Recipe, envs: Sequence[EnvConfig]) -> bool:
    return any(env.teacher for env in envs) or (_may_search(recipe, envs) and recipe.teacher in ("auto", "route"))


def _teacher(recipe: Recipe, spec: Spec, scenario: Scenario, code: Code) -> Teacher | None:
    """Another agent is added once its file has been read, and a route or recordings once the run has begun."""
    if ":" in recipe.teacher:
        with _as_bad_input():
            (part := Part("teacher", recipe.teacher, code)).make_for_workers()
        return FunctionTeacher(part)
    aims = recipe.teacher == "auto" and spec.firing.any() and not scenario.turns_on("viz_nocheat")
    return Rules(aims=True, runs_errands=recipe.errands) if aims else None


def build_view(recipe: Recipe, buttons: Iterable[str], variables: Iterable[str]) -> View:
    buttons, variables = checked("button", buttons), checked("game variable", variables)
    checked("resolution", [recipe.resolution])
    groups = action_groups(buttons, recipe.opposing_buttons, recipe.joint_actions, recipe.left_alone)
    return recipe.fill(View, buttons=buttons, variables=variables, groups=groups)


def build_architecture(recipe: Recipe, spec: Spec, code: Code) -> Architecture:
    convolutions = tuple(Convolution(*layer) for layer in recipe.convolutions)
    atoms = recipe.atoms if recipe.head in ("categorical", "gaussian") else 1
    architecture = recipe.fill(Architecture, spec=spec, convolutions=convolutions, atoms=atoms, encoder=None, core=None,
        channels_of_sight=len(seer.CHANNELS) * recipe.sight,
    )  # fmt: skip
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
    horizon = min(1 / (1 - recipe.discount), _FAR) if recipe.discount < 1 else _FAR
    hints = [Hints(recipe.hints, horizon, abs(recipe.scenario_reward))] * bool(recipe.hints and recipe.scenario_reward)
    return [
        rewards.Scenario(recipe.scenario_reward),
        *hints,
        *([rewards.Death(recipe.death_reward)] if recipe.death_reward else []),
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
