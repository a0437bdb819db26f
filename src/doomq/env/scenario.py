"""A scenario file, read by ViZDoom's own parser and checked before any engine starts."""

import hashlib
import os
import re
import shutil
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import vizdoom

from doomq.bundled import bundled_scenarios, engine_folder
from doomq.env.wad import check_wads
from doomq.errors import InputError, unknown
from doomq.files import canonical, read_text

_STDERR_LOCK = threading.Lock()
# Rules of play. Other engine arguments can join a network game, run a script or write a file.
_HARMLESS_ARGUMENT = re.compile(
    r"-(deathmatch|altdeath|fast|nomonsters|respawn|timer|turbo|nomusic|nosfx|nosound)"
    r"|\+((sv|compat|cl|r|snd)_\w+|dmflags2?|compatflags2?|compatmode|timelimit|fraglimit|freelook|autoaim"
    r"|name|colorset|fov|gamma|viz_respawn_delay|viz_nocheat)"
    r"|-?[\d.]+|\w[\w.]*",
    re.IGNORECASE,
)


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

    @property
    def bundled_name(self) -> str | None:
        return self.name if self.bundled else None

    def hashes(self) -> dict[str, str]:
        hashes = {}
        for role, path in {"wad": self.wad, "game_wad": self.game_wad}.items():
            if path:
                with path.open("rb") as file:
                    hashes[role] = hashlib.file_digest(file, "sha256").hexdigest()
        return hashes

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
        cfg = folder / f"{self.name}.cfg"
        cfg.write_text(text, encoding="utf-8")
        return cfg


def load_scenario(source: str | Path) -> Scenario:
    name = canonical(str(source))
    path = bundled_scenarios().get(name) or Path(source).expanduser()
    if not path.is_file() and not name.endswith(".cfg"):
        raise unknown("scenario", str(source), bundled_scenarios())
    text = read_text(path)
    game = _parse(path, text)
    _refuse_programs(path, game)

    def wad(given: str) -> Path | None:
        return _find_wad(path, given) if given else None

    scenario = Scenario(
        name=path.stem,
        bundled=path.resolve().parent == (engine_folder() / "scenarios").resolve(),
        text=text,
        wad=wad(game.get_doom_scenario_path()),
        game_wad=wad(game.get_doom_game_path()) or engine_folder() / "freedoom2.wad",
        buttons=tuple(button.name for button in game.get_available_buttons()),
        variables=tuple(variable.name for variable in game.get_available_game_variables()),
        time_limit=game.get_episode_timeout(),
    )
    if not scenario.buttons:
        raise InputError(f"{path}: the scenario has no buttons; list them in available_buttons")
    check_wads(path, [wad for wad in (scenario.wad, scenario.game_wad) if wad], game.get_doom_map())
    return scenario


def _parse(path: Path, text: str) -> vizdoom.DoomGame:
    """ViZDoom names the lines that it skips only on the process's stderr, so listen there."""
    game = vizdoom.DoomGame()
    with _STDERR_LOCK, tempfile.TemporaryFile("w+", errors="replace") as complaints:
        stderr = os.dup(2)
        try:
            os.dup2(complaints.fileno(), 2)
            if game.set_config(text):
                return game
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
        complaints.seek(0)
        why = complaints.readline().partition('". ')[2]
    why = re.sub(r"\.? Lines? (#\d+ )?ignored\.?", r" \1", why).strip()
    found = re.search(r"(?:#|lines )(\d+)", why)
    if not found:
        raise InputError(f"{path}: ViZDoom cannot read it: {why}")
    line = text.split("\n")[int(found[1]) - 1].strip()
    raise InputError(f"{path}, line {found[1]}: ViZDoom cannot read {line!r}: {why}")


def _refuse_programs(path: Path, game: vizdoom.DoomGame) -> None:
    stock = vizdoom.DoomGame()
    if game.get_vizdoom_path() != stock.get_vizdoom_path():
        raise InputError(f"{path}: vizdoom_path names another engine program, and a scenario may not")
    if game.get_doom_config_path() != stock.get_doom_config_path():
        raise InputError(f"{path}: doom_config_path names an engine configuration, and a scenario may not")
    for argument in game.get_game_args().split():
        if not _HARMLESS_ARGUMENT.fullmatch(argument):
            raise InputError(
                f"{path}: game_args has {argument!r}; only rules of play are allowed there, "
                "nothing that could host or join a network game, run a script or touch a file"
            )


def _find_wad(cfg: Path, written: str) -> Path:
    """The wad as a cfg from any system names it: beside the cfg, or one of the engine's own, in any letter case."""
    relative = PureWindowsPath(written.strip("\"'")).as_posix()
    for path in (cfg.parent.resolve() / relative, engine_folder() / relative):
        if path.is_file():
            return path
        for sibling in sorted(path.parent.glob("*")):
            if sibling.name.lower() == path.name.lower() and sibling.is_file():
                return sibling
    raise InputError(f"{cfg}: cannot find the wad {written}")
