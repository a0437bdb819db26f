"""All that decides an environment's episodes, apart from their seeds and actions."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import vizdoom

from doomq.env import derived
from doomq.env.actions import can_walk
from doomq.env.hints import Hints
from doomq.env.levels import Level, Stage, level_of
from doomq.env.observations import View
from doomq.env.rewards import Term
from doomq.env.scenario import Scenario
from doomq.interfaces import Teacher
from doomq.spec import ENEMY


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
    measure: str  # one of an episode's, or a game variable at its end
    terms: Sequence[Term] = ()
    shaped: tuple[str, ...] = ()  # the game variables that the terms weigh
    fixed_point: Sequence[str] = ()
    teacher: Teacher | None = None

    @property
    def searchable_maps(self) -> list[str]:
        """Those where the player walks alone, unless it is paid for staying alive."""
        walks = can_walk(self.view.buttons) and (self.scenario.is_level or self.scenario.rules["living_reward"] <= 0)
        return list(dict.fromkeys(name for stage in self.stages if walks and not stage.bots for name in stage.maps))

    @property
    def hints(self) -> Hints | None:
        return next((term for term in self.terms if isinstance(term, Hints)), None)

    @property
    def spots(self) -> bool:
        """Whether anything needs to know where enemies are on the screen."""
        return not {*ENEMY, derived.AIM}.isdisjoint((*self.shaped, *self.view.labels))

    @property
    def skill(self) -> int:
        """Outside any curriculum."""
        return self.stages[-1].skill or self.scenario.rules["doom_skill"]

    def needs(self, shaped: bool, taught: bool) -> frozenset[str]:
        """What the engine has to give in such an episode, beyond what the agent sees."""
        askers: list[Term | Teacher] = [
            *(self.terms if shaped else ()),
            *([self.teacher] if taught and self.teacher else ()),
        ]
        return frozenset([*["labels"] * (shaped and self.spots), *(need for own in askers for need in own.needs)])

    def new_game(self, seed: int, level: Level | None = None, needs: Collection[str] = ()) -> vizdoom.DoomGame:
        game = self.scenario.new_game()
        level = level or level_of(self.stages, seed)
        level.configure(game, seed)
        if not (level.bots or self.scenario.starts(level.map).single):
            game.add_game_args("-deathmatch")  # or the engine would not use the only start that there is
        self.view.configure(game)
        if "labels" in needs:
            game.set_labels_buffer_enabled(True)
        game.set_objects_info_enabled("objects" in needs)
        game.set_sectors_info_enabled("sectors" in needs and self.scenario.home(level.map).fits_the_lists(level.map))
        # We count the tics: the engine's own timeout withholds the last frame.
        game.set_episode_timeout(0)
        return game
