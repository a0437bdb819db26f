"""Random maps in UDMF, from all of Freedoom's textures, creatures and pickups, in many sizes and lights."""

import itertools
import struct
from collections import Counter

MONSTERS = (*(3004, 9, 65, 3001, 3002) * 3, 58, 3006, 3005, 69, 3003, 68, 71, 66, 67, 16, 84)  # the usual ones most
PICKUPS = (
    *(2011, 2012, 2014, 2015, 2007) * 4, 2018, 2019, 2013, 83, 2023, 2025, 2048, 2008, 2049, 2010, 2046, 2047, 17,
    8, 2001, 82, 2002, 2003, 2004, 2005, 2006, 5, 6, 13,
)  # fmt: skip
SCENERY = (2035, 2028, 30, 31, 32, 33, 36, 37, 41, 43, 44, 45, 46, 47, 48, 54, 55, 70, 85, 25, 27, 28, 10, 15, 18, 24)
_FLAGS = dict.fromkeys(("skill1", "skill2", "skill3", "skill4", "skill5", "single"), "true")


def lumps_of(content):
    count, at = struct.unpack_from("<ii", content, 4)
    table = struct.iter_unpack("<ii8s", content[at : at + 16 * count])
    return [(name.rstrip(b"\0").decode(), content[start : start + size]) for start, size, name in table]


def surfaces(lumps):
    """The names of the textures on the levels' walls, and on their floors. The usual ones come several times."""
    walls, flats = Counter(), Counter()
    for name, content in lumps:
        if name == "SIDEDEFS":
            walls.update(texture for side in struct.iter_unpack("4x8s8s10x", content) for texture in side)
        if name == "SECTORS":
            flats.update(flat for (flat,) in struct.iter_unpack("4x8s14x", content))
    del walls[b"-".ljust(8, b"\0")], flats[b"F_SKY1".ljust(8, b"\0")]
    return [
        [name.rstrip(b"\0").decode() for name, count in own.items() for _ in range(round(count**0.5))]
        for own in (walls, flats)
    ]


def packed(maps):
    """A wad of the texts of maps, by their names."""
    data, table = b"", b""
    for name, text in maps.items():
        for lump, content in [(name, b""), ("TEXTMAP", text.encode()), ("ENDMAP", b"")]:
            table += struct.pack("<ii8s", 12 + len(data), len(content), lump.encode())
            data += content
    return b"PWAD" + struct.pack("<ii", len(table) // 16, 12 + len(data)) + data + table


def generate(rng, walls, flats):
    """A grid of cells, some of them solid. Gives its text, and places to stand."""
    side, pitch, solid = rng.randint(6, 13), rng.choice([96, 128, 160, 224]), rng.choice([0, 0.05, 0.15, 0.3])
    grid = list(itertools.product(range(side), repeat=2))
    cells = [cell for cell in grid if rng.random() >= solid]
    corners = list(itertools.product(range(side + 1), repeat=2))
    blocks = [
        _block("vertex", **{axis: pitch * (at + rng.uniform(-0.15, 0.15)) for axis, at in zip("xy", own, strict=True)})
        for own in corners
    ]
    styles = [_style(rng, walls, flats) for _ in range(rng.choice([1, 1, 2, 4]))]
    style_of = {cell: rng.choice(styles) for cell in cells}
    stepped, lit = rng.random() < 0.2, rng.choice([0, 0, 0, 40])
    for cell in cells:
        own = style_of[cell][1]
        light = own["lightlevel"] + rng.randint(-lit, lit)
        blocks.append(_block("sector", **own | {"heightfloor": stepped * rng.randint(-12, 12), "lightlevel": light}))
    blocks += _lines(cells, corners, {cell: wall for cell, (wall, _) in style_of.items()})

    def place():
        return [pitch * (at + rng.uniform(0.3, 0.7)) for at in rng.choice(cells)]

    def thing(kind, **more):
        x, y = place()
        return _block("thing", type=kind, x=x, y=y, angle=rng.randrange(360), **_FLAGS | more)

    blocks.append(thing(1))
    area = len(cells) * pitch**2 / 400**2
    for kinds, density in [(MONSTERS, 1), (PICKUPS, 2.5), (SCENERY, rng.choice([0, 0.3, 1]))]:
        for _ in range(round(area * density * rng.uniform(0.4, 1.6) + 0.4)):
            look = {"scale": rng.uniform(0.5, 1.8)} if rng.random() < 0.3 else {}
            blocks.append(thing(rng.choice(kinds), **look))
    return 'namespace = "zdoom";\n' + "\n".join(blocks), [place() for _ in range(40)]


def _style(rng, walls, flats):
    sector = {"texturefloor": f'"{rng.choice(flats)}"', "heightceiling": rng.choice([104, 128, 128, 192, 256])}
    sector["textureceiling"] = '"F_SKY1"' if rng.random() < 0.15 else f'"{rng.choice(flats)}"'
    sector["lightlevel"] = rng.randint(130, 255)
    if rng.random() < 0.15:
        sector["lightcolor"] = int.from_bytes([rng.randint(120, 255) for _ in range(3)])
    return f'"{rng.choice(walls)}"', sector


def _lines(cells, corners, wall_of):
    sides = 0
    for x, y in cells:
        ring = [(x, y), (x, y + 1), (x + 1, y + 1), (x + 1, y), (x, y)]  # clockwise, so the cell is on the right
        neighbours = [(x - 1, y), (x, y + 1), (x + 1, y), (x, y - 1)]
        for (start, end), beyond in zip(itertools.pairwise(ring), neighbours, strict=True):
            if beyond in wall_of and beyond < (x, y):
                continue
            line = {"v1": corners.index(start), "v2": corners.index(end), "sidefront": sides}
            if beyond in wall_of:
                yield _block("linedef", **line, sideback=sides + 1, twosided="true")
                for cell in ((x, y), beyond):
                    yield _block(
                        "sidedef", sector=cells.index(cell), texturetop=wall_of[cell], texturebottom=wall_of[cell]
                    )
            else:
                yield _block("linedef", **line, blocking="true")
                yield _block("sidedef", sector=cells.index((x, y)), texturemiddle=wall_of[x, y])
            sides += 1 + (beyond in wall_of)


def _block(kind, **fields):
    return f"{kind} {{ {' '.join(f'{name} = {value};' for name, value in fields.items())} }}"
