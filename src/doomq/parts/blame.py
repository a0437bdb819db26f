"""Saying where a user's code failed."""

import inspect
import linecache
import re
import traceback
from typing import Any

from doomq.parts.code import PACKAGE

MARK = "# From {}, line {}"  # above each definition that was taken out of a script or a notebook


def describe_failure(part: str, error: BaseException) -> str:
    """With the innermost line of the copied code or, if there is none, the first line that is not doomq's."""
    frames = [
        (str(frame.f_globals.get("__name__")), frame, line) for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    copied = [entry for entry in frames if entry[0].startswith(PACKAGE)]
    foreign = [entry for entry in frames if entry[0].partition(".")[0] not in ("doomq", "torch", "importlib")]
    where = "".join(_place(frame.f_code.co_filename, line) for _, frame, line in copied[-1:] or foreign[:1])
    return f"the {part} failed{where}: {type(error).__name__}: {error}"


def source_of(definition: Any) -> str:
    """Where a function, or the method that does a class's work, begins."""
    definition = getattr(definition, "func", definition)
    function = getattr(definition, "forward", None) or (
        definition.__call__ if inspect.isclass(definition) else definition
    )
    code = getattr(inspect.unwrap(function), "__code__", None)
    return f"{_place(code.co_filename, code.co_firstlineno)}," if code else ""


def _place(file: str, line: int) -> str:
    for distance, text in enumerate(reversed(linecache.getlines(file)[: line - 1])):
        if mark := re.fullmatch(MARK.format("(.+)", r"(\d+)"), text.rstrip()):
            return f" at {mark[1]}, line {int(mark[2]) + distance}"
    return f" at {file}, line {line}"
