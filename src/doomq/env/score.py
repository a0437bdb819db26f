"""An episode's measures, which no training reward touches."""

import math
from dataclasses import dataclass
from statistics import fmean

from doomq.env.rewards import Readings
from doomq.experience import Episode

_FOR_SHOTS = ("SELECTED_WEAPON", "SELECTED_WEAPON_AMMO", "ATTACK_READY")
_AMMUNITION_A_SHOT = {3: 2, 7: 40}  # at most, by the weapon's slot
# Tics after the trigger at which each stock gun fires, goes round again if the trigger is held, and is ready if not.
_CYCLES = {2: ({4}, 14, 19), 3: ({3}, 37, 44), 4: ({0, 4}, 8, 8), 5: ({8}, 20, 20), 6: ({0}, 3, 23), 7: ({30}, 40, 60)}
_RAISED_AT = 15  # the episode's tic at which the first weapon is ready


class Shots:
    """The engine counts none. They show as spent ammunition or, where that is refilled, in the gun's rhythm."""

    def __init__(self, tic: int) -> None:
        self._counted = self._unseen = 0
        self._armed = self._spends = False
        self._raising = _RAISED_AT - 1 - tic
        self._phase: int | None = None

    @property
    def count(self) -> int:
        return self._counted + (0 if self._spends else self._unseen)

    def add(self, firing: bool, tics: int, before: Readings, after: Readings) -> None:
        slot, stock = int(after["SELECTED_WEAPON"]), before["SELECTED_WEAPON_AMMO"]
        by_rhythm = self._pull(slot, firing, tics)
        if after["ATTACK_READY"]:
            self._phase, self._raising = None, 0
        self._armed |= firing
        if not self._armed or slot != before["SELECTED_WEAPON"] or stock <= 0:
            return
        spent = stock - after["SELECTED_WEAPON_AMMO"]
        if spent > 0:
            self._counted += math.ceil(spent / _AMMUNITION_A_SHOT.get(slot, 1))
            self._spends = True
        elif spent < 0:  # a refill or a pickup hides it
            self._counted += by_rhythm
        else:
            self._unseen += by_rhythm

    def _pull(self, slot: int, firing: bool, tics: int) -> int:
        waiting, self._raising = max(0, self._raising), self._raising - tics
        if slot not in _CYCLES:
            return 0
        (fires, again, ready), shots = _CYCLES[slot], 0
        for _ in range(tics - waiting):
            phase = ready if self._phase is None else self._phase + 1
            if firing and (phase == again or phase >= ready):
                phase = 0
            self._phase = phase if phase < ready else None
            shots += phase in fires
        return shots


VARIABLES = ("HEALTH", "KILLCOUNT", "HITCOUNT", "FRAGCOUNT", "DEATHCOUNT", *_FOR_SHOTS)
MEASURES = (
    "return", "kills", "tics", "mean_health", "shots", "hits", "frags", "deaths", "died", "exit", "bot_frags", "won",
)  # fmt: skip


@dataclass
class Score:
    """An episode's running totals."""

    shots: Shots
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
