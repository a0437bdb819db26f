"""Tiny wads of our own: one square room, with an optional script."""

import struct

# ACS opcodes, and the line specials that hurt and heal.
PUSH, ADD_TO_GLOBAL, DELAY, RESTART, SPECIAL = 3, 183, 56, 69, 9
HURT, HEAL = 73, 248
PLAYER_START, DEATHMATCH_START, SPECTRE, ARMOUR = 1, 11, 58, 2018
BUTTONS = "TURN_LEFT TURN_RIGHT ATTACK"

COUNTERS = [DELAY, 35, PUSH, 1, ADD_TO_GLOBAL, 1, PUSH, 1 << 16, ADD_TO_GLOBAL, 2, RESTART]  # USER1 += 1, USER2 += 1.0
STING = [SPECIAL, HURT, 5, DELAY, 1, SPECIAL, HEAL, 5, DELAY, 1, RESTART]  # wounds on one tic, and heals on the next


def wad(lumps):
    body, directory = b"", b""
    for name, content in lumps.items():
        directory += struct.pack("<II8s", 12 + len(body), len(content), name.encode())
        body += content
    return struct.pack("<4sII", b"PWAD", len(lumps), 12 + len(body)) + body + directory


def on_entering(opcodes):
    code = struct.pack(f"<{len(opcodes)}i", *opcodes)
    return struct.pack("<4si", b"ACS", 8 + len(code)) + code + struct.pack("<5i", 1, 4001, 8, 0, 0)


def room(script=None, things=((PLAYER_START, -150),), name="MAP01", more=""):
    """`things` are (type, x), all facing east. `more` is further text for the map."""
    skills = "".join(f"skill{level}=true;" for level in range(1, 6))
    blocks = [
        'namespace="zdoom";',
        *(f"vertex{{x={x}.0;y={y}.0;}}" for x, y in [(-200, -200), (-200, 200), (200, 200), (200, -200)]),
        *(f"linedef{{v1={n};v2={(n + 1) % 4};sidefront={n};blocking=true;}}" for n in range(4)),
        *['sidedef{sector=0;texturemiddle="BRICK1";}'] * 4,
        'sector{heightceiling=128;texturefloor="FLAT5";textureceiling="FLAT5";lightlevel=192;}',
        *(f"thing{{type={kind};x={x}.0;y=0.0;{skills}single=true;dm=true;}}" for kind, x in things),
        more,
    ]
    behaviour = {"BEHAVIOR": on_entering(script)} if script else {}
    return wad({name: b"", "TEXTMAP": "\n".join(blocks).encode(), **behaviour, "ENDMAP": b""})


def write_room(folder, lines="", name="room", **options):
    """A scenario in a room of its own, where the player can turn and fire for 40 tics unless `lines` say otherwise."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.wad").write_bytes(room(**options))
    rules = [f"doom_scenario_path = {name}.wad", "episode_timeout = 40", f"available_buttons = {{ {BUTTONS} }}", lines]
    (folder / f"{name}.cfg").write_text("\n".join(rules) + "\n")
    return folder / f"{name}.cfg"


def corridor(switch=103, lock=32, keys=((-360, 7),)):
    """A level in Doom's format, from west to east: a blue key, the start, the key's door, a second door, the exit.

    The switch for the second door is the north wall before it.
    `switch` and `lock` are kinds of line, and `keys` are (x, flags).
    """
    bounds, closed = [-400, 200, 216, 400, 416, 600], {1: 0, 3: 7}  # the doors, and their tags
    vertices = [(x, y) for x in bounds for y in (-48, 48)]
    sides, lines = [], []

    def line(start, end, front, back=None, kind=0, tag=0):
        own = [len(sides), 0xFFFF if back is None else len(sides) + 1]
        middle = b"BRICK1" if back is None else b"-"
        sides.extend(
            struct.pack("<2h8s8s8sH", 0, 0, b"BIGDOOR2", b"-", middle, s) for s in (front, back) if s is not None
        )
        lines.append(struct.pack("<7H", start, end, 1 if back is None else 4, kind, tag, *own))

    for sector in range(5):
        line(2 * sector + 1, 2 * sector + 3, sector, kind=switch * (sector == 2), tag=7 * (sector == 2))
        line(2 * sector + 2, 2 * sector, sector)
        line(
            2 * sector + 3, 2 * sector + 2, sector, sector + 1 if sector < 4 else None, {0: lock, 4: 11}.get(sector, 0)
        )
    line(0, 1, 0)
    sectors = [(0, 0 if s in closed else 128, b"FLAT5", b"FLAT5", 192, 0, closed.get(s, 0)) for s in range(5)]
    things = [(PLAYER_START, 0, 7), *((5, x, flags) for x, flags in keys)]
    lumps = {
        "THINGS": b"".join(struct.pack("<5h", x, 0, 0, kind, flags) for kind, x, flags in things),
        "LINEDEFS": b"".join(lines),
        "SIDEDEFS": b"".join(sides),
        "VERTEXES": b"".join(struct.pack("<2h", *vertex) for vertex in vertices),
        **dict.fromkeys(["SEGS", "SSECTORS", "NODES"], b""),
        "SECTORS": b"".join(struct.pack("<2h8s8s3h", *sector) for sector in sectors),
    }
    return wad({"MAP01": b"", **lumps, "REJECT": b"", "BLOCKMAP": b""})


def write_corridor(folder, buttons="MOVE_FORWARD TURN_LEFT TURN_RIGHT USE", **options):
    (folder / "corridor.wad").write_bytes(corridor(**options))
    rules = ["doom_scenario_path = corridor.wad", "map_exit_reward = 2", "episode_timeout = 1200"]
    (folder / "corridor.cfg").write_text("\n".join([*rules, f"available_buttons = {{ {buttons} }}"]) + "\n")
    return folder / "corridor.cfg"
