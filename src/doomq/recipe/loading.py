"""Recipes by name or from a file, layered: its bases, the scenario's own settings, then the user's overrides."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit
from pydantic import ValidationError

from doomq.bundled import KINDS, bundled_scenarios
from doomq.errors import InputError, unknown
from doomq.files import canonical, place, read_text, user_path
from doomq.recipe.explain import MEANINGS, explain
from doomq.recipe.settings import Recipe
from doomq.recipe.toml import flattened, parse_value, read_toml, unique
from doomq.store.migrations import FORMAT, check_format, recipe_heading, upgrade_recipe

log = logging.getLogger("doomq")
NAMED = Path(__file__).parent / "named"
MAX_BASES = 32
# Settings that a release had, each with its upgrade step. Stored recipes are upgraded by store/migrations.py instead.
_BY_SCORE = "a teacher now fades as the agent's score nears its own, so leave it out"
_ONE_LOSS = "for 0 write teacher=none, and for any other value set teacher_loss to twice that"
RETIRED = {"aim_loss": _ONE_LOSS, "route_loss": _ONE_LOSS}
RETIRED |= dict.fromkeys(["aim_until", "aim_steps", "route_until"], _BY_SCORE)


class Layer(NamedTuple):
    settings: Mapping[str, Any]
    path: Path | None = None
    chosen: bool = True  # by the user, and not by a named recipe or a stored run
    section: str = ""


def named_recipes() -> list[str]:
    return sorted(path.stem for path in NAMED.glob("[!_]*.toml"))


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` texts as settings. The last one for a key counts."""
    overrides: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {assignment!r}")
        key, value = canonical(key), parse_value(text)
        if (earlier := overrides.pop(key, value)) != value:
            log.warning("%s is set twice; %r is used, and not %r", key, value, earlier)
        overrides[key] = value
    return overrides


def load_recipe(source: str | Path, scenario: str | None, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """The resolved recipe, with the section of a bundled scenario's name. A run also gets those of its kinds."""
    return validate(*merge([*read_layers(source, [scenario] if scenario else []), Layer(overrides or {})]))


def read_layers(source: str | Path, sections: list[str]) -> list[Layer]:
    return _layers(_find(source, Path()), sections, ())


def merge(layers: Iterable[Layer]) -> tuple[dict[str, Any], dict[str, Layer]]:
    """The settings, and the layer that each came from last."""
    settings: dict[str, Any] = {}
    origins: dict[str, Layer] = {}
    for layer in layers:
        for key, value in flattened(layer.settings, layer.path).items():
            name, _, entry = (part.strip() for part in key.partition("."))
            if name in RETIRED:
                raise InputError(f"{place(layer.path, key)}{name} is no longer a setting; {RETIRED[name]}")
            if name not in Recipe.model_fields:
                raise InputError(f"{place(layer.path, key)}{unknown('setting', key, Recipe.model_fields)}")
            if entry:
                if not isinstance(table := settings.get(name, Recipe.model_fields[name].default), dict):
                    raise InputError(f"{place(layer.path, key)}{name} has no entries, so {key} cannot be set")
                value = {**table, entry: value}
            elif isinstance(value, dict):
                value = unique(value.items(), layer.path)
            settings[name], origins[name] = value, layer
    return settings, origins


def validate(settings: Mapping[str, Any], origins: Mapping[str, Layer] | None = None) -> Recipe:
    try:
        return Recipe.model_validate(settings)
    except ValidationError as error:
        raise _explained(error, settings, origins or {}) from None


def to_toml(recipe: Recipe) -> str:
    """The count tells a file that has lost lines from one that was written before a setting came."""
    return f"# format {FORMAT}, {len(Recipe.model_fields)} settings\n{tomlkit.dumps(recipe.model_dump())}"


def _explained(error: ValidationError, settings: Mapping[str, Any], origins: Mapping[str, Layer]) -> InputError:
    if not (where := error.errors()[0]["loc"]):
        return InputError(explain(error, Recipe))
    name = str(where[0])
    at = place(origins[name].path if name in origins else None, name)
    meaning = f"; {name} is {MEANINGS[name]}" if name in MEANINGS else ""
    return InputError(f"{at}{name} = {settings[name]!r:.200}: {explain(error, Recipe)}{meaning}")


def _find(source: str | Path, beside: Path) -> Path:
    name = canonical(str(source))
    if name in named_recipes():
        return NAMED / f"{name}.toml"
    path = beside / user_path(source)
    if path.is_file() or name.endswith(".toml"):
        return path
    raise unknown("recipe", str(source), named_recipes())


def _layers(path: Path, wanted: list[str], seen: tuple[Path, ...]) -> list[Layer]:
    if path.resolve() in seen or len(seen) > MAX_BASES:
        raise InputError(f"{path}: the recipe is its own base, or has over {MAX_BASES}")
    own = unique(read_toml(path).items(), path)
    if not own:
        raise InputError(f"{path}: the recipe is empty")
    base, sections = own.pop("base", []), own.pop("scenarios", {})
    if not isinstance(sections, dict) or not all(isinstance(section, dict) for section in sections.values()):
        raise InputError(f"{place(path, 'scenarios')}write a scenario's settings under [scenarios.NAME]")
    # A stored recipe lists every setting, used or not.
    chosen = path.parent != NAMED and len(own) < len(Recipe.model_fields) * 3 / 4
    if not base and (heading := recipe_heading(read_text(path), own)):
        check_format(path, heading[0])
        own, chosen = upgrade_recipe(heading[0], {"name": path.stem, **own}), len(own) < heading[1] * 3 / 4
    layers = []
    for name in base if isinstance(base, list) else [base]:
        try:
            found = _find(str(name), path.parent)
        except InputError as error:
            raise InputError(f"{place(path, 'base')}{error}") from None
        layers += _layers(found, wanted, (*seen, path.resolve()))
        if len(layers) > MAX_BASES:
            raise InputError(f"{path}: the recipe has over {MAX_BASES} bases")
    layers.append(Layer({"name": path.stem, **own}, path, chosen))
    sections = unique(sections.items(), path)
    for name, section in sections.items():
        if name not in (known := [*bundled_scenarios(), *KINDS]):
            raise InputError(f"{place(path, name)}{unknown('scenario', name, known)}")
        if chosen and name not in wanted:
            _check_each(Layer(section, path))
    return layers + [Layer(sections[name], path, chosen, name) for name in wanted if name in sections]


def _check_each(layer: Layer) -> None:
    """Its names and values, though not how they go together."""
    settings, origins = merge([layer])
    try:
        Recipe.model_validate(settings)
    except ValidationError as error:
        if error.errors()[0]["loc"]:
            raise _explained(error, settings, origins) from None
