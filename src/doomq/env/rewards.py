"""The training reward: a list of terms, each of which takes a step and gives its reward after that term."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Protocol

from doomq.arguments import plain
from doomq.parts.part import Part

Readings = Mapping[str, float]
_TELEFRAG = 1_000_000  # the damage by which the engine kills outright


@dataclass(slots=True)
class Step:
    reward: float  # the scenario's own for the first term, and then what the term before gave
    before: Readings
    after: Readings
    died: bool
    # The scenario's scale: the largest reward that one step has paid this environment or, if that is more, the living
    # reward over the discount's horizon.
    stake: float = 0.0


class Term(Protocol):
    @property
    def name(self) -> str: ...
    def __call__(self, step: Step) -> float: ...


@dataclass(frozen=True)
class Scenario:
    weight: float
    name = "scenario"

    def __call__(self, step: Step) -> float:
        return self.weight * step.reward


@dataclass(frozen=True)
class Death:
    reward: float
    name = "death"

    def __call__(self, step: Step) -> float:
        return step.reward + self.reward * step.died


@dataclass(frozen=True)
class Change:
    """Pays for each point by which a game variable rises or falls."""

    name: str  # the variable's
    rise: float
    fall: float

    def __call__(self, step: Step) -> float:
        return step.reward + self.worth(step)

    def worth(self, step: Step) -> float:
        change = step.after[self.name] - step.before[self.name]
        if self.name == "DAMAGE_TAKEN" and step.died:
            change = min(change, step.before["HEALTH"])
        elif self.name == "DAMAGECOUNT" and change >= _TELEFRAG:
            change %= _TELEFRAG
        return abs(change) * (self.rise if change > 0 else self.fall)


@dataclass(frozen=True)
class Hints:
    """Changes that are paid in stakes, and at most one stake a step, so that they suit any reward's scale."""

    changes: Sequence[Change]
    weight: float
    name = "hints"

    def __call__(self, step: Step) -> float:
        stakes = sum(change.worth(step) for change in self.changes)
        return step.reward + self.weight * step.stake * min(max(stakes, -1), 1)


@dataclass(frozen=True)
class Ceiling:
    top: float
    name = "ceiling"

    def __call__(self, step: Step) -> float:
        return min(step.reward, self.top)


class Plugged:
    """A user's term. One is made for each episode, so whatever it remembers follows from that episode alone."""

    def __init__(self, part: Part) -> None:
        self._part, self._term, self.name = part, part.make(), part.name

    def __call__(self, step: Step) -> float:
        shown = replace(step, before=MappingProxyType(step.before), after=MappingProxyType(step.after))
        reward = plain(self._part.call(self._term, shown))
        if not isinstance(reward, int | float) or not abs(reward) < 1e38:
            raise self._part.problem(f"gave {reward!r:.80}, and must give a finite number")
        return reward


def training_reward(terms: Sequence[Term], step: Step, paid: dict[str, float] | None = None) -> float:
    """Adds the size of each term's part to `paid`."""
    so_far = 0.0
    for term in terms:
        step.reward = term(step)
        if paid is not None:
            paid[term.name] = paid.get(term.name, 0.0) + abs(step.reward - so_far)
        so_far = step.reward
    return step.reward
