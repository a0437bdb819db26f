"""What comes with the installation, found without importing the engine or torch."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

_PACKAGE = Path(__file__).parent
# Of scenario. A recipe can have a section for each.
KINDS = ("gallery", "unarmed", "dodging", "maze", "combat", "match", "level")
_MEASURES = {
    "defend_the_center": "kills",
    "health_gathering_supreme": "mean_health",
    "deathmatch": "kills",
}


def measure_of(scenario: str, bots: int = 0) -> str:
    """What the literature reports for this scenario."""
    return "frags" if bots else _MEASURES.get(scenario, "return")


def followed_by(measure: str) -> str:
    """What shows a run's progress: the return, unless the measure is one that no reward need follow."""
    return "return" if measure in ("kills", "mean_health") else measure


@cache
def engine_folder() -> Path:
    spec = find_spec("vizdoom")
    assert spec and spec.origin, "vizdoom is a dependency"
    return Path(spec.origin).parent


def _by_name(folder: Path, pattern: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted(folder.glob(pattern))}


@cache
def bundled_scenarios() -> dict[str, Path]:
    return _by_name(engine_folder() / "scenarios", "*.cfg")


def shipped_agents() -> dict[str, Path]:
    return _by_name(_PACKAGE / "agents", "*.safetensors")


def bundled_studies() -> dict[str, Path]:
    return _by_name(_PACKAGE / "study" / "bundled", "*.toml")
