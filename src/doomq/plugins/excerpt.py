"""A class or function from a script or a notebook, written out as a module with all that it refers to.

Importing the script itself would start its training again, a notebook has no file, and a pickle is not data.
"""

import ast
import contextlib
import functools
import inspect
import linecache
import math
import symtable
import sys
from collections.abc import Iterator
from pathlib import Path, PurePath
from types import FunctionType, ModuleType
from typing import Any

from doomq.errors import InputError
from doomq.plugins.part import MARK

MAX_ARRAY = 10_000
_ADVICE = 'put the part in a file of its own, and name it as "idea.py:Name"'


def excerpt(value: Any, name: str) -> str:
    """The text of a module in which `name` is this value."""
    module = _Module(getattr(getattr(value, "func", value), "__module__", None))
    module.bind(name, value)
    return (
        "\n".join(["from __future__ import annotations\n", *module.imports, *(f"\n\n{c}" for c in module.chunks)])
        + "\n"
    )


def assignment(target: str, value: Any) -> str:
    """Lines that give an attribute, say, this value."""
    module = _Module(getattr(value, "__module__", None))
    line = f"{target} = {module.expression(target, value)}"
    return "\n".join([*module.imports, *module.chunks, line])


class _Module:
    def __init__(self, home: str | None) -> None:
        self._homes = {home, "__main__"}
        self._bound: dict[str, Any] = {}
        self.imports: dict[str, None] = {}
        self.chunks: list[str] = []

    def bind(self, name: str, value: Any) -> None:
        if name in self._bound:
            if self._bound[name] is not value:
                raise InputError(f"it refers to two different things called {name}; {_ADVICE}")
            return
        self._bound[name] = value
        if isinstance(value, ModuleType):
            self.imports[f"import {value.__name__}" + f" as {name}" * (name != value.__name__)] = None
        elif self._is_own(value) and value.__name__ in (name, "<lambda>"):
            self._define(name, value)
        else:
            self.chunks.append(f"{name} = {self.expression(name, value)}")

    def _is_own(self, value: Any) -> bool:
        if not isinstance(value, FunctionType | type):
            return False
        return "<" in value.__qualname__ or (value.__module__ in self._homes and not _is_installed(value.__module__))

    def expression(self, name: str, value: Any) -> str:
        def each(values: Any) -> str:
            return "".join(f"{self.expression(name, inner)}, " for inner in values)

        kind, library = type(value), type(value).__module__.partition(".")[0]
        if kind is float and not math.isfinite(value):
            return f"float('{value}')"
        if value is None or kind in (bool, int, float, str, bytes, range):
            return repr(value)
        if kind in (tuple, list, set, frozenset, dict):
            return f"{kind.__name__}([{each(value.items() if kind is dict else value)}])"
        if isinstance(value, PurePath):
            return f"{self._imported('pathlib', 'Path')}({str(value)!r})"
        if kind is functools.partial:
            named = self.expression(name, value.keywords)
            return f"{self._imported('functools', 'partial')}({each([value.func, *value.args])}**{named})"
        if library in ("numpy", "torch") and hasattr(value, "tolist") and math.prod(value.shape) <= MAX_ARRAY:
            make = self._imported(library, "array" if library == "numpy" else "tensor")
            dtype = repr(str(value.dtype)) if library == "numpy" else value.dtype
            return f"{make}({self.expression(name, value.tolist())}, dtype={dtype})"
        if self._is_own(value):
            own = f"_function_{len(self._bound)}" if value.__name__ == "<lambda>" else value.__name__
            self.bind(own, value)
            return own
        home, attribute = getattr(value, "__module__", None), getattr(value, "__name__", "")
        if home and getattr(sys.modules.get(home), attribute, None) is value:
            return self._imported(home, attribute)
        raise InputError(f"it uses {name}, a {kind.__name__}, which cannot be written as code; {_ADVICE}")

    def _imported(self, module: str, attribute: str) -> str:
        """Under a name of its own, since a package may hide its modules, as torch.optim does."""
        alias = f"_{module}_{attribute}".replace(".", "_")
        self.imports[f"from {module} import {attribute} as {alias}"] = None
        return alias

    def _define(self, name: str, value: Any) -> None:
        functions = list(_functions(value))
        file, lines, node = _definition(value, functions)
        first = _first_line(node)
        if isinstance(node, ast.Lambda):
            text = f"{name} = ({ast.get_source_segment(''.join(lines), node)})"
        else:
            indent = lines[node.lineno - 1][: node.col_offset]
            text = "".join(line.removeprefix(indent) for line in lines[first - 1 : node.end_lineno]).rstrip()
        scope = _scope(value, functions, node)
        try:
            used = sorted(set(_global_names(symtable.symtable(text, file, "exec"))) & scope.keys())
        except SyntaxError as error:
            raise InputError(f"{value.__name__} cannot stand alone ({error.msg}); {_ADVICE}") from None
        for other in used:
            self.bind(other, scope[other])
        for path in (ast.unparse(inner) for inner in ast.walk(node) if isinstance(inner, ast.Attribute)):
            if path.partition(".")[0] in used and path in sys.modules:  # as after `import scipy.signal`
                self.imports[f"import {path}"] = None
        self.chunks.append(f"{MARK.format(Path(file).name, first)}\n{text}")


