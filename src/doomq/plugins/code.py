"""Copies of a user's Python files, imported apart from everything else, so that two runs can each have an idea.py."""

import builtins
import hashlib
import importlib.util
import linecache
import sys
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import ModuleType
from typing import Any

PACKAGE = "doomq_code_"
_IMPORTING = threading.RLock()
_state = threading.local()


def is_importing() -> bool:
    return getattr(_state, "depth", 0) > 0


def module_name(file: str) -> str:
    return file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


@dataclass(frozen=True)
class Code:
    files: Mapping[str, str] = field(default_factory=dict)  # source text, by a path such as "ideas/net.py"
    origins: Mapping[str, str] = field(default_factory=dict, compare=False)  # where each was read, for messages

    def hashes(self) -> dict[str, str]:
        return {name: hashlib.sha256(text.encode()).hexdigest() for name, text in sorted(self.files.items())}

    def module(self, name: str) -> ModuleType:
        with _IMPORTING:
            if (known := sys.modules.get(f"{self._package}.{name}")) is not None:
                return known
            parent, _, child = name.rpartition(".")
            above = self.module(parent) if parent else None
            module = sys.modules.get(f"{self._package}.{name}") or self._run(name)  # the parent may have imported it
            if above:
                setattr(above, child, module)
            return module

    @cached_property
    def _package(self) -> str:
        return PACKAGE + hashlib.sha256(repr((self.files, self.origins)).encode()).hexdigest()[:12]

    def _file_of(self, name: str) -> str | None:
        """Empty for a folder without an __init__.py, and None for a module that is not ours."""
        path = name.replace(".", "/")
        found = [file for file in (f"{path}/__init__.py", f"{path}.py") if file in self.files]
        return found[0] if found else "" if any(file.startswith(f"{path}/") for file in self.files) else None

    def _run(self, name: str) -> ModuleType:
        file, module = self._file_of(name) or "", ModuleType(f"{self._package}.{name}")
        text, origin = self.files.get(file, ""), self.origins.get(file, file or name)
        package = name if file.endswith("__init__.py") else name.rpartition(".")[0]
        importer = {**vars(builtins), "__import__": self._import}
        vars(module).update(__file__=origin, __package__=package, __builtins__=importer)
        linecache.cache[origin] = (len(text), None, text.splitlines(keepends=True), origin)
        sys.modules[module.__name__] = module
        _state.depth = getattr(_state, "depth", 0) + 1
        try:
            exec(compile(text, origin, "exec"), vars(module))
        except BaseException:
            del sys.modules[module.__name__]
            raise
        finally:
            _state.depth -= 1
        return module

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        full = importlib.util.resolve_name("." * level + name, globals["__package__"]) if level else name
        if self._file_of(full) is None:
            return builtins.__import__(full, None, None, fromlist)
        module = self.module(full)
        for inner in (f"{full}.{item}" for item in fromlist or ()):
            if self._file_of(inner) is not None:
                self.module(inner)
        return module if fromlist else self.module(full.partition(".")[0])


NO_CODE = Code()
