"""What an episode is played on: its map, skill and bots. Its seed decides, so it can always be played again."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import vizdoom

from doomq import seeds
from doomq.bundled import engine_folder

# The rules of ViZDoom's competitions, with respawning at once. Without -host, no port opens.
MATCH_RULES = (
    "-deathmatch +sv_forcerespawn 1 +sv_noautoaim 1 +sv_respawnprotect 1 +sv_spawnfarthest 1 +sv_nocrouch 1 "
    "+viz_respawn_delay 0 +viz_bots_path bots.cfg"
)


class Level(NamedTuple):
    map: str
    skill: int  # 0 leaves the scenario's
    bots: int

    def configure(self, game: vizdoom.DoomGame, seed: int) -> None:
        """For an engine in a worker's scratch folder."""
        game.set_doom_map(self.map)
        if self.skill:
            game.set_doom_skill(self.skill)
        if self.bots:
            with contextlib.suppress(FileExistsError):  # the engine would split a full path at its spaces
                Path("bots.cfg").symlink_to(engine_folder() / "bots.cfg")
            game.add_game_args(MATCH_RULES)
            game.set_seed(seed)

    def begin(self, game: vizdoom.DoomGame, seed: int) -> None:
        """A match with bots repeats only on an engine that has just started, and so is that engine's first episode."""
        for _ in range(self.bots):
            game.send_game_command("addbot")
        if not self.bots:
            game.set_seed(seed)
            game.new_episode()

    def bots_frags(self, game: vizdoom.DoomGame) -> list[float]:
        names = (f"PLAYER{bot + 2}_FRAGCOUNT" for bot in range(self.bots))
        return [game.get_game_variable(getattr(vizdoom.GameVariable, name)) for name in names]


class Stage(NamedTuple):
    maps: tuple[str, ...]
    skill: int
    bots: int


def level_of(stages: Sequence[Stage], seed: int) -> Level:
    """The last stage is the real thing. A training episode's seed carries its stage of the curriculum."""
    turn, stage = divmod(seed, len(stages)) if seed in seeds.TRAINING else (seed, -1)
    maps, skill, bots = stages[stage]
    return Level(maps[turn % len(maps)], skill, bots)
