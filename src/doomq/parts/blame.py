"""Saying where a user's code failed."""

import traceback
from pathlib import Path


def describe_failure(part: str, error: BaseException) -> str:
    """With the line at which the error left the caller's own code."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not _is_ours(frame.filename)]
    where = f" at {frames[0].filename}, line {frames[0].lineno}" if frames else ""
    return f"the {part} failed{where}: {type(error).__name__}: {error}"


def _is_ours(file: str) -> bool:
    return Path(file).is_relative_to(Path(__file__).parent.parent)
