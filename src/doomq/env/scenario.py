"""A scenario file, read by ViZDoom's own parser and checked before any engine starts."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import vizdoom

from doomq.bundled import KINDS, bundled_scenarios, engine_folder
from doomq.env import cfg
from doomq.env.actions import can_walk, is_combat
from doomq.env.wad import DEATHMATCH_START, PLAYER_START, Wad, open_wad
from doomq.errors import InputError, unknown
from doomq.files import canonical, read_text, user_path

# ViZDoom's own arenas. Its examples pass -deathmatch by hand, so their cfgs do not say what they are.
_ARENAS = ("cig.wad", "cig_with_unknown.wad", "multi_deathmatch.wad", "multi_duel.wad")
_MINIMAL_CFG = """    doom_scenario_path = {}
    episode_timeout = 2100
    available_buttons = {{ MOVE_FORWARD TURN_LEFT TURN_RIGHT ATTACK }}
    kill_reward = 1"""


class Starts(NamedTuple):
    single: int
    deathmatch: int


@dataclass(frozen=True)
class Scenario:
    name: str
    bundled: bool
    text: str
    wad: Path | None
    game_wad: Path
    buttons: tuple[str, ...]
    variables: tuple[str, ...]
    time_limit: int  # 0 if it has none
    map: str
    stock_weapons: bool
    rules: dict[str, Any]  # whatever else in the cfg decides an episode, by its key

    @property
    def is_level(self) -> bool:
        """Whether it is played as Doom is: through doors, to an exit."""
        has_exit = self.rules["map_exit_reward"] > 0 or not self.has_own(self.map)
        return has_exit and can_walk(self.buttons) and "USE" in self.buttons

    @property
    def is_whole_game(self) -> bool:
        """Whether its cfg asks for a game's own levels, as freedoom2's does."""
        return not self.wad and self.is_level and "doomgamepath" in cfg.assignments(self.text)

    @property
    def arguments(self) -> dict[str, str]:
        return cfg.arguments(self.rules["game_args"])

    def turns_on(self, argument: str) -> bool:
        return self.arguments.get(argument, "0") not in ("0", "false")

    def sections(self, match: bool = False) -> list[str]:
        """Those of a recipe that apply to it, from the general to the particular. A match has bots."""
        armed, walks = "ATTACK" in self.buttons, can_walk(self.buttons)
        paid_to_live = self.rules["living_reward"] > 0
        paid_to_leave = self.rules["living_reward"] < 0 or self.rules["map_exit_reward"] > 0
        kinds = {
            "gallery": armed and not walks,
            "unarmed": not armed,
            "dodging": not armed and not walks and paid_to_live,
            "maze": not armed and walks and paid_to_leave and not paid_to_live,
            "combat": is_combat(self.buttons),
            "match": is_combat(self.buttons) and match,
            "level": self.is_level and not match,
        }
        return [kind for kind in KINDS if kinds[kind]] + [self.name] * self.bundled

    def has_own(self, map_name: str) -> bool:
        """Or else it is a level of the game's."""
        return self.home(map_name).path == self.wad

    def starts(self, map_name: str) -> Starts:
        return Starts(*(self.home(map_name).count_things(map_name, kind) for kind in (PLAYER_START, DEATHMATCH_START)))

    def is_deathmatch(self, map_name: str) -> bool:
        """Whether the map is meant to be played against others. Many a level has deathmatch starts as well."""
        if self.turns_on("deathmatch") or self.turns_on("altdeath"):
            return True
        arenas = (open_wad(engine_folder() / "scenarios" / name).digest for name in _ARENAS)
        return not (self.starts(map_name).single and self.starts(self.map).single) or (
            self.has_own(map_name) and self.home(map_name).digest in arenas
        )

    def home(self, map_name: str) -> Wad:
        return _home_of(map_name, [open_wad(path) for path in (self.wad, self.game_wad) if path], "maps:")

    def hashes(self) -> dict[str, str]:
        wads = {"wad": self.wad, "game_wad": self.game_wad}
        return {role: open_wad(path).digest for role, path in wads.items() if path}

    def new_game(self) -> vizdoom.DoomGame:
        """An unstarted, headless game under this scenario's rules."""
        game = vizdoom.DoomGame()
        game.set_config(self.text)
        game.set_doom_game_path(str(self.game_wad))
        if self.wad:
            game.set_doom_scenario_path(str(self.wad))
        game.set_mode(vizdoom.Mode.PLAYER)
        game.set_window_visible(False)
        game.set_sound_enabled(False)
        game.set_console_enabled(False)
        game.set_audio_buffer_enabled(False)
        game.set_automap_buffer_enabled(False)
        game.set_depth_buffer_enabled(False)
        game.set_labels_buffer_enabled(False)
        game.set_notifications_buffer_enabled(False)
        game.set_objects_info_enabled(False)
        game.set_sectors_info_enabled(False)
        return game

    def copy_to(self, folder: Path) -> Path:
        """Write a copy that needs nothing outside `folder`, and return its cfg."""
        folder.mkdir(parents=True, exist_ok=True)
        text = self.text + "\n"
        for key, wad, name in [("doom_scenario_path", self.wad, "scenario"), ("doom_game_path", self.game_wad, "game")]:
            if wad and wad.parent == engine_folder():
                text += f"{key} = {wad.name}\n"
            elif wad:
                shutil.copyfile(wad, folder / f"{name}{wad.suffix}")
                text += f"{key} = {name}{wad.suffix}\n"
        file = folder / f"{self.name}.cfg"
        file.write_text(text, encoding="utf-8")
        return file


