"""The two ways that doomq fails on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches

WINDOWS = "doomq does not run on Windows itself; install it under WSL."


class InputError(ValueError):
    """The request cannot work as given. The command exits 2."""


class RunError(RuntimeError):
    """A valid request failed on the way. The command exits 1."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest valid ones."""
    name = name[:200]
    spellings = {choice.lower(): choice for choice in sorted(choices)}
    near = get_close_matches(name.lower(), spellings, n=3, cutoff=0.5)
    if not near and len(spellings) > 30:
        near = get_close_matches(name.lower(), spellings, n=5, cutoff=0)
    listed = ", ".join(spellings[choice] for choice in near or spellings) or "none"
    return InputError(f"unknown {kind} {name!r}; {'nearest' if near else 'choices'}: {listed}")
