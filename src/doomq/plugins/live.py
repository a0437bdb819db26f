"""Making a part's copy behave as the part does in its user's own process.

The copy is made from source, which lacks whatever was set afterwards, as in `Bonus.weight = 5`. So the copy is run and
compared with the live part, and lines that set what differs are added to it, until nothing does.
"""

import argparse
import functools
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from doomq.errors import InputError
from doomq.plugins.code import PACKAGE, Code, module_name
from doomq.plugins.excerpt import assignment
from doomq.plugins.part import FOLDER, Part, PartError

_ROUNDS = 4
_MISSING = object()
_HOLDERS = {staticmethod: "__func__", classmethod: "__func__", property: "fget", functools.cached_property: "func"}


class _Place(NamedTuple):
    file: str
    path: str  # an expression in that file

    def then(self, more: str) -> "_Place":
        return _Place(self.file, self.path + more)

    def entry(self, name: Any) -> "_Place":
        return _Place(self.file, f"vars({self.path})[{name!r}]")


_Differences = Iterator[tuple[_Place, Any]]


def with_live_values(code: Code, objects: Mapping[str, Any], files_named: Collection[str]) -> Code:
    """`objects` are the copied parts by their references, with None for one that was given by its name.

    For those in `files_named` there is no telling whether the file is newer, or its imported module.
    """
    path = ""
    for _ in range(_ROUNDS):
        try:
            for (file, stale), _ in _Comparison(code).differences(dict.fromkeys(files_named)) if not path else ():
                raise InputError(
                    f"{stale} in {code.origins[file]} is not as in the module that you have imported; "
                    "reload that to use the file, or give the part itself to use the module"
                )
            differences = dict(_Comparison(code).differences(objects))
        except PartError:
            if path:
                break
            return code  # building the run reports it
        if not differences:
            return code
        files = dict(code.files)
        for (file, path), value in differences.items():
            text = f"del {path}" if value is _MISSING else assignment(path, value)
            files[file] += f"\n# As it was when the run began\n{text}\n"
        code = Code(files, code.origins)
    raise InputError(f"{path} is not as its source makes it, and cannot be copied; set it in the source")


