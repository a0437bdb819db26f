"""The training reward, and the score that it never touches."""

from collections.abc import Mapping
from dataclasses import dataclass

from doomq.experience import Episode
from doomq.recipe.settings import Recipe

Readings = Mapping[str, float]


def variables_read(recipe: Recipe) -> list[str]:
    return sorted({"HEALTH", "KILLCOUNT", "AMMO2", *recipe.shaped_variables})


def stake_of(recipe: Recipe, reward: float, living_reward: float, time_limit: int) -> float:
    """What a step shows of the scenario's scale: its own reward, or the living reward over the discount's horizon."""
    horizon = time_limit if recipe.discount == 1 else min(time_limit, recipe.frame_skip / (1 - recipe.discount))
    return abs(recipe.scenario_reward) * max(abs(reward), abs(living_reward) * horizon)


def training_reward(
    recipe: Recipe, reward: float, before: Readings, after: Readings, died: bool, stake: float = 0.0
) -> float:
    """`stake` is the unit of the hints."""
    shaped = recipe.scenario_reward * reward + recipe.death_reward * died
    hint = 0.0
    for name, (gained, lost) in recipe.hints.items():
        change = after[name] - before[name]
        hint += abs(change) * (gained if change > 0 else lost)
    shaped += stake * min(max(hint, -1), 1)
    for name, weight in recipe.shaping.items():
        shaped += weight * (after[name] - before[name])
    for name, weight in recipe.shaping_rise.items():
        shaped += weight * max(0.0, after[name] - before[name])
    for name, weight in recipe.shaping_fall.items():
        shaped += weight * max(0.0, before[name] - after[name])
    return shaped if recipe.reward_ceiling == "none" else min(shaped, recipe.reward_ceiling)


@dataclass
class Score:
    """An episode's running totals."""

    reward: float = 0.0
    tics: int = 0
    health_tics: float = 0.0
    kills: float = 0.0
    shots: float = 0.0
    died: bool = False

    def add(self, reward: float, tics: int, before: Readings, after: Readings, died: bool) -> None:
        self.reward += reward
        self.tics += tics
        self.health_tics += tics * max(0.0, after["HEALTH"])
        self.kills = after["KILLCOUNT"]
        self.shots += max(0.0, before["AMMO2"] - after["AMMO2"])
        self.died = died

    def episode(self, seed: int, time_limit: int) -> Episode:
        return {
            "seed": seed,
            "return": self.reward,
            "kills": int(self.kills),
            "tics": self.tics,
            # The time that a death cuts off counts as health 0.
            "mean_health": self.health_tics / max(1, time_limit if self.died else self.tics),
            "shots": int(self.shots),
        }
