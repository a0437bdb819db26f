"""Numbers as a program hands them over: NumPy's, torch's, or a whole one as a float."""

from typing import Any

from doomq.errors import InputError


def plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") and not isinstance(value, type) else value


def real(name: str, value: Any, low: float, high: float) -> float:
    number = plain(value)
    if isinstance(number, bool) or not isinstance(number, int | float) or not low <= number <= high:
        raise InputError(f"{name} must be from {low:,} to {high:,}, not {value!r}")
    return number


def whole(name: str, value: Any, low: int, high: int) -> int:
    if (number := real(name, value, low, high)) % 1:
        raise InputError(f"{name} must be a whole number, not {value!r}")
    return int(number)
