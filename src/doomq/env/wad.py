"""Checks on wads. Given a broken one or a missing map, the engine waits for ever instead of failing."""

import struct
import zipfile
from pathlib import Path

from doomq.errors import InputError

MAX_WAD_BYTES = 1 << 30


def check_wads(cfg: Path, wads: list[Path], map_name: str) -> None:
    for wad in wads:
        if wad.stat().st_size > MAX_WAD_BYTES:
            raise InputError(f"{cfg}: {wad.name} is larger than the limit of {MAX_WAD_BYTES >> 30} GiB")
    plain = [wad for wad in wads if not zipfile.is_zipfile(wad)]
    lumps = {lump for wad in plain for lump in _lump_names(cfg, wad)}
    if plain == wads and map_name.upper().encode() not in lumps:
        raise InputError(f"{cfg}: doom_map {map_name!r} is in neither the scenario's wad nor the game's")


def _lump_names(cfg: Path, wad: Path) -> list[bytes]:
    with wad.open("rb") as file:
        magic, count, start = struct.unpack("<4sII", file.read(12).ljust(12, b"\0"))
        if magic not in (b"IWAD", b"PWAD") or start + 16 * count > wad.stat().st_size:
            raise InputError(f"{cfg}: {wad.name} is not a whole wad file")
        file.seek(start)
        return [name.partition(b"\0")[0].upper() for (name,) in struct.iter_unpack("8x8s", file.read(16 * count))]
