"""One part of a user's, by the reference that a recipe holds, and where it failed if it did."""

import functools
import importlib
import inspect
import linecache
import re
import traceback
from collections.abc import Callable, Collection, Set
from dataclasses import dataclass
from typing import Any, TypeVar

from doomq.errors import RunError
from doomq.plugins.code import PACKAGE, Code, module_name

FOLDER = "code/"
OUR_LOSSES = {name.lower(): f"doomq.learning.losses:{name}" for name in ("Enemy", "anchored")}  # named without a colon
OURS = {
    "head": ("scalar", "categorical", "gaussian"),
    "optimizer": ("adam", "rmsprop"),
    "exploration": ("epsilon", "boltzmann"),
    "teacher": ("auto", "route", "none"),
}
Result = TypeVar("Result")


class PartError(RunError):
    """A user's part raised, or gave something unusable."""


@dataclass(frozen=True)
class Part:
    role: str
    reference: str  # "code/idea.py:Name" for a copied file, or "package.module:Name" for an installed module
    code: Code

    @property
    def name(self) -> str:
        return self.reference.rpartition(":")[2]

    @property
    def is_ours(self) -> bool:
        return self.reference in OUR_LOSSES.values()

    @property
    def is_class(self) -> bool:
        found = self.load()
        return inspect.isclass(getattr(found, "func", found))

    @property
    def labels(self) -> tuple[str, ...]:
        """The game variables that it asks to have stored with each step."""
        found = self.load()
        labels = getattr(found, "labels", getattr(getattr(found, "func", None), "labels", ()))
        names = [labels] if isinstance(labels, str) else labels
        if not (isinstance(names, Collection) and all(isinstance(name, str) for name in names)):
            raise self.problem(f"has labels = {labels!r:.80}, and they must be the names of game variables")
        return tuple(sorted(names) if isinstance(names, Set) else names)

    def load(self) -> Any:
        """Runs the user's file, once in each process."""
        home = self.reference.rpartition(":")[0]
        if home.startswith(FOLDER):
            module = self.call(self.code.module, module_name(home.removeprefix(FOLDER)))
        else:
            module = self.call(importlib.import_module, home)
        try:
            found = functools.reduce(getattr, self.name.split("."), module)
        except AttributeError:
            raise PartError(f"the {self.role} {self.name} is not in {module.__file__}") from None
        if not callable(found):
            raise PartError(f"the {self.role} {self.name} in {module.__file__} is not a class or a function")
        return found

    def make(self, *offered: Any, least: int = 1) -> Any:
        """A function as it is, or else an object of the class, given as much of `offered` as it needs.

        The first `least` of them are given even where the constructor has defaults.
        """
        found = self.load()
        if not self.is_class:
            return found
        parameters = inspect.signature(found).parameters.values()
        positional = [parameter for parameter in parameters if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD]
        required = sum(parameter.default is parameter.empty for parameter in positional)
        return self.call(found, *offered[: max(required, min(least, len(positional)))])

    def make_for_workers(self) -> Any:
        made = self.make()
        if hasattr(made, "after_update"):
            raise self.problem("runs in the workers, where no update is made, and so cannot have after_update")
        return made

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        try:
            return function(*arguments)
        except (Exception, SystemExit) as error:
            raise PartError(describe_failure(f"{self.role} {self.name}", error)) from error

    def describe(self) -> str:
        return f"the {self.role} {self.name}{source_of(self.load())}"

    def problem(self, what: str) -> PartError:
        return PartError(f"{self.describe()} {what}")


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
