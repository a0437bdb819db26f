"""The default on a maze that is generated from a seed, and pays only at its goal."""

import argparse
import random
import struct
import tempfile
from pathlib import Path

from common import record, trained

ROOM = 192  # map units
TEXTURES = ["BRICK1", "STONE2", "WOOD1", "METAL1", "TEKWALL4", "STARTAN3", "MARBLE1", "GRAY5", "COMPBLUE", "SP_HOT1"]
SIDES = [(-1, 0), (0, 1), (1, 0), (0, -1)]  # clockwise, so that each wall faces inwards
CORNERS = [(0, 0), (0, 1), (1, 1), (1, 0), (0, 0)]
PLAYER_START, ARMOUR, EXIT = 1, 2018, 243
CFG = """doom_scenario_path = maze.wad
episode_timeout = 4200
map_exit_reward = 1
available_buttons = { MOVE_FORWARD TURN_LEFT TURN_RIGHT MOVE_LEFT MOVE_RIGHT }
"""


def carve(side, rng):
    """Squares of floor, each with its distance from the start: rooms on a grid, joined as a random tree."""
    floor, trail = {(0, 0): 0}, [(0, 0)]
    while trail:
        x, y = trail[-1]
        ways = [(a, b) for a, b in SIDES if (x + 2 * a, y + 2 * b) not in floor]
        if ways := [(a, b) for a, b in ways if 0 <= x + 2 * a < 2 * side and 0 <= y + 2 * b < 2 * side]:
            a, b = rng.choice(ways)
            floor |= {(x + a * n, y + b * n): floor[x, y] + n for n in (1, 2)}
            trail.append((x + 2 * a, y + 2 * b))
        else:
            trail.pop()
    return floor


def text_map(side, seed):
    rng = random.Random(seed)
    floor, blocks, corners, sides = carve(side, rng), ['namespace="zdoom";'], {}, 0
    goal = max(floor, key=floor.get)
    for x, y in floor:
        texture = rng.choice(TEXTURES)
        for (a, b), start, end in zip(SIDES, CORNERS, CORNERS[1:], strict=False):
            is_wall = (x + a, y + b) not in floor
            if is_wall or (x, y) == goal:
                ends = [corners.setdefault((x + c, y + d), len(corners)) for c, d in (start, end)]
                way_out = f"sideback={sides + 1};twosided=true;special={EXIT};playercross=true;"
                kind = "blocking=true;" if is_wall else way_out
                blocks.append(f"linedef{{v1={ends[0]};v2={ends[1]};sidefront={sides};{kind}}}")
                faces = [texture] if is_wall else ["-", "-"]
                blocks += [f'sidedef{{sector=0;texturemiddle="{face}";}}' for face in faces]
                sides += len(faces)
    blocks += [f"vertex{{x={x * ROOM}.0;y={y * ROOM}.0;}}" for x, y in corners]
    blocks.append('sector{heightceiling=128;texturefloor="FLAT5";textureceiling="FLAT1";lightlevel=192;}')
    skills = "".join(f"skill{level}=true;" for level in range(1, 6))
    for kind, (x, y) in [(PLAYER_START, (0, 0)), (ARMOUR, goal)]:
        blocks.append(f"thing{{type={kind};x={(x + 0.5) * ROOM};y={(y + 0.5) * ROOM};{skills}single=true;}}")
    return "\n".join(blocks).encode(), floor[goal] * ROOM


def write_maze(folder, side, seed):
    text, length = text_map(side, seed)
    lumps = [(12, 0, b"MAP01"), (12, len(text), b"TEXTMAP"), (12, 0, b"ENDMAP")]
    directory = b"".join(struct.pack("<II8s", *lump) for lump in lumps)
    (folder / "maze.wad").write_bytes(struct.pack("<4sII", b"PWAD", len(lumps), 12 + len(text)) + text + directory)
    (folder / "maze.cfg").write_text(CFG)
    return folder / "maze.cfg", length


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True, help="of the maze, and of the run")
    parser.add_argument("--side", type=int, default=5, help="in rooms")
    parser.add_argument("--steps", type=int, default=60_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        cfg, length = write_maze(Path(scratch), options.side, options.seed)
        # Every episode starts alike, so without random actions they would all be one.
        result = trained(cfg, options.seed, 30, "--steps", options.steps, "--set", "test_epsilon=0.01")
        record(f"maze-{options.seed}", {"side": options.side, "map units to the goal": length, **result})
