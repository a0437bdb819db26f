"""The training reward: a list of terms, each of which takes a step and gives its reward after that term."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType

from doomq.arguments import plain
from doomq.parts.part import Part

Readings = Mapping[str, float]


@dataclass(slots=True)
class Step:
    reward: float  # the scenario's own for the first term, and then what the term before gave
    before: Readings
    after: Readings
    died: bool
    # The scenario's scale: the largest reward that one step has paid this environment or, if that is more, the living
    # reward over the discount's horizon.
    stake: float = 0.0


Term = Callable[[Step], float]


@dataclass(frozen=True)
class Outcome:
    scenario_reward: float
    death_reward: float

    def __call__(self, step: Step) -> float:
        return self.scenario_reward * step.reward + self.death_reward * step.died


@dataclass(frozen=True)
class Change:
    """Pays for each point by which a game variable rises or falls."""

    variable: str
    rise: float
    fall: float

    def __call__(self, step: Step) -> float:
        return step.reward + self.worth(step)

    def worth(self, step: Step) -> float:
        change = step.after[self.variable] - step.before[self.variable]
        return abs(change) * (self.rise if change > 0 else self.fall)


@dataclass(frozen=True)
class Hints:
    """Changes that are paid in stakes, and at most one stake a step, so that they suit any reward's scale."""

    changes: Sequence[Change]
    weight: float

    def __call__(self, step: Step) -> float:
        stakes = sum(change.worth(step) for change in self.changes)
        return step.reward + self.weight * step.stake * min(max(stakes, -1), 1)


@dataclass(frozen=True)
class Ceiling:
    top: float

    def __call__(self, step: Step) -> float:
        return min(step.reward, self.top)


class Plugged:
    """A user's term. One is made for each episode, so whatever it remembers follows from that episode alone."""

    def __init__(self, part: Part) -> None:
        self._part, self._term = part, part.make()

    def __call__(self, step: Step) -> float:
        shown = replace(step, before=MappingProxyType(step.before), after=MappingProxyType(step.after))
        reward = plain(self._part.call(self._term, shown))
        if not isinstance(reward, int | float) or not abs(reward) < 1e38:
            raise self._part.problem(f"gave {reward!r:.80}, and must give a finite number")
        return reward


def training_reward(terms: Sequence[Term], step: Step) -> float:
    for term in terms:
        step.reward = term(step)
    return step.reward
