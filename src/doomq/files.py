"""Reading the files that people type, and writing ours so that a crash leaves the old or the new one."""

import json
import os
import re
import stat
from pathlib import Path
from typing import Any

from doomq.errors import InputError

MAX_TEXT_BYTES = 1 << 20


def user_path(given: Any) -> Path:
    try:
        path = Path(given).expanduser()
        os.fsencode(path)
        path.exists()
    except TypeError:
        raise InputError(f"a name or a path is needed, not {type(given).__name__} {given!r:.80}") from None
    except RuntimeError:
        raise InputError(f"{given}: there is no such user's home folder") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{given!s:.200}: {getattr(error, 'strerror', error)}") from None
    if "\0" in str(path):
        raise InputError(f"{given!r}: a path cannot hold a null character")
    return path


def read_text(path: Path) -> str:
    try:
        if not path.is_file():
            raise InputError(f"{path}: no such file")
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_TEXT_BYTES >> 20} MiB")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_json(path: Path, remedy: str) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({error}); {remedy}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} is damaged (it is not a JSON object); {remedy}")
    return content


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.unlink(missing_ok=True)  # whatever has that name may be a link
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def refuse_links(*paths: Path) -> None:
    """A stored folder may be anyone's, so no name in it may lead elsewhere. We only ever write files and folders."""
    waiting = list(paths)
    while waiting:
        path = waiting.pop()
        try:
            mode = path.lstat().st_mode
            waiting += path.iterdir() if stat.S_ISDIR(mode) else []
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            what = "a link, and may lead outside its folder" if stat.S_ISLNK(mode) else "not a plain file"
            raise InputError(f"{path} is {what}; remove it, or put a copy in its place")


def canonical(name: str) -> str:
    """A name without the differences that do not matter: letter case, hyphens and outer spaces."""
    return name.strip().lower().replace("-", "_")


def place(path: Path | None, key: str) -> str:
    """`file, line N: ` for a message about this key."""
    if path is None:
        return ""
    mention = re.compile(rf"^[^#=]{{0,200}}\b{re.escape(canonical(key[:200]))}\b")
    lines = [number for number, line in enumerate(read_text(path).splitlines(), 1) if mention.match(canonical(line))]
    return f"{path}, line {lines[0]}: " if lines else f"{path}: "