def load_scenario(source: str | Path) -> Scenario:
    name = canonical(str(source))
    path = bundled_scenarios().get(name) or user_path(source)
    if not path.is_file() and not name.endswith(".cfg"):
        raise unknown("scenario", str(source), bundled_scenarios())
    if path.suffix.lower() in (".wad", ".pk3", ".zip"):
        raise InputError(
            f"{path} holds maps, and a scenario is a cfg file that names it. Save this beside it as {path.stem}.cfg, "
            f"with buttons and rewards to suit, and use that:\n{_MINIMAL_CFG.format(path.name)}"
        )
    text = read_text(path)
    try:
        return _scenario(path, text)
    except InputError as error:
        raise InputError(f"{path}{', ' if str(error).startswith('line ') else ': '}{error}") from None
    except OSError as error:
        raise InputError(f"{path}: cannot read its wad: {error.strerror}") from None


def needs_of(name: str) -> str | None:
    """Why a bundled scenario cannot be played as it stands, if it cannot."""
    try:
        path = bundled_scenarios()[name]
        _scenario(path, read_text(path))
    except InputError as error:
        return str(error)
    return None


def _scenario(path: Path, text: str) -> Scenario:
    game = cfg.parse(text)
    buttons = tuple(button.name for button in game.get_available_buttons())
    variables = tuple(variable.name for variable in game.get_available_game_variables())
    if not buttons:
        raise InputError("the scenario has no buttons; list them in available_buttons")
    own = [open_wad(_find_wad(path, written)) for written in [game.get_doom_scenario_path()] if written]
    base = open_wad(
        _find_wad(path, game.get_doom_game_path()) if game.get_doom_game_path() else engine_folder() / "freedoom2.wad"
    )
    map_name, wads = game.get_doom_map().upper(), [*own, base]
    if "doommap" not in cfg.assignments(text) and not any(map_name in wad.maps for wad in wads):
        map_name = next((name for wad in wads for name in wad.maps), map_name)
    _home_of(map_name, wads, "doom_map")
    return Scenario(
        name=path.stem,
        bundled=path.resolve().parent == (engine_folder() / "scenarios").resolve(),
        text=text,
        wad=own[0].path if own else None,
        game_wad=base.path,
        buttons=buttons,
        variables=variables,
        time_limit=game.get_episode_timeout(),
        map=map_name,
        stock_weapons=not any(wad.defines_actors for wad in own),
        rules={"doom_map": map_name, "available_buttons": list(buttons), "available_game_variables": list(variables)}
        | cfg.rules_of(game),
    )


def _home_of(map_name: str, wads: list[Wad], key: str) -> Wad:
    home = next((wad for wad in wads if map_name in wad.maps), None)
    if not home or not re.fullmatch(r"[\w.-]+", map_name):
        raise InputError(f"{key} {map_name.lower()[:80]!r} is in neither the scenario's wad nor the game's")
    return home


def _find_wad(file: Path, written: str) -> Path:
    """The wad as a cfg from any system names it: beside the cfg, or one of the engine's own, in any letter case."""
    relative = PureWindowsPath(written.strip("\"'")).as_posix()
    for name in (relative, f"{relative}.wad"):
        for path in (file.parent.resolve() / name, engine_folder() / name, engine_folder() / Path(name).name):
            if path.is_file():
                return path
            for sibling in sorted(path.parent.glob("*")):
                if sibling.name.lower() == path.name.lower() and sibling.is_file():
                    return sibling
    bought = "; it comes with a bought copy of Doom: put it beside a copy of this cfg"
    is_bought = Path(relative).name.lower() in ("doom.wad", "doom2.wad")
    raise InputError(f"cannot find the wad {written}{bought * is_bought}")
