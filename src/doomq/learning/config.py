"""What the learner is told. Apart from it, so that planning a run needs no torch."""

from dataclasses import dataclass

from doomq.plugins.part import Part


@dataclass(frozen=True)
class LearnerConfig:
    discount: float
    multi_step: int
    trace: float
    action_gap: float
    double_q: bool
    batch: int
    sequence: int
    burn_in: int
    prioritized: bool
    target: str
    target_period: int
    target_rate: float
    optimizer: str | Part
    learning_rate: float
    weight_decay: float
    gradient_norm: float
    precision: str
    temporal_difference: bool
    navigator: bool
    losses: tuple[Part, ...]  # added to that
    transforms: tuple[Part, ...]
    after_update: tuple[Part, ...]
