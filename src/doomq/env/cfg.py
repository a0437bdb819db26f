"""A cfg's text, read by ViZDoom's own parser. A scenario is data, so what could run or reach anything is refused."""

import os
import re
import tempfile
import threading
from typing import Any

import vizdoom

from doomq.errors import InputError

_STDERR_LOCK = threading.Lock()
# Rules of play. Other engine arguments can join a network game, run a script or write a file.
_HARMLESS_ARGUMENT = re.compile(
    r"-(deathmatch|altdeath|fast|nomonsters|respawn|timer|avg|turbo|skill|nomusic|nosfx|nosound|noautoload)"
    r"|\+((sv|compat|cl|r|snd|am|hud|st|bot|m)_\w+|dmflags2?|compatflags2?|compatmode|timelimit|fraglimit|freelook"
    r"|autoaim|skill|deathmatch|teamplay|teamdamage|team|infighting|turbo|alwaysapplydmflags|neverswitchonpickup"
    r"|movebob|stillbob|lookspring|lookstrafe|playerclass|gender|color|name|colorset|fov|gamma|crosshair\w*"
    r"|screenblocks|showmessages|viz_respawn_delay|viz_nocheat|viz_afk_timeout)"
    r"|-?[\d.]+|\"?\w[\w.]*\"?",
    re.IGNORECASE,
)
REWARDS = (
    "living_reward", "death_reward", "map_exit_reward", "kill_reward", "frag_reward", "secret_reward", "item_reward",
    "health_reward", "armor_reward", "hit_reward", "hit_taken_reward", "damage_made_reward", "damage_taken_reward",
)  # fmt: skip
_RULES = ("doom_skill", "episode_start_time", "episode_timeout", "game_args", *REWARDS)


def parse(text: str) -> vizdoom.DoomGame:
    game = _read(text)
    stock = vizdoom.DoomGame()
    if game.get_vizdoom_path() != stock.get_vizdoom_path():
        raise InputError("vizdoom_path names another engine program, and a scenario may not")
    if game.get_doom_config_path() != stock.get_doom_config_path():
        raise InputError("doom_config_path names an engine configuration, and a scenario may not")
    for argument in game.get_game_args().split():
        if not _HARMLESS_ARGUMENT.fullmatch(argument):
            raise InputError(
                f"game_args has {argument!r}; only rules of play are allowed there, "
                "nothing that could host or join a network game, run a script or touch a file"
            )
    for name in REWARDS:
        if not abs(getattr(game, f"get_{name}")()) < 1e30:
            raise InputError(f"{name} must be a finite number")
    return game


def rules_of(game: vizdoom.DoomGame) -> dict[str, Any]:
    return {name: getattr(game, f"get_{name}")() for name in _RULES}


def assignments(text: str) -> dict[str, str]:
    """Each key's last value as written, in lower case. ViZDoom lets a key leave out its underscores, so these do."""
    return {
        key.replace("_", ""): value for key, value in re.findall(r"^[ \t]*(\w+)[ \t]*=[ \t]*(\S*)", text.lower(), re.M)
    }


def arguments(game_args: str) -> dict[str, str]:
    """The engine's arguments by name, without their + or -. One that has no value has an empty one."""
    return dict(re.findall(r"(?<!\S)[-+]([a-z]\w*)(?:\s+(?![-+][a-z])(\S+))?", game_args.lower().replace('"', "")))


def _read(text: str) -> vizdoom.DoomGame:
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
    lines = text.split("\n")
    numbers = [int(number) for number in re.findall(r"(?:#|in lines )(\d{1,7})", why) if 0 < int(number) <= len(lines)]
    if not numbers:
        raise InputError(f"ViZDoom cannot read it: {why[:200]}")
    raise InputError(f"line {numbers[-1]}: ViZDoom cannot read {lines[numbers[-1] - 1].strip()[:200]!r}: {why[:200]}")
