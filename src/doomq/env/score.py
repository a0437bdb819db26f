"""An episode's measures, which no training reward touches."""

from dataclasses import dataclass

from doomq.env import shots
from doomq.env.rewards import Readings
from doomq.experience import Episode

VARIABLES = ("HEALTH", "KILLCOUNT", *shots.VARIABLES)


@dataclass
class Score:
    """An episode's running totals."""

    shots: shots.Shots
    reward: float = 0.0
    tics: int = 0
    health_tics: float = 0.0
    kills: float = 0.0
    died: bool = False

    def add(self, reward: float, tics: int, before: Readings, after: Readings, firing: bool, died: bool) -> None:
        self.reward += reward
        self.tics += tics
        self.health_tics += tics * max(0.0, after["HEALTH"])
        self.kills = after["KILLCOUNT"]
        self.shots.add(firing, tics, before, after)
        self.died = died

    def episode(self, seed: int, time_limit: int) -> Episode:
        return {
            "seed": seed,
            "return": self.reward,
            "kills": int(self.kills),
            "tics": self.tics,
            # The time that a death cuts off counts as health 0.
            "mean_health": self.health_tics / max(1, time_limit if self.died else self.tics),
            "shots": self.shots.count,
        }
