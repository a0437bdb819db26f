"""The training reward: a list of terms, each of which takes a step and gives its reward after that term."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

from doomq.arguments import plain
from doomq.plugins.part import Part

Readings = Mapping[str, float]
_TELEFRAG = 1_000_000  # the damage by which the engine kills outright


@dataclass(slots=True)
class Step:
    reward: float  # the scenario's own for the first term, and then what the term before gave
    before: Readings
    after: Readings
    died: bool
    # The largest reward that one step has paid this environment or, if that is more, the living reward over the
    # discount's horizon.
    scale: float = 0.0
    hopeless: bool = False  # a term may say so, and training then cuts the episode short

    def change(self, name: str) -> float:
        """Without the huge damage by which the engine kills outright."""
        change = self.after[name] - self.before[name]
        if name == "DAMAGE_TAKEN" and self.died:
            return min(change, self.before["HEALTH"])
        return change % _TELEFRAG if name == "DAMAGECOUNT" and change >= _TELEFRAG else change


class Term:
    name: str
    needs: Collection[str] = ()  # of the engine, as a teacher's

    def begin(self, env: Any) -> "Term | None":
        """What pays in the episode that begins. A term that remembers things gives a new object."""
        return self

    def __call__(self, step: Step) -> float:
        raise NotImplementedError


@dataclass(frozen=True)
class Scenario(Term):
    weight: float
    name = "scenario"

    def __call__(self, step: Step) -> float:
        return self.weight * step.reward


@dataclass(frozen=True)
class Death(Term):
    reward: float
    name = "death"

    def __call__(self, step: Step) -> float:
        return step.reward + self.reward * step.died


@dataclass(frozen=True)
class Change(Term):
    """Pays for each point by which a game variable rises or falls."""

    name: str  # the variable's
    rise: float
    fall: float

    def __call__(self, step: Step) -> float:
        change = step.change(self.name)
        return step.reward + abs(change) * (self.rise if change > 0 else self.fall)


@dataclass(frozen=True)
class Ceiling(Term):
    top: float
    name = "ceiling"

    def __call__(self, step: Step) -> float:
        return min(step.reward, self.top)


@dataclass(frozen=True)
class Plugged(Term):
    """A user's term. One is made for each episode, so whatever it remembers follows from that episode alone."""

    name: str
    part: Part
    made: Any = None

    def begin(self, env: Any) -> "Plugged":
        return replace(self, made=self.part.make())

    def __call__(self, step: Step) -> float:
        shown = replace(step, before=MappingProxyType(step.before), after=MappingProxyType(step.after))
        reward = plain(self.part.call(self.made, shown))
        if not isinstance(reward, int | float) or not abs(reward) < 1e38:
            raise self.part.problem(f"gave {reward!r:.80}, and must give a finite number")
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
