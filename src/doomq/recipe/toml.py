"""TOML as people type it: errors that show the line and its cause, and dotted keys kept apart from tables."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import tomlkit

from doomq.errors import InputError
from doomq.files import canonical, place, read_text

MAX_DEPTH = 16
_CAUSES = {
    "^```": "leave out the code fence",
    "[\xa0\u2000-\u200b\u202f\u3000]": "it holds a non-breaking or other special space; type a plain one",
    "[“”‘’]": 'use straight quotes (") in place of curly ones',
    r'"[^"]*\\': "a backslash in double quotes starts an escape; write the path with / or in 'single quotes'",
    r"\d[kKmM]\b": "write the number in full, such as 100_000",
    r"\d,\d{3}\b": "write the number without commas, such as 100_000",
    r"""(?<!["'\d])\d+:\d""": 'put a ratio in quotes, such as "1:8"',
    r"=\s*(True|False|TRUE|FALSE)\b": "write true and false in lower case",
    r"=\s*-?(\.\d|\d+,\d)": "write a decimal number as 0.5",
    r"=\s*\[?\s*([A-Za-z]|\d+x)": "put text in quotes",
}


class Entries(dict):
    """A table that was written as dotted keys, and so stands for those entries alone."""


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        table = _parse(text)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except tomllib.TOMLDecodeError as error:
        lines, found = text.split("\n"), re.search(r"at line (\d+)", str(error))
        number = int(found[1]) if found else len(text.rstrip().split("\n"))
        line = lines[number - 1].strip()[:200]
        cause = next((cause for sign, cause in _CAUSES.items() if re.search(sign, line)), error)
        raise InputError(f"{path}, line {number}: {line!r} is not valid TOML: {cause}") from None
    if re.search(r"""(^|[{,])[ \t]*["']?[\w-]+["']?[ \t]*\.[ \t]*["'A-Za-z_]""", text, re.MULTILINE):
        _mark_dotted(tomlkit.parse(text), table)  # slow, but only it tells a dotted key from a table
    return table


def parse_value(text: str) -> Any:
    """A value from the command line: TOML, or else plain text."""
    try:
        table = _parse(f"value = {text}")
    except tomllib.TOMLDecodeError:
        table = {}
    if list(table) == ["value"]:
        return table["value"]
    text = text.strip()
    return re.findall(r"\w+", text) if re.fullmatch(r"\[[A-Za-z][\w\s,]*\]", text) else text


def flattened(table: Mapping[str, Any], path: Path | None) -> dict[str, Any]:
    """Settings by their canonical names, with an entry as `name.entry`. One given twice is refused."""
    pairs: list[tuple[str, Any]] = []
    for key, value in table.items():
        pairs += [(f"{key}.{entry}", v) for entry, v in value.items()] if type(value) is Entries else [(key, value)]
    return unique(pairs, path)


def unique(pairs: Iterable[tuple[Any, Any]], path: Path | None) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if canonical(str(key)) in table:
            raise InputError(f"{place(path, str(key))}{key} is given twice; letter case and hyphens make no difference")
        table[canonical(str(key))] = value
    return table


def _parse(text: str) -> dict[str, Any]:
    too_deep = InputError(f"brackets or keys are nested more than {MAX_DEPTH} deep")
    if re.search(rf"""(\.[ \t]*[\w"'-]{{1,64}}[ \t]*){{{MAX_DEPTH}}}""", text):  # which tomllib would take minutes over
        raise too_deep
    try:
        level = [table := tomllib.loads(text)]
    except RecursionError:
        raise too_deep from None
    except tomllib.TOMLDecodeError:
        raise
    except ValueError:
        raise InputError("a number has too many digits") from None
    for _ in range(MAX_DEPTH):
        inner = (part.values() if isinstance(part, dict) else part for part in level)
        level = [value for values in inner for value in values if isinstance(value, dict | list)]  # type: ignore[misc]
    if level:
        raise too_deep
    return table


def _mark_dotted(written: Any, table: Any) -> None:
    if isinstance(table, list):
        for pair in zip(written, table, strict=False):
            _mark_dotted(*pair)
    elif isinstance(table, dict):
        for key, item in (written if hasattr(written, "body") else written.value).body:
            if key is not None:
                if key.is_dotted():
                    table[key.key] = Entries(table[key.key])
                _mark_dotted(item, table[key.key])
