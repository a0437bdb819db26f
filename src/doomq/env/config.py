"""All that decides an environment's episodes, apart from their seeds and actions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import vizdoom

from doomq.bundled import measure_of
from doomq.env import derived, walker
from doomq.env.actions import can_walk
from doomq.env.guide import Route
from doomq.env.landmarks import Landmark, landmarks
from doomq.env.levels import Level, Stage, level_of
from doomq.env.observations import View
from doomq.env.rewards import Term
from doomq.env.scenario import Scenario
from doomq.parts.part import Part
from doomq.spec import ERRAND_BEARING, FROM_LABELS


@dataclass(frozen=True)
class EnvConfig:
    scenario: Scenario
    view: View
    frame_skip: int
    time_limit: int
    timeout_is_terminal: bool
    engine_deadline: float
    horizon: float  # the discount's, in tics
    stages: Sequence[Stage]
    terms: Sequence[Term | Part] = ()
    shaped: tuple[str, ...] = ()  # the game variables that the terms weigh
    advice_labels: tuple[str, ...] = ()  # those that nothing needs once the advice has faded
    fixed_point: Sequence[str] = ()
    route_reward: float = 0.0
    routes: Mapping[str, Route] = field(default_factory=dict)  # by map

    @property
    def searchable_maps(self) -> list[str]:
        """Those where the player walks alone, unless it is paid for staying alive."""
        walks = can_walk(self.view.buttons) and (self.scenario.is_level or self.scenario.rules["living_reward"] <= 0)
        return list(dict.fromkeys(name for stage in self.stages if walks and not stage.bots for name in stage.maps))

    @property
    def measure(self) -> str:
        return measure_of(self.scenario.name, self.stages[-1].bots)

    @property
    def guided(self) -> bool:
        """Past landmarks."""
        return any(route.landmarks for route in self.routes.values())

    @property
    def spots(self) -> bool:
        """Whether anything needs to know where enemies are on the screen."""
        return not {*FROM_LABELS, derived.AIM}.isdisjoint((*self.shaped, *self.view.labels))

    @property
    def runs_errands(self) -> bool:
        return ERRAND_BEARING in self.view.labels

    @property
    def skill(self) -> int:
        """Outside any curriculum."""
        return self.stages[-1].skill or self.scenario.rules["doom_skill"]

    def landmarks(self, map_name: str) -> list[Landmark]:
        return landmarks(self.scenario.home(map_name), map_name, self.skill)

    def new_game(self, seed: int, level: Level | None = None) -> vizdoom.DoomGame:
        game = self.scenario.new_game()
        level = level or level_of(self.stages, seed)
        level.configure(game, seed)
        if not (level.bots or self.scenario.starts(level.map).single):
            game.add_game_args("-deathmatch")  # or the engine would not use the only start that there is
        self.view.configure(game)
        if self.spots:
            game.set_labels_buffer_enabled(True)
        if self.runs_errands:
            game.set_objects_info_enabled(True)
        if self.guided and self.scenario.home(level.map).fits_the_lists(level.map):
            walker.prepare(game)
        # We count the tics: the engine's own timeout withholds the last frame.
        game.set_episode_timeout(0)
        return game
