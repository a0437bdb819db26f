"""The lines of a cfg that will have no effect."""

from collections.abc import Iterator

from doomq.env.actions import spare_buttons
from doomq.env.cfg import arguments, assignments
from doomq.env.config import EnvConfig
from doomq.env.levels import MATCH_RULES
from doomq.env.wad import LISTED_LINES, LISTED_SECTORS

_BUFFERS = {
    "audio_buffer_enabled": "sound",
    "depth_buffer_enabled": "the depth buffer",
    "labels_buffer_enabled": "labels",
    "automap_buffer_enabled": "the automap",
    "notifications_buffer_enabled": "notifications",
    "objects_info_enabled": "the list of objects",
    "sectors_info_enabled": "the list of sectors",
}


def unused_lines(config: EnvConfig) -> Iterator[str]:
    scenario, view = config.scenario, config.view
    written = assignments(scenario.text)

    def differs(key: str, used: object) -> bool:
        value = written.get(key.replace("_", ""))
        return value is not None and {"1": "true", "0": "false"}.get(value, value) != str(used).lower()

    if withheld := [
        what for key, what in _BUFFERS.items() if differs(key, False) and key.partition("_")[0] not in view.buffers
    ]:
        yield f"{scenario.name} turns on {', '.join(withheld)}, which the agent will not get; see the setting buffers"
    if idle := [name for at, name in enumerate(view.buttons) if not any(choice[at] for choice in view.spec.choices)]:
        if spare := [name for name in idle if name in spare_buttons(view.buttons)]:
            yield f"the agent leaves {', '.join(spare)} alone, since its other buttons do the same"
        if rest := [name for name in idle if name not in spare]:
            yield f"the agent leaves {', '.join(rest)} alone; see the setting left_alone"
    used = {
        "screen_resolution": f"res_{view.resolution}",
        "screen_format": "gray8" if view.grey else "rgb24",
        **{f"render_{name}": on for name, on in view.render_flags.items()},
        **dict.fromkeys(["window_visible", "sound_enabled", "console_enabled"], False),
        "mode": "player",
        "seed": None,
        "ticrate": 35,
    }
    if "automap" in view.buffers:
        used |= {"automap_mode": "normal", "automap_rotate": True}
    if "audio" in view.buffers:
        used |= {"audio_sampling_rate": "sr_11025", "audio_buffer_size": view.frame_skip}
    if not scenario.bundled and (keys := [key for key, value in used.items() if differs(key, value)]):
        yield f"{scenario.name}.cfg: {', '.join(keys)} will not be used; the recipe and doomq set these"
    ours = arguments(MATCH_RULES) if any(stage.bots for stage in config.stages) else {}
    if keys := [key for key, value in scenario.arguments.items() if ours.get(key) not in (None, "", value)]:
        yield f"{scenario.name}.cfg: {', '.join(keys)} will not be used; a match with bots has rules of its own"
    for name in dict.fromkeys(name for stage in config.stages for name in stage.maps):
        if not scenario.home(name).fits_the_lists(name):
            yield (
                f"{name} has over {LISTED_SECTORS:,} sectors or {LISTED_LINES:,} lines, which the engine cannot list, "
                "so training knows nothing of its walls, keys and switches"
            )
