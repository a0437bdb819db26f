"""Keys, switches and trip lines, which open a way elsewhere in a level for good. Read from maps in Doom's format."""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

from doomq.env.config import EnvConfig
from doomq.env.wad import Wad

Box = tuple[float, float, float, float]  # left, bottom, right, top
Line = tuple[float, float, float, float]  # from x, y to x, y

MOST = 62  # they are the bits of a number
# Doom's numbers for the kinds of line that open a door for good, or move a floor.
_LASTING = {
    2, 5, 7, 8, 9, 14, 15, 18, 19, 20, 22, 23, 24, 30, 36, 37, 38, 40, 45, 46, 47, 55, 56, 58, 59, 60, 61, 64, 65, 66,
    67, 68, 69, 70, 71, 82, 83, 84, 86, 91, 92, 93, 94, 95, 96, 98, 99, 100, 101, 102, 103, 106, 109, 112, 115, 119,
    127, 128, 129, 130, 131, 132, 133, 134, 135, 136, 137, 140,
}  # fmt: skip
# Boom's further ones. Its generalised kinds, from 0x3000, are fields of bits: the lowest three say how it is set off.
_BOOMS = {
    142, 143, 144, 146, 147, 148, 149, 151, 155, 158, 159, 160, 161, 166, 176, 177, 178, 179, 180, 186, 191, 211, 212,
    *range(219, 223), *range(227, 239), *range(256, 260),
}  # fmt: skip
_STAIRS, _LOCKED, _DOORS = range(0x3000, 0x3400), range(0x3800, 0x3C00), range(0x3C00, 0x4000)
_CEILINGS, _FLOORS = range(0x4000, 0x6000), range(0x6000, 0x8000)
# For each colour: its kinds of thing, the kinds of line that it unlocks, and its values in a generalised lock.
_KEYS = {
    "Blue": ({5, 40}, {26, 32, 99, 133}, {0, 2, 5, 7}),
    "Yellow": ({6, 39}, {27, 34, 136, 137}, {0, 3, 6, 7}),
    "Red": ({13, 38}, {28, 33, 134, 135}, {0, 1, 4, 7}),
}
_EASY, _MEDIUM, _HARD, _MULTIPLAYER = 1, 2, 4, 16  # a thing's flags
_EVERY_SKILL = _EASY | _MEDIUM | _HARD


class Landmark(NamedTuple):
    places: list[Box]  # any one will do
    opens: list[Box]
    key: str  # its colour, or else "" for a switch or a trip line
    sectors: dict[int, tuple[int, int]]  # those that it moves, with the floor and the ceiling that they start with


def landmarks_of(config: EnvConfig, map_name: str) -> list[Landmark]:
    return landmarks(config.scenario.home(map_name), map_name, config.skill)


def landmarks(wad: Wad, map_name: str, skill: int = 3) -> list[Landmark]:
    """Stored searches know them by number, so those that only one skill or Boom has come last."""
    if not (wad.in_dooms_format(map_name) and wad.fits_the_lists(map_name)):
        return []
    table = partial(wad.table, map_name)
    vertices, sides = dict(enumerate(table("VERTEXES", "<2h"))), dict(enumerate(table("SIDEDEFS", "<28xH")))
    sectors = table("SECTORS", "<2h20xH")
    lines: dict[tuple[int, int], list[Line]] = defaultdict(list)
    edges: dict[int, list[Line]] = defaultdict(list)
    for start, end, kind, tag, *own in table("LINEDEFS", "<2H2x4H"):
        line = (*vertices.get(start, (0, 0)), *vertices.get(end, (0, 0)))
        lines[kind, tag].append(line)
        for sector in (sides[side][0] for side in own if side in sides):
            edges[sector].append(line)
    found: list[tuple[bool, Landmark]] = []
    here = _EASY if skill < 3 else _HARD if skill > 3 else _MEDIUM
    placed = [thing for thing in table("THINGS", "<2h2x2H") if thing[3] & (here | _MULTIPLAYER) == here]
    for colour, (things, locks, values) in _KEYS.items():
        if keys := [thing for thing in placed if thing[2] in things]:
            locked = [key for key in lines if key[0] in locks or (key[0] in _LOCKED and key[0] >> 6 & 7 in values)]
            doors = [_around([line]) for key in locked for line in lines[key]]
            last = all(flags & _EVERY_SKILL != _EVERY_SKILL for *_, flags in keys)
            found.append((last, Landmark([(x, y, x, y) for x, y, *_ in keys], doors, colour, {})))
    lasting = sorted((kind, tag) for kind, tag in lines if tag and _lasts(kind))
    for tag in sorted({tag for _, tag in lasting}):
        kinds = [kind for kind, own in lasting if own == tag]
        places = [_around([line]) for kind in kinds for line in lines[kind, tag]]
        moved = {n: (floor, ceiling) for n, (floor, ceiling, own) in enumerate(sectors) if own == tag and edges[n]}
        found.append((_LASTING.isdisjoint(kinds), Landmark(places, [_around(edges[n]) for n in moved], "", moved)))
    return [landmark for _, landmark in sorted(found, key=lambda own: own[0])][:MOST]


def _lasts(kind: int) -> bool:
    stays_open = (kind in _DOORS and kind & 0x60 == 0x20) or (kind in _LOCKED and kind & 0x20 != 0)
    rises = kind in _CEILINGS and kind & 0x40 != 0
    elsewhere = kind & 7 < 6  # the rest move the sector behind the line
    return (
        kind in _LASTING
        or kind in _BOOMS
        or (elsewhere and (stays_open or rises or kind in _FLOORS or kind in _STAIRS))
    )


def _around(lines: list[Line]) -> Box:
    xs, ys = [x for line in lines for x in line[::2]], [y for line in lines for y in line[1::2]]
    return min(xs), min(ys), max(xs), max(ys)
