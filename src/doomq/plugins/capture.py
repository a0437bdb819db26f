"""From the parts as a user gives them to references that a recipe can store, and the code that they need."""

import ast
import functools
import importlib.util
import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from doomq.errors import InputError
from doomq.files import read_text, user_path
from doomq.plugins.code import Code
from doomq.plugins.excerpt import excerpt, is_library_folder
from doomq.plugins.live import with_live_values
from doomq.plugins.part import FOLDER, OUR_LOSSES, OURS

LISTS = ("reward", "losses", "transforms", "after_update")
SETTINGS = ("encoder", "core", *OURS, *LISTS)
MAX_FILES = 500


def anchored(settings: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The settings, with the files of their parts and teachers to be found from this folder."""

    def anchor(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [anchor(key, own) for own in value]
        if not isinstance(value, str) or value in ("", *OURS.get(key, ())):
            return value
        teaches = key in ("teacher", "demonstrations") and (folder / user_path(value)).exists()
        return str(folder / user_path(value)) if teaches or ".py:" in value else value

    return {key: anchor(key, own) if key in (*SETTINGS, "demonstrations") else own for key, own in settings.items()}


def capture(settings: Mapping[str, Any]) -> tuple[dict[str, Any], Code]:
    """It runs only such code as this process has imported already."""
    copier, captured = _Copier(), dict(settings)
    for key in (key for key in SETTINGS if key in settings):
        given = settings[key]
        if key in OURS and not callable(given) and not (isinstance(given, str) and ":" in given):
            continue  # one of our names or an agent's, which the settings check
        if isinstance(given, str) and re.fullmatch(r"\[.*\]", given):  # a list from the command line, without quotes
            given = [word.strip() for word in given[1:-1].split(",")]
        values = list(given) if isinstance(given, list | tuple) else [] if given in (None, "") else [given]
        try:
            references = [copier.reference(value, key) for value in values]
        except InputError as error:
            raise InputError(f"{key}: {error}") from None
        if key not in LISTS and len(references) > 1:
            raise InputError(f"{key}: give one {key}, not {len(references)}")
        if len(references) > len({name.rpartition(":")[2] for name in references}):
            raise InputError(f"{key}: give parts of one kind different names")
        captured[key] = references if key in LISTS else "".join(references)
    return captured, with_live_values(Code(copier.files, copier.origins), copier.objects, copier.files_named)


class _Copier:
    def __init__(self) -> None:
        self.files: dict[str, str] = {}
        self.origins: dict[str, str] = {}
        self.files_named: list[str] = []
        self.objects: dict[str, Any] = {}  # see `with_live_values`

    @functools.cached_property
    def _folders(self) -> list[Path]:
        """Where the user's own modules are, as opposed to installed ones."""
        folders = dict.fromkeys(Path(entry).resolve() for entry in [*sys.path, ""])
        return [folder for folder in folders if not is_library_folder(folder)]

    def reference(self, given: Any, key: str) -> str:
        if (reference := self._reference(given, key)).startswith(FOLDER):
            self.objects.setdefault(reference, None)
        return reference

    def _reference(self, given: Any, key: str) -> str:
        if not isinstance(given, str):
            return self._of_object(given, key)
        if key == "losses" and given.strip().lower() in OUR_LOSSES:
            return given.strip().lower()
        home, _, name = (word.strip() for word in given.rpartition(":"))
        if not (home.endswith(".py") or re.fullmatch(r"\w+(\.\w+)*", home)) or not re.fullmatch(r"\w+(\.\w+)*", name):
            raise InputError(f'write it as "idea.py:Name" or "package.module:Name", not {given[:200]!r}')
        script = sys.modules["__main__"]
        path = user_path(home).resolve()
        if (home == "__main__" or path == Path(getattr(script, "__file__", "")).resolve()) and hasattr(script, name):
            return self._of_object(getattr(script, name), key)
        if not home.endswith(".py"):
            file = self._copy(home, self._folders)
            return f"{FOLDER}{file}:{name}" if file else f"{home}:{name}"
        read_text(path)
        root = next(folder for folder in path.parents if not (folder / "__init__.py").is_file())
        words = path.relative_to(root).with_suffix("").parts
        if any("." in word for word in words) or not (file := self._copy(".".join(words), [root, *self._folders])):
            raise InputError(f"{path} cannot be imported under that name; rename it")
        self.files_named.append(f"{FOLDER}{file}:{name}")
        return self.files_named[-1]

    def _of_object(self, given: Any, key: str) -> str:
        made_by = getattr(given, "func", given)
        if not (inspect.isclass(made_by) or inspect.isfunction(made_by)):
            raise InputError(f"give a class, a function or a functools.partial of one, not a {type(given).__name__}")
        name = made_by.__name__ if made_by.__name__.isidentifier() else f"{key}_{len(self.files) + 1}"
        name += "_partial" * (made_by is not given)
        file = f"{key}_{name}.py"
        self._add(file, excerpt(given, name), file, self._folders)
        self.objects[f"{FOLDER}{file}:{name}"] = given
        return f"{FOLDER}{file}:{name}"

    def _copy(self, module: str, folders: list[Path]) -> str | None:
        """Copies a module of the user's own, with its packages and what it imports, and gives its file."""
        words, file = module.split("."), None
        for length in range(1, len(words) + 1) if words[0] not in ("doomq", *sys.builtin_module_names) else ():
            stem = "/".join(words[:length])
            places = ((name, folder / name) for folder in folders for name in (f"{stem}/__init__.py", f"{stem}.py"))
            file, path = next((place for place in places if place[1].is_file()), (None, None))
            if file and path:
                self._add(file, read_text(path), str(path), folders)
        return file

    def _add(self, file: str, text: str, origin: str, folders: list[Path]) -> None:
        if file in self.files:
            if self.files[file] != text:
                raise InputError(f"two different files would both be kept as {file}; rename one")
            return
        if len(self.files) >= MAX_FILES:
            raise InputError(f"it imports over {MAX_FILES} files of your own; install them as a package")
        self.files[file], self.origins[file] = text, origin
        try:
            modules = list(_imports(ast.parse(text), ".".join(Path(file).parent.parts)))
        except (SyntaxError, ValueError, ImportError, RecursionError) as error:
            line = f", line {error.lineno}" if isinstance(error, SyntaxError) else ""
            raise InputError(f"{origin}{line}: {type(error).__name__}: {error.args[0]}") from None
        for module in modules:
            self._copy(module, folders)


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)
