"""Every setting of one agent and its training. The defaults are plain DQN; named recipes layer over them."""

import os
import re
from dataclasses import fields
from fractions import Fraction
from itertools import pairwise
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from doomq.arguments import plain
from doomq.plugins.part import OURS

MAX_PICTURE_SIDE = 640
MAX_PLAYERS = 1024
MAX_TICS = 1_000_000
Config = TypeVar("Config")


def _ratio(value: Any) -> str:
    match = re.fullmatch(r"\s*0*([1-9]\d{0,5})\s*:\s*0*([1-9]\d{0,5})\s*", str(value))
    if not match:
        raise ValueError("write it as updates:steps in whole numbers above 0, such as 4:1 or 1:32")
    return f"{match[1]}:{match[2]}"


def _size(value: Any) -> str:
    match = re.fullmatch(r"\s*([1-9]\d{0,8})\s*[xX×]\s*([1-9]\d{0,8})\s*", str(value))
    if not match:
        raise ValueError("write it as WIDTHxHEIGHT, such as 80x60")
    return f"{match[1]}x{match[2]}"


def _convolution(layer: list[int]) -> list[int]:
    if not 3 <= len(layer) <= 5 or min(layer[:4]) < 1 or max(layer) > 1024:
        raise ValueError("a layer is [filters, kernel, stride], then optionally a max-pool's size and padding")
    if len(layer) == 5 and not 0 <= layer[4] <= layer[3] // 2:
        raise ValueError("a max-pool's padding is at most half its size")
    return layer


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _path(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _teacher(value: Any) -> Any:
    if value is None or value is False or value == "":
        return "none"
    return _lower(value) if _lower(value) in OURS["teacher"] else _path(value)


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _storable(value: int) -> int:
    if abs(value) >= 2**63:
        raise ValueError("is too large")
    return value


def _ours_or_a_part(setting: str) -> AfterValidator:
    def check(value: str) -> str:
        if ":" not in value and (value := _lower(value)) not in OURS[setting]:
            *names, last = map(repr, OURS[setting])
            raise ValueError(f'should be {", ".join(names)} or {last}, or your own, as in "idea.py:Name"')
        return value

    return AfterValidator(check)


AnyCase = BeforeValidator(_lower)
Whole = Annotated[int, BeforeValidator(_number), AfterValidator(_storable)]
Real = Annotated[float, BeforeValidator(_number)]
Share = Annotated[Real, Field(ge=0, le=1)]
Size = Annotated[str, BeforeValidator(_size)]
Name = Annotated[str, AfterValidator(lambda name: name.strip().upper())]
Parts = Annotated[list[str], BeforeValidator(_listed)]
Pair = Annotated[list[Real], Field(min_length=2, max_length=2)]


Maps = Annotated[list[Name], BeforeValidator(_listed)]
Skill = Annotated[Whole, Field(ge=0, le=5)]
Bots = Annotated[Whole, Field(ge=0, le=15)]  # as many as ViZDoom's bots.cfg names


class Stage(BaseModel):
    """Of a curriculum. What it leaves out is as in the recipe."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    until: Share
    maps: Maps = []
    skill: Skill = 0
    bots: Annotated[Bots | Literal["same"], AnyCase] = "same"


class Recipe(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    name: str = "custom"
    about: str = ""

    # Length
    steps: Whole = Field(250_000, ge=1, le=10**10)
    full_steps: Whole = Field(0, ge=0)
    epochs: Whole = Field(10, ge=1, le=10_000)
    players: Whole = Field(8, ge=1, le=MAX_PLAYERS)
    chunk: Whole = Field(8, ge=1, le=1024)

    # Game
    frame_skip: Whole = Field(4, ge=1, le=350)
    time_limit: Whole = Field(0, ge=0, le=MAX_TICS)
    maps: Maps = []
    skill: Skill = 0
    bots: Bots = 0
    curriculum: list[Stage] = Field([], max_length=64)
    buttons: list[Name] = []
    extra_buttons: list[Name] = []
    left_alone: Annotated[list[Annotated[str, AnyCase]], BeforeValidator(_listed)] = []
    opposing_buttons: bool = True
    joint_actions: Whole = Field(256, ge=0, le=256)

    # Observations
    resolution: Size = "160x120"
    crop: list[Share] = Field([0.0, 1.0], min_length=2, max_length=17)
    picture: Size = "80x60"
    grey: bool = False
    hud: bool = False
    weapon: bool = True
    flashes: bool = True
    buffers: Annotated[
        list[Annotated[Literal["depth", "automap", "labels", "audio"], AnyCase]], BeforeValidator(_listed)
    ] = []
    frame_stack: Whole = Field(1, ge=1, le=16)
    variables: Annotated[list[Name] | Literal["declared"], AnyCase] = []
    episode_tic: bool = False
    last_action: Annotated[Literal["none", "one_hot", "index"], AnyCase] = "none"
    raw_inputs: bool = False
    octaves: Whole = Field(0, ge=0, le=8)

    # Training reward
    scenario_reward: Real = 1.0
    death_reward: Real = 0.0
    shaping: dict[Name, Real] = {}
    shaping_rise: dict[Name, Real] = {}
    shaping_fall: dict[Name, Real] = {}
    hints: dict[Name, Pair] = {}
    fixed_point: list[Name] = ["USER1"]
    reward_ceiling: Annotated[Real | Literal["none"], AnyCase] = "none"
    reward: Parts = []
    timeout_is_terminal: bool = False

    # Network
    encoder: str = ""
    convolutions: list[Annotated[list[Whole], AfterValidator(_convolution)]] = Field(
        [[32, 8, 4], [64, 4, 2], [64, 3, 1]], min_length=1, max_length=16
    )
    pixels: Annotated[Literal["unit", "centred", "whitened"], AnyCase] = "unit"
    dropout: Real = Field(0.0, ge=0, lt=1)
    dense: Whole = Field(512, ge=0, le=8192)
    layer_norm: bool = False
    activation: Annotated[Literal["relu", "leaky_relu"], AnyCase] = "relu"
    memory: Whole = Field(0, ge=0, le=4096)
    core: str = ""
    dueling: bool = False
    noisy: bool = False
    mirror: bool = False
    navigator: bool = False
    ensemble: Whole = Field(1, ge=1, le=32)
    head: Annotated[str, _ours_or_a_part("head")] = "scalar"
    atoms: Whole = Field(51, ge=2, le=1024)
    support: Annotated[Pair | Literal["auto"], AnyCase] = "auto"

    # Targets
    discount: Share = 0.99
    multi_step: Whole = Field(1, ge=1, le=1024)
    trace: Share = 0.0
    potential: Share = 0.0
    action_gap: Real = Field(0.0, ge=0, lt=1)
    double_q: bool = False
    target: Annotated[Literal["periodic", "epoch", "soft", "none"], AnyCase] = "periodic"
    target_period: Whole = Field(1000, ge=1)
    target_rate: Real = Field(0.02, gt=0, le=1)

    # Replay
    replay: Whole = Field(100_000, ge=1, le=10**9)
    batch: Whole = Field(32, ge=1, le=8192)
    sequence: Whole = Field(1, ge=1, le=1024)
    burn_in: Whole = Field(0, ge=0, le=1024)
    stored_state: bool = False
    span_episodes: bool = False
    padding: bool = True
    prioritized: bool = False
    priority_exponent: Share = 0.5
    importance_exponent: Share = 0.4

    # Learning
    losses: Parts = []
    transforms: Parts = []
    after_update: Parts = []
    temporal_difference: bool = True
    ratio: Annotated[str, BeforeValidator(_ratio)] = "1:4"
    learning_starts: Whole = Field(1000, ge=0)
    catch_up: bool = False
    optimizer: Annotated[str, _ours_or_a_part("optimizer")] = "adam"
    learning_rate: Real = Field(2e-4, gt=0)
    learning_rate_warmup: Whole = Field(0, ge=0)
    learning_rate_decay: Share = 0.0
    learning_rate_cycles: Whole = Field(0, ge=0, le=10_000)
    anneal_from: Whole = Field(0, ge=0)
    weight_decay: Real = Field(0.0, ge=0)
    gradient_norm: Real = Field(0.0, ge=0)
    precision: Annotated[Literal["auto", "fp32", "bf16"], AnyCase] = "auto"

    # Exploration
    exploration: Annotated[str, _ours_or_a_part("exploration")] = "epsilon"
    temperature: Real = Field(1.0, gt=0)
    epsilon_start: Share = 1.0
    epsilon_end: Share = 0.01
    epsilon_from: Share = 0.0
    epsilon_until: Real = Field(1.0, ge=0)  # a share of the run or, above 1, a count of steps
    epsilon_by_epoch: bool = False
    epsilon_hold: Whole = Field(1, ge=1)

    # Aids, beside those in the training reward
    unaided: bool = False
    sight: bool = False
    teacher: Annotated[str, BeforeValidator(_teacher)] = "none"
    teacher_loss: Real = Field(0.5, ge=0)
    errands: bool = False
    demonstrations: Annotated[str, BeforeValidator(_path)] = ""
    search: Real = Field(0.0, ge=0, le=1e6)
    route_reward: Real = Field(1.0, ge=0)

    # Tests and safety
    measure: Annotated[str, BeforeValidator(_lower)] = "auto"
    test_episodes: Whole = Field(10, ge=0, le=10_000)
    test_epsilon: Share = 0.01
    eval_episodes: Whole = Field(100, ge=1, le=100_000)
    checkpoint_seconds: Real = Field(45.0, ge=0)
    engine_deadline: Real = Field(10.0, ge=0.5)

    @property
    def updates_per_step(self) -> Fraction:
        return Fraction(self.ratio.replace(":", "/"))

    @property
    def network_parts(self) -> list[str]:
        """The references to a user's code that playing needs."""
        return [reference for reference in (self.encoder, self.core, self.head) if reference not in ("", *OURS["head"])]

    @property
    def parts(self) -> list[str]:
        """Every reference to a user's code."""
        named = [
            reference
            for reference in (*self.losses, self.optimizer, self.exploration, self.teacher)
            if ":" in reference
        ]
        return [*self.network_parts, *self.reward, *named, *self.transforms, *self.after_update]

    @property
    def teaching_agent(self) -> str | None:
        """The agent that `teacher` names, if it names one."""
        return None if self.teacher in OURS["teacher"] or ":" in self.teacher else self.teacher

    @property
    def picture_size(self) -> tuple[int, int]:
        width, height = self.picture.split("x")
        return int(width), int(height)

    @property
    def scaled(self) -> bool:
        return self.steps < self.full_steps

    @property
    def share_until_epsilon_end(self) -> float:
        return self.epsilon_until / (self.steps if self.epsilon_until > 1 else 1)

    @property
    def is_shaped(self) -> bool:
        """Whether the training reward is other than the scenario's own, hints apart."""
        weights = [*self.shaping.values(), *self.shaping_rise.values(), *self.shaping_fall.values(), self.death_reward]
        return any(weights) or self.scenario_reward != 1 or self.reward_ceiling != "none" or bool(self.reward)

    @property
    def least_replay_per_player(self) -> int:
        return self.frame_stack + self.burn_in + self.sequence + 2 * self.chunk

    def fill(self, config: type[Config], **given: Any) -> Config:
        """A part's config. Its fields that are not given come from the settings of the same names."""
        names = [field.name for field in fields(config)]  # type: ignore[arg-type]
        return config(**{name: getattr(self, name) for name in names if hasattr(self, name)} | given)

    @field_validator("*", mode="before")
    @classmethod
    def _plain(cls, value: Any) -> Any:
        return plain(value)

    @model_validator(mode="after")
    def _refuse_nonsense(self) -> Self:
        least_replay, remembers = self.players * self.least_replay_per_player, self.memory or self.core
        for wrong, why in [
            (max(self.picture_size) > MAX_PICTURE_SIDE, f"picture is over the limit of {MAX_PICTURE_SIDE} a side"),
            (
                any(round(bottom - top, 9) < 0.05 for top, bottom in pairwise(self.crop)),
                "crop needs 0 <= top < bottom <= 1, 0.05 apart",
            ),
            (
                self.sight and (self.grey or self.resolution != "160x120"),
                "sight was taught on screens of 160x120 in colour; set sight=false",
            ),
            (self.burn_in and not remembers, "burn_in needs memory; set burn_in=0 or give memory a width"),
            (self.stored_state and not remembers, "stored_state needs memory; set stored_state=false"),
            (self.layer_norm and not self.dense, "layer_norm needs a dense layer; set layer_norm=false"),
            (self.span_episodes and not self.padding, "span_episodes leaves nothing to pad; set padding=true"),
            (self.multi_step > self.sequence, f"multi_step {self.multi_step} needs a sequence at least as long"),
            (self.trace and self.multi_step > 1, "trace and multi_step are two kinds of return; set trace=0"),
            (self.trace and self.head == "categorical", "trace needs a scalar or gaussian head; set trace=0"),
            (isinstance(self.support, list) and self.support[0] >= self.support[1], "support needs low < high"),
            (any(a.until >= b.until for a, b in pairwise(self.curriculum)), "curriculum needs a rising until"),
            (not (self.temporal_difference or self.losses), "without temporal_difference, losses needs a loss"),
            (self.prioritized and not self.temporal_difference, "priorities need temporal_difference"),
            (
                "anchored" in self.losses
                and (self.head != "scalar" or self.target == "none" or self.temporal_difference),
                "the anchored loss needs a scalar head, a target and temporal_difference=false",
            ),
            (self.ensemble > max(1, self.learning_rate_cycles), "ensemble needs as many learning_rate_cycles"),
            (self.navigator and (self.mirror or self.encoder), "navigator needs mirror=false and no encoder"),
            (self.navigator and self.sequence < 2, "navigator needs a sequence of at least 2"),
            (self.demonstrations and self.teacher != "none", "demonstrations are the teacher; set teacher=none"),
            (self.weight_decay * self.learning_rate >= 1, "weight_decay × learning_rate must be below 1"),
            (self.epsilon_until > 1 and self.epsilon_until % 1, "epsilon_until is a share up to 1, or whole steps"),
            (self.epsilon_from > self.share_until_epsilon_end, "epsilon_from is after epsilon_until"),
            (self.replay < least_replay, f"replay needs {least_replay} steps for these players, chunk and sequence"),
        ]:
            if wrong:
                raise ValueError(why)
        return self
