"""Recipes by name or from a file, layered: its bases, the scenario's own settings, then the user's overrides."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from doomq.bundled import bundled_scenarios
from doomq.errors import InputError, unknown
from doomq.files import canonical, place, read_toml
from doomq.recipe.settings import Recipe

NAMED = Path(__file__).parent / "named"


def named_recipes() -> list[str]:
    return sorted(path.stem for path in NAMED.glob("[!_]*.toml"))


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` texts as settings. A value is TOML, or else plain text."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {assignment!r}")
        try:
            overrides[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            text = text.strip()
            overrides[key] = re.findall(r"\w+", text) if re.fullmatch(r"\[[A-Za-z][\w\s,]*\]", text) else text
    return overrides


def load_recipe(source: str | Path, scenario: str | None, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """The resolved recipe. `scenario` is a bundled scenario's name, or None for a user's own."""
    settings: dict[str, Any] = {}
    origins: dict[str, Path | None] = {}
    for path, layer in [*_layers(_find(source, Path()), scenario, ()), (None, overrides or {})]:
        for key, value in layer.items():
            name, _, entry = key.partition(".")
            name = canonical(name)
            if name not in Recipe.model_fields:
                raise InputError(f"{place(path, key)}{unknown('setting', key, Recipe.model_fields)}")
            if entry:
                if not isinstance(settings.get(name, Recipe.model_fields[name].default), dict):
                    raise InputError(f"{place(path, key)}{name} has no entries, so {key} cannot be set")
                value = {**settings.get(name, {}), entry.strip().upper(): value}
            settings[name], origins[name] = value, path
    return validate(settings, origins)


def validate(settings: Mapping[str, Any], origins: Mapping[str, Path | None] | None = None) -> Recipe:
    try:
        return Recipe.model_validate(settings)
    except ValidationError as error:
        problems = error.errors()
        where = problems[0]["loc"][:1]
        why = " or ".join(dict.fromkeys(p["msg"] for p in problems if p["loc"][:1] == where))
        why = why.replace("Value error, ", "").replace("Input should", "should")
        if not where:
            raise InputError(why) from None
        name = str(where[0])
        raise InputError(f"{place((origins or {}).get(name), name)}{name} = {settings[name]!r}: {why}") from None


def to_toml(recipe: Recipe) -> str:
    return tomli_w.dumps(recipe.model_dump())


def _find(source: str | Path, beside: Path) -> Path:
    name = canonical(str(source))
    if name in named_recipes():
        return NAMED / f"{name}.toml"
    path = beside / Path(source).expanduser()
    if path.is_file() or name.endswith(".toml"):
        return path
    raise unknown("recipe", str(source), named_recipes())


def _layers(path: Path, scenario: str | None, seen: tuple[Path, ...]) -> list[tuple[Path, dict[str, Any]]]:
    if path.resolve() in seen:
        raise InputError(f"{path}: the recipe is its own base")
    own = read_toml(path)
    if not own:
        raise InputError(f"{path}: the recipe is empty")
    keys = {canonical(key): key for key in own}
    base = own.pop(keys.get("base", ""), None)
    sections = own.pop(keys.get("scenarios", ""), {})
    if not isinstance(sections, dict) or not all(isinstance(section, dict) for section in sections.values()):
        raise InputError(f"{place(path, 'scenarios')}write a scenario's settings under [scenarios.NAME]")
    layers = []
    if base is not None:
        try:
            found = _find(str(base), path.parent)
        except InputError as error:
            raise InputError(f"{place(path, 'base')}{error}") from None
        layers = _layers(found, scenario, (*seen, path.resolve()))
    layers.append((path, {"name": path.stem, **own}))
    for name, section in sections.items():
        if canonical(name) not in bundled_scenarios():
            raise InputError(f"{place(path, name)}{unknown('scenario', name, bundled_scenarios())}")
        if canonical(name) == scenario:
            layers.append((path, section))
    return layers
