"""Maps for deathmatch, each from a seed: new ones, and old ones in new textures. All are in UDMF."""

import itertools
import re

from maze import CORNERS, SIDES

SQUARE = 128  # map units
WALLS = """ASHWALL2 ASHWALL6 BIGBRIK1 BIGBRIK2 BRICK1 BRICK4 BRICK6 BRICK7 BRICK10 BRONZE1 BRONZE3 BROWN1 BROWN96
BROWNGRN BSTONE1 BSTONE2 CEMENT1 COMPSPAN GRAY1 GRAY5 GSTONE1 GSTVINE2 ICKWALL1 MARBLE1 METAL1 METAL2 MODWALL1 PANEL6
PIPE1 PIPE4 ROCK1 ROCK5 SLADWALL SP_HOT1 STARG3 STARTAN3 STONE STONE2 STONE3 STONE6 STUCCO TANROCK3 TEKGREN2 TEKWALL4
WOOD1 WOOD3 WOOD9 ZIMMER3""".split()  # noqa: SIM905
FLATS = """CEIL1_1 CEIL3_3 CEIL3_5 CEIL4_3 CEIL5_1 CEIL5_2 DEM1_5 FLAT1 FLAT10 FLAT1_1 FLAT3 FLAT5 FLAT5_4 FLAT5_7 FLAT8
FLOOR0_1 FLOOR1_6 FLOOR3_3 FLOOR4_8 FLOOR5_1 FLOOR7_1 GRASS1 GRNROCK MFLR8_1 MFLR8_3 RROCK09 RROCK15 RROCK17 SLIME14
SLIME16 TLITE6_1""".split()  # noqa: SIM905
START, DEATHMATCH_START = 1, 11
# Types of thing, and the most of each.
GUNS = {82: 5, 2001: 2, 2002: 3, 2003: 2, 2004: 2}
SUPPLIES = {2012: 16, 2007: 6, 2048: 3, 2049: 6, 2046: 3, 2047: 4, 2018: 2, 2019: 1}
BARRELS = {2035: 8}


def retextured(text, rng):
    """Lava keeps its look, which is a warning."""
    for kinds, choices in ("top|middle|bottom", WALLS), ("floor|ceiling", FLATS):
        pattern = re.compile(rf'(texture(?:{kinds}) = )"(?!LAVA)(.*?)"')
        new = {old: rng.choice(choices) for _, old in pattern.findall(text)}
        text = pattern.sub(lambda found, new=new: f'{found[1]}"{new[found[2]]}"', text)
    return text


def floor_plan(rng):
    """Each square of floor, with its room's number: rooms in a ring of corridors, and pillars in the rooms."""
    side, rooms = rng.randint(13, 20), []
    for _ in range(rng.randint(5, 8)):
        width, height = rng.randint(3, 7), rng.randint(3, 7)
        x, y = rng.randint(0, side - width), rng.randint(0, side - height)
        rooms.append(list(itertools.product(range(x, x + width), range(y, y + height))))
    floor = {square: number for number, room in enumerate(rooms) for square in room}
    pillars = [(x, y) for x, y in floor if x % 3 == y % 3 == 0 and rng.random() < 0.4]
    floor = {square: number for square, number in floor.items() if square not in pillars}
    for number, (one, other) in enumerate(itertools.pairwise([*rooms, rooms[0]])):
        (x, y), (to_x, to_y) = rng.choice(one), rng.choice(other)
        way = [(a, y) for a in range(min(x, to_x), max(x, to_x) + 1)]
        way += [(to_x, b) for b in range(min(y, to_y), max(y, to_y) + 1)]
        floor = dict.fromkeys(way, number) | floor
    return floor


def arena(rng):
    floor, blocks, corners, sides = floor_plan(rng), ['namespace="zdoom";'], {}, 0
    walls, flats, light = rng.sample(WALLS, 3), rng.sample(FLATS, 3), rng.choice([144, 160, 160, 176, 208])
    rooms = {number: index for index, number in enumerate(sorted(set(floor.values())))}
    looks = {number: rng.choice(walls) for number in rooms}
    for (x, y), room in floor.items():
        for (a, b), start, end in zip(SIDES, CORNERS, CORNERS[1:], strict=False):
            beyond = floor.get((x + a, y + b))
            if beyond is None or beyond > room:
                ends = [corners.setdefault((x + c, y + d), len(corners)) for c, d in (start, end)]
                kind = "blocking=true;" if beyond is None else f"sideback={sides + 1};twosided=true;"
                blocks.append(f"linedef{{v1={ends[0]};v2={ends[1]};sidefront={sides};{kind}}}")
                for own in [room] if beyond is None else [room, beyond]:
                    faces = ["middle"] if beyond is None else ["top", "bottom"]
                    textures = "".join(f'texture{face}="{looks[own]}";' for face in faces)
                    blocks.append(f"sidedef{{sector={rooms[own]};{textures}}}")
                    sides += 1
    bent = rng.choice([0, 0, 20])
    for corner in corners:
        x, y = (SQUARE * along + rng.randint(-bent, bent) for along in corner)
        blocks.append(f"vertex{{x={x}.0;y={y}.0;}}")
    for _ in rooms:
        heights = f"heightfloor={rng.choice([0, 0, 8, 16, 24])};heightceiling={rng.choice([112, 128, 160, 256])};"
        textures = f'texturefloor="{rng.choice(flats)}";textureceiling="{rng.choice([*flats, "F_SKY1"])}";'
        blocks.append(f"sector{{{heights}{textures}lightlevel={light + rng.choice([-16, 0, 0, 16])};}}")
    skills = "".join(f"skill{level}=true;" for level in range(1, 6))
    kinds = [START, *[DEATHMATCH_START] * 14]
    kinds += [kind for kind, most in (GUNS | SUPPLIES | BARRELS).items() for _ in range(rng.randint(most // 3, most))]
    for kind, (x, y) in zip(kinds, rng.sample(sorted(floor), len(floor)), strict=False):
        place = f"x={(x + 0.5) * SQUARE};y={(y + 0.5) * SQUARE};angle={rng.randrange(0, 360, 45)};"
        blocks.append(f"thing{{type={kind};{place}{skills}single=true;dm=true;}}")
    return "\n".join(blocks)
