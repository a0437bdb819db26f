"""Two agents on the same episodes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from doomq import seeds
from doomq.arguments import whole
from doomq.env.config import EnvConfig
from doomq.errors import InputError
from doomq.evaluation.evaluate import games_for
from doomq.evaluation.play import EvaluationOptions, play_episodes, summarise
from doomq.machine import allowed_cores
from doomq.statistics import episodes_needed, paired_interval
from doomq.store.agent_file import open_agent
from doomq.store.provenance import changes
from doomq.workers.pool import Pool

CAVEAT = (
    "This compares two agents, not two methods: another training seed gives another agent. For methods, run a study."
)


def compare(
    a: str | Path,
    b: str | Path,
    episodes: int,
    seed: int,
    scenario: str | None,
    settings: Mapping[str, Any],
    trust_code: bool,
) -> dict[str, Any]:
    """The difference is A's score less B's."""
    episode_seeds = seeds.evaluation(seed, whole("episodes", episodes, 2, 100_000))
    agents = [open_agent(agent, trust_code) for agent in (a, b)]
    games = [games_for(agent, scenario, None, settings) for agent in agents]
    if len(games[0]) != len(games[1]):
        raise InputError(f"{a} and {b} were trained on different numbers of scenarios; choose one with --scenario")
    if changed := [own for pair in zip(*games, strict=True) for own in changes(*map(_conditions, pair))]:
        raise InputError(
            f"they play different games: {a} has {'; '.join(changed)}; choose one with --scenario and --set"
        )
    played = []
    for agent, game in zip(agents, games, strict=True):
        with Pool(game, agent.architecture, allowed_cores()) as pool:
            options = EvaluationOptions(agent.recipe.test_epsilon)
            played.append(
                {(e.get("scenario"), e["seed"]): e for e in play_episodes(pool, agent.weights, episode_seeds, options)}
            )
    measure, shared = games[0][0].measure, sorted(played[0].keys() & played[1].keys())
    results = [summarise([own[seed] for seed in shared]) for own in played]
    differences = [played[0][seed][measure] - played[1][seed][measure] for seed in shared]
    low, high = paired_interval(differences)
    needed = episodes_needed(differences) if low <= 0 <= high else None
    verdict = (
        f"{a if low > 0 else b} is better" if low > 0 or high < 0
        else "they score the same on every episode" if not any(differences)
        else f"cannot tell; about {needed:,} episodes would" if needed
        else "cannot tell; any difference is tiny"
    )  # fmt: skip
    difference = results[0]["mean"][measure] - results[1]["mean"][measure]
    return {
        "a": {"agent": str(a), **results[0]}, "b": {"agent": str(b), **results[1]}, "measure": measure,
        "difference": difference, "interval": [low, high], "episodes_needed": needed, "verdict": verdict,
        "caveat": CAVEAT,
    }  # fmt: skip


def _conditions(game: EnvConfig) -> dict[str, Any]:
    rules = {key: value for key, value in game.scenario.rules.items() if not key.startswith("available_")}
    wads = {role: digest[:8] for role, digest in game.scenario.hashes().items()}
    maps, _, bots = game.stages[-1]
    played = {"doom_map": maps, "doom_skill": game.skill, "episode_timeout": game.time_limit}
    return {"wads": wads, **rules, **played, "bots": bots, "measure": game.measure}
