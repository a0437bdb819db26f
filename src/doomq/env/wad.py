"""Checks on wads. Given a broken one or a missing map, the engine waits for ever instead of failing."""

import functools
import hashlib
import itertools
import re
import struct
import zipfile
from pathlib import Path

from doomq.errors import InputError

MAX_WAD_BYTES = 1 << 30
MAX_LUMPS = 1 << 18
PLAYER_START, DEATHMATCH_START = 1, 11  # types of thing
_MAP_LUMPS = (
    "TEXTMAP", "THINGS", "LINEDEFS", "SIDEDEFS", "VERTEXES", "SEGS", "SSECTORS", "NODES", "SECTORS", "REJECT",
    "BLOCKMAP", "BEHAVIOR",
)  # fmt: skip


class Wad:
    """An archive (.pk3) is taken on trust, and shows no maps."""

    def __init__(self, path: Path) -> None:
        self.path, size = path, path.stat().st_size
        if size > MAX_WAD_BYTES:
            raise InputError(f"{path.name} is larger than the limit of {MAX_WAD_BYTES >> 30} GiB")
        self._lumps: list[tuple[str, int, int]] = []
        with path.open("rb") as file:
            magic, count, start = struct.unpack("<4sII", file.read(12).ljust(12, b"\0"))
            self.archive = magic not in (b"IWAD", b"PWAD")
            if not zipfile.is_zipfile(file) if self.archive else count > MAX_LUMPS or start + 16 * count > size:
                raise InputError(f"{path.name} is not a whole wad file")
            file.seek(start)
            for at, length, name in struct.iter_unpack("<II8s", b"" if self.archive else file.read(16 * count)):
                if length and at + length > size:
                    raise InputError(f"{path.name} is not a whole wad file")
                self._lumps.append((name.partition(b"\0")[0].decode("latin-1").upper(), at, length))
        following = enumerate(self._lumps[1:])
        self.maps = {self._lumps[index][0]: index for index, lump in following if lump[0] in ("THINGS", "TEXTMAP")}

    @functools.cached_property
    def digest(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    @property
    def defines_actors(self) -> bool:
        return self.archive or any(lump[0] in ("DECORATE", "DEHACKED") for lump in self._lumps)

    def read(self, map_name: str, lump: str) -> bytes:
        """One of a map's lumps, or nothing."""
        at, length = self._lumps_of(map_name).get(lump, (0, 0))
        with self.path.open("rb") as file:
            file.seek(at)
            return file.read(length)

    def in_dooms_format(self, map_name: str) -> bool:
        """And not in Hexen's, or in text."""
        return map_name in self.maps and not self._lumps_of(map_name).keys() & {"TEXTMAP", "BEHAVIOR"}

    def count_things(self, map_name: str, wanted: int) -> int:
        if text := self.read(map_name, "TEXTMAP"):
            return len(re.findall(rb"\btype\s*=\s*%d\s*;" % wanted, text, re.IGNORECASE))
        things, (size, type_at) = self.read(map_name, "THINGS"), (10, 6) if self.in_dooms_format(map_name) else (20, 10)
        return sum(
            things[start : start + 2] == wanted.to_bytes(2, "little") for start in range(type_at, len(things), size)
        )

    def _lumps_of(self, map_name: str) -> dict[str, tuple[int, int]]:
        following = self._lumps[self.maps[map_name] + 1 :][:11]
        return {name: (at, length) for name, at, length in itertools.takewhile(lambda x: x[0] in _MAP_LUMPS, following)}


def open_wad(path: Path) -> Wad:
    """Planning a study asks about the same wads thousands of times."""
    stat = path.stat()
    return _opened(path, stat.st_size, stat.st_mtime_ns)


@functools.lru_cache(8)
def _opened(path: Path, *_: int) -> Wad:
    return Wad(path)