class _Comparison:
    def __init__(self, code: Code) -> None:
        self._code = code
        self._seen: dict[Any, Any] = {}
        modules = {file: sys.modules.get(module_name(file)) for file in code.files}
        self._live = {
            file: module
            for file, module in modules.items()
            if module and _is_same_file(getattr(module, "__file__", None), code.origins[file])
        }

    def differences(self, objects: Mapping[str, Any]) -> _Differences:
        for reference, live in objects.items():
            file, _, name = reference.removeprefix(FOLDER).rpartition(":")
            if live is None:
                yield from self._in_modules(name.split("."))
            else:
                yield from self._compare(_Place(file, name), live, Part("part", reference, self._code).load())
            if live is None and file not in self._live:  # importing it would take these from the live modules
                yield from self._in_modules(_names(compile(self._code.files[file], file, "exec")))

    def _in_modules(self, names: Iterable[str]) -> _Differences:
        for file, live in self._live.items():
            for name in (name for name in names if name in vars(live) and not name.startswith("__")):
                copy = Part("part", file, self._code).call(self._code.module, module_name(file))
                yield from self._compare(_Place(file, name), vars(live)[name], vars(copy).get(name, _MISSING))

    def _compare(self, place: _Place, live: Any, copy: Any) -> _Differences:
        kind = type(live)
        if live is copy or (isinstance(live, ModuleType) and isinstance(copy, ModuleType)):
            return
        if _MISSING is live or _MISSING is copy or kind.__name__ != type(copy).__name__:
            yield place, live
        elif kind in (int, float, complex, bool, str, bytes, range) or kind.__module__ == "pathlib":
            yield from [(place, live)] * (repr(live) != repr(copy))
        elif isinstance(live, set | frozenset):
            yield from [(place, live)] * (sorted(map(repr, live)) != sorted(map(repr, copy)))
        elif hasattr(kind, "tolist") and hasattr(kind, "shape"):
            same = (live.shape, live.dtype) == (copy.shape, copy.dtype) and ((live == copy) | (live != live)).all()
            yield from [(place, live)] * (not same)
        elif (key := (id(live), id(copy))) not in self._seen:
            self._seen[key] = live, copy  # kept, so that no other object gets their ids
            yield from self._inside(place, live, copy)

    def _inside(self, place: _Place, live: Any, copy: Any) -> _Differences:
        if isinstance(live, dict | list | tuple):
            keys, others = (list(own) if isinstance(own, dict) else range(len(own)) for own in (live, copy))
            if repr(keys) != repr(others):
                yield place, live
                return
            pairs = zip(keys, others, strict=True)
            found = [d for key, other in pairs for d in self._compare(place.then(f"[{key!r}]"), live[key], copy[other])]
            yield from [(place, live)] if found and isinstance(live, tuple) else found
        elif isinstance(live, FunctionType | type) and not _is_same_definition(live, copy):
            if isinstance(live, FunctionType) and live.__code__.co_qualname == copy.__code__.co_qualname != "<lambda>":
                raise InputError(f"the source of {live.__qualname__} was edited after it was imported; reload it")
            yield place, live
        elif isinstance(live, type):
            for n, pair in enumerate(zip(live.__bases__, copy.__bases__, strict=True)):
                yield from self._compare(place.then(f".__bases__[{n}]"), *pair)
            for name in {**vars(live), **vars(copy)}:
                pair = vars(live).get(name, _MISSING), vars(copy).get(name, _MISSING)
                if isinstance(pair[0], FunctionType) or not name.startswith("__"):
                    is_held = type(pair[0]) in _HOLDERS and type(pair[0]) is type(pair[1])
                    yield from self._compare(place.entry(name) if is_held else place.then(f".{name}"), *pair)
        elif isinstance(live, FunctionType):
            yield from self._of_function(place, live, copy)
        elif isinstance(live, functools.partial):
            if any(self._compare(place, (live.args, live.keywords), (copy.args, copy.keywords))):
                yield place, live
            yield from self._compare(place.then(".func"), live.func, copy.func)
            yield from self._attributes(place, live, copy)
        elif held := _HOLDERS.get(type(live)):
            yield from self._compare(place.then(f".{held}"), getattr(live, held), getattr(copy, held))
        elif _is_data(copy):
            yield from self._attributes(place, live, copy)

    def _of_function(self, place: _Place, live: FunctionType, copy: FunctionType) -> _Differences:
        yield from self._attributes(place, live, copy)
        files = [file for file, origin in self._code.origins.items() if origin == copy.__globals__.get("__file__")]
        if not files:  # a library's, such as a decorator's wrapper
            return
        for name in ("__defaults__", "__kwdefaults__"):
            yield from self._compare(place.then(f".{name}"), getattr(live, name), getattr(copy, name))
        scope, names = live.__globals__ | _cells(live), _names(copy.__code__)
        for n, (name, content) in enumerate(_cells(copy).items()):
            yield from self._compare(place.then(f".__closure__[{n}].cell_contents"), scope.get(name), content)
        for name in (name for name in names if name in scope and name in copy.__globals__ and name[:2] != "__"):
            yield from self._compare(_Place(files[0], name), scope[name], copy.__globals__[name])
        yield from self._in_modules(names)

    def _attributes(self, place: _Place, live: Any, copy: Any) -> _Differences:
        for name in {**vars(live), **vars(copy)}:
            yield from self._compare(place.entry(name), vars(live).get(name, _MISSING), vars(copy).get(name, _MISSING))


def _is_same_file(file: str | None, origin: str) -> bool:
    return bool(file) and Path(str(file)).resolve() == Path(origin).resolve()


def _is_data(value: Any) -> bool:
    """Whether its attributes are its meaning. Those of a library's logger or lock, say, are not."""
    is_own = type(value).__module__.startswith(PACKAGE) or isinstance(value, SimpleNamespace | argparse.Namespace)
    return hasattr(value, "__dict__") and (is_own or hasattr(value, "state_dict") or hasattr(value, "__wrapped__"))


def _is_same_definition(live: Any, copy: Any) -> bool:
    """It is not if the name was given another meaning, or if the source has been edited since it was imported."""
    if live.__name__ != copy.__name__:
        return False
    if isinstance(live, type):
        return copy.__module__.startswith(PACKAGE) and len(live.__bases__) == len(copy.__bases__)
    ours, theirs = live.__code__, copy.__code__
    is_rewritten = any(name.startswith("@") for name in _names(ours))  # as pytest does to assertions
    return is_rewritten or (_numbers(ours) == _numbers(theirs) and {*ours.co_names} <= {*_names(theirs)})


def _constants(code: CodeType) -> Iterator[Any]:
    for constant in code.co_consts:
        yield from _constants(constant) if isinstance(constant, CodeType) else [constant]
    yield from code.co_names


def _names(code: CodeType) -> list[str]:
    return list(dict.fromkeys(constant for constant in _constants(code) if isinstance(constant, str)))


def _numbers(code: CodeType) -> list[float]:
    return [constant for constant in _constants(code) if isinstance(constant, int | float)]


def _cells(function: FunctionType) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents if cell != CellType() else None for name, cell in cells}
