"""The engine's names for buttons, game variables and resolutions."""

from collections.abc import Iterable, Sequence

import vizdoom

from doomq.errors import unknown

KNOWN = {
    "button": list(vizdoom.Button.__members__),
    "game variable": list(vizdoom.GameVariable.__members__),
    "resolution": [name.removeprefix("RES_").lower() for name in vizdoom.ScreenResolution.__members__],
}
POSITIONAL = ("POSITION_", "CAMERA_", "VELOCITY_", "ANGLE", "PITCH", "ROLL", "VIEW_HEIGHT")


def checked(kind: str, names: Iterable[str], also: Sequence[str] = ()) -> tuple[str, ...]:
    """The names without repeats, if the engine knows them all."""
    names = tuple(dict.fromkeys(names))
    for name in names:
        if name not in (known := [*KNOWN[kind], *also]):
            raise unknown(kind, name, known)
    return names