def is_library_folder(folder: Path) -> bool:
    return folder.is_relative_to(Path(ast.__file__).parent) or any(folder.glob("*.dist-info"))


def _is_installed(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None)
    if module == "__main__" or not file:
        return False
    return is_library_folder(Path(file).parents[module.count(".") + file.endswith("__init__.py")])


def _functions(value: Any) -> Iterator[FunctionType]:
    for member in vars(value).values() if isinstance(value, type) else [value]:
        member = inspect.unwrap(getattr(member, "fget", None) or getattr(member, "__func__", member))
        if isinstance(member, FunctionType) and member.__code__.co_qualname.startswith(value.__qualname__):
            yield member


def _definition(value: Any, functions: list[FunctionType]) -> tuple[str, list[str], Any]:
    """`inspect` cannot find a notebook's class, but its methods know their cell."""
    code = functions[0].__code__ if functions else None
    file = code.co_filename if code else getattr(sys.modules.get(value.__module__), "__file__", "")
    lines = linecache.getlines(file)
    found: list[Any] = []
    for node in ast.walk(ast.parse("".join(lines))):
        if isinstance(node, ast.ClassDef) and isinstance(value, type) and node.name == value.__name__:
            found += [node] * (not code or node.lineno <= code.co_firstlineno <= (node.end_lineno or 0))
        elif isinstance(node, ast.FunctionDef | ast.Lambda) and code and not isinstance(value, type):
            found += [node] * (
                getattr(node, "name", "<lambda>") == code.co_name and _first_line(node) == code.co_firstlineno
            )
    if code and len(found) > 1 and isinstance(found[0], ast.Lambda):  # several on one line
        starts = {(line, column) for line, _, column, _ in code.co_positions()}
        found = [node for node in found if (node.body.lineno, node.body.col_offset) in starts]
    if len(found) != 1:
        raise InputError(f"the source of {value.__name__} cannot be found; {_ADVICE}")
    return file, lines, found[0]


def _first_line(node: Any) -> int:
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])


def _scope(value: Any, functions: list[FunctionType], node: Any) -> dict[str, Any]:
    """What each name meant where the value was defined."""
    scope = {base.__name__: base for base in getattr(value, "__bases__", ())}
    scope |= functions[0].__globals__ if functions else vars(sys.modules[value.__module__])
    written = {_first_line(n): n.args for n in ast.walk(node) if isinstance(n, ast.FunctionDef | ast.Lambda)}
    for function in functions:
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # not yet filled
                scope[name] = cell.cell_contents
        if arguments := written.get(function.__code__.co_firstlineno):
            defaults: list[Any] = list(zip(arguments.defaults, function.__defaults__ or (), strict=False))
            named = zip(arguments.kw_defaults, arguments.kwonlyargs, strict=True)
            defaults += [(default, (function.__kwdefaults__ or {}).get(own.arg)) for default, own in named]
            scope |= {default.id: given for default, given in defaults if isinstance(default, ast.Name)}
    return {name: meaning for name, meaning in scope.items() if not name.startswith("__")}


def _global_names(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (symbol.get_name() for symbol in table.get_symbols() if symbol.is_global() and symbol.is_referenced())
    for child in table.get_children():
        yield from _global_names(child)
