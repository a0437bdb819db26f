"""An episode's measures, which no training reward touches."""

from dataclasses import dataclass
from statistics import fmean

from doomq.env import shots
from doomq.env.rewards import Readings
from doomq.experience import Episode

VARIABLES = ("HEALTH", "KILLCOUNT", "HITCOUNT", "FRAGCOUNT", "DEATHCOUNT", *shots.VARIABLES)
MEASURES = (
    "return", "kills", "tics", "mean_health", "shots", "hits", "frags", "deaths", "died", "exit", "bot_frags", "won",
)  # fmt: skip


@dataclass
class Score:
    """An episode's running totals."""

    shots: shots.Shots
    first: Readings
    last: Readings
    reward: float = 0.0
    tics: int = 0
    health_tics: float = 0.0
    end: str = ""  # "death" or "exit", unless the time ran out

    def add(self, reward: float, tics: int, readings: Readings, firing: bool) -> None:
        self.reward += reward
        self.tics += tics
        self.health_tics += tics * readings["HEALTH"]
        self.shots.add(firing, tics, self.last, readings)
        self.last = readings

    def episode(self, seed: int, map_name: str, time_limit: int, bots_frags: list[float]) -> Episode:
        hits, frags, deaths = (
            int(self.last[name] - self.first[name]) for name in ("HITCOUNT", "FRAGCOUNT", "DEATHCOUNT")
        )
        return {
            "seed": seed,
            "return": self.reward,
            "kills": int(self.last["KILLCOUNT"]),
            "tics": self.tics,
            # The time that a death cuts off counts as health 0.
            "mean_health": self.health_tics / max(1, time_limit if self.end == "death" else self.tics),
            "shots": self.shots.count,
            "hits": hits,
            "frags": frags,
            "bot_frags": fmean(bots_frags or [0]),
            "won": frags > max(bots_frags, default=frags),
            "deaths": deaths,
            "died": deaths > 0,
            "exit": self.end == "exit",
            "map": map_name,
        }
