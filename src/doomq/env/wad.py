"""Checks on wads and pk3s. Given a broken one or a missing map, the engine waits for ever instead of failing."""

import functools
import hashlib
import io
import itertools
import lzma
import re
import struct
import zipfile
import zlib
from pathlib import Path
from typing import IO, NamedTuple

from doomq.errors import InputError

MAX_WAD_BYTES = 1 << 30
MAX_LUMPS = 1 << 18
LISTED_SECTORS, LISTED_LINES = 2048, 16384  # the engine's lists end there, and ViZDoom would read past them
PLAYER_START, DEATHMATCH_START = 1, 11  # types of thing
_MAP_LUMPS = (
    "TEXTMAP", "THINGS", "LINEDEFS", "SIDEDEFS", "VERTEXES", "SEGS", "SSECTORS", "NODES", "SECTORS", "REJECT",
    "BLOCKMAP", "BEHAVIOR",
)  # fmt: skip
_UNZIPPING = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)


class Lump(NamedTuple):
    name: str
    at: int
    length: int
    member: str  # the wad inside a pk3 that holds it, if any


class Wad:
    """Or a pk3, whose maps are those of the wads in its root and in its folder `maps`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if path.stat().st_size > MAX_WAD_BYTES:
            raise InputError(f"{path.name} is larger than the limit of {MAX_WAD_BYTES >> 30} GiB")
        self.maps: dict[str, dict[str, Lump]] = {}
        self._blocks = functools.cache(self._text_blocks)
        self.count_things = functools.cache(self._count_things)
        with path.open("rb") as file:
            # Any file in a pk3 may define actors.
            self.defines_actors = file.read(4) not in (b"IWAD", b"PWAD")
            if not self.defines_actors:
                self.maps = self._maps_in(file)
                return
        try:
            self._unzip()
        except _UNZIPPING:
            raise InputError(f"{path.name} is not a whole wad or pk3 file") from None

    @functools.cached_property
    def digest(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def read(self, map_name: str, name: str) -> bytes:
        """One of a map's lumps, or nothing."""
        if not (lump := self.maps[map_name].get(name)):
            return b""
        with zipfile.Path(self.path, lump.member).open("rb") if lump.member else self.path.open("rb") as file:
            file.seek(lump.at)
            return file.read(lump.length)

    def table(self, map_name: str, lump: str, row: str) -> list[tuple]:
        content = self.read(map_name, lump)
        return list(struct.iter_unpack(row, content[: len(content) - len(content) % struct.calcsize(row)]))

    def in_dooms_format(self, map_name: str) -> bool:
        """And not in Hexen's, or in text."""
        return not self.maps[map_name].keys() & {"TEXTMAP", "BEHAVIOR"}

    def fits_the_lists(self, map_name: str) -> bool:
        """Whether the engine can list all its sectors and lines."""
        lumps = self.maps[map_name]
        if "TEXTMAP" in lumps:
            sectors, lines = (len(self._blocks(map_name, kind)) for kind in (b"sector", b"linedef"))
        else:
            rows = {"SECTORS": 26, "LINEDEFS": 14 if self.in_dooms_format(map_name) else 16}
            sectors, lines = (lumps[name].length // size if name in lumps else 0 for name, size in rows.items())
        return sectors <= LISTED_SECTORS and lines <= LISTED_LINES

    def _count_things(self, map_name: str, wanted: int) -> int:
        """Those in one place count once."""
        if "TEXTMAP" in self.maps[map_name]:
            blocks = (dict(re.findall(rb"(\w+)\s*=\s*([^;\s]*)", own)) for own in self._blocks(map_name, b"thing"))
            return len({(own.get(b"x"), own.get(b"y")) for own in blocks if own.get(b"type") == b"%d" % wanted})
        things = self.table(map_name, "THINGS", "<2h2xH2x" if self.in_dooms_format(map_name) else "<2x2h4xH8x")
        return len({(x, y) for x, y, kind in things if kind == wanted})

    def _text_blocks(self, map_name: str, kind: bytes) -> list[bytes]:
        text = re.sub(rb'(?s)"(?:\\.|[^"\\])*"|//[^\n]*|/\*.*?\*/', b"", self.read(map_name, "TEXTMAP").lower())
        return re.findall(rb"\b%s\s*\{([^{}]*)\}" % kind, text)

    def _unzip(self) -> None:
        with zipfile.ZipFile(self.path) as archive:
            wads = [own for own in archive.infolist() if re.fullmatch(r"(?i)(maps/)?[^/]+\.wad", own.filename)]
            if sum(own.file_size for own in wads) > MAX_WAD_BYTES:
                raise InputError(f"{self.path.name} unpacks to more than the limit of {MAX_WAD_BYTES >> 30} GiB")
            for own in wads:
                maps = self._maps_in(io.BytesIO(archive.read(own)), own.filename)
                if "/" in own.filename:  # there, the file's name is the map's
                    maps = dict(zip([Path(own.filename).stem.upper()], maps.values(), strict=False))
                self.maps |= maps

    def _maps_in(self, file: IO[bytes], member: str = "") -> dict[str, dict[str, Lump]]:
        size, broken = file.seek(0, io.SEEK_END), InputError(f"{member or self.path.name} is not a whole wad file")
        file.seek(0)
        count, start = struct.unpack("<4xII", file.read(12).ljust(12, b"\0"))
        if count > MAX_LUMPS or start + 16 * count > size:
            raise broken
        file.seek(start)
        lumps = [
            Lump(name.partition(b"\0")[0].decode("latin-1").upper(), at, length, member)
            for at, length, name in struct.iter_unpack("<II8s", file.read(16 * count))
        ]
        if any(lump.length and lump.at + lump.length > size for lump in lumps):
            raise broken
        self.defines_actors |= any(lump.name in ("DECORATE", "DEHACKED") for lump in lumps)
        return {
            lumps[at - 1].name: {
                own.name: own for own in itertools.takewhile(lambda own: own.name in _MAP_LUMPS, lumps[at : at + 11])
            }
            for at in range(1, len(lumps))
            if lumps[at].name in ("THINGS", "TEXTMAP")
        }


def open_wad(path: Path) -> Wad:
    """Planning a study asks about the same wads thousands of times."""
    stat = path.stat()
    return _opened(path, stat.st_size, stat.st_mtime_ns)


@functools.lru_cache(16)
def _opened(path: Path, *_: int) -> Wad:
    return Wad(path)
