"""Agents against each other. The folder keeps each match as it ends, so the same command carries on from there."""

import base64
import hashlib
import json
import logging
import math
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import jinja2
import pydantic

from doomq import seeds
from doomq.arena import deathmatch
from doomq.arena.players import enter, game_of, names_of
from doomq.arena.process import Forfeit, Turn
from doomq.arena.ranking import Match, rank
from doomq.arguments import whole
from doomq.env.config import EnvConfig
from doomq.env.levels import level_of
from doomq.errors import InputError, RunError
from doomq.files import read_json, refuse_links, user_path, write_atomically
from doomq.progress import Progress
from doomq.recordings.files import make_folder
from doomq.store.agent_file import StoredAgent
from doomq.store.folder import exclusive, is_vacant, json_bytes, slug

log = logging.getLogger("doomq")
USUAL_MATCHES = 10  # for each agent
_ATTEMPTS = 3
_STATE, _PAGE = "tournament.json", "tournament.html"


class _StoredMatch(pydantic.BaseModel):
    seed: int
    map: str
    frags: dict[str, int]  # in the order of their starts
    forfeits: dict[str, str]  # and why


def hold_tournament(
    sources: Sequence[str],
    scenario: str,
    settings: Mapping[str, Any],
    *,
    matches: int | None = None,
    seed: int = 0,
    out: Path | None = None,
    trust_code: bool = False,
    open_port: bool = False,
) -> dict[str, Any]:
    """What `doomq match --json` prints."""
    if len(sources) < 2:
        raise InputError("a match needs at least two agents; one may be named twice")
    config, names = game_of(scenario, settings, against_agents=True), names_of(sources)
    schedule = _schedule(names, deathmatch.seats_for(config, 2), matches, seed)
    deathmatch.check_privacy(open_port)
    entrants: dict[str, StoredAgent | str] = {}  # or why it cannot play
    for name, source in zip(names, sources, strict=True):
        try:
            entrants[name] = enter(source, config.scenario, trust_code)
        except Forfeit as why:
            entrants[name] = str(why)
    terms = _terms(config, names, sources, seed)
    digest = hashlib.sha256(json.dumps(terms).encode()).hexdigest()[:8]
    folder = user_path(out or f"tournaments/{slug(config.scenario.name)}-{digest}")
    _played_in(folder, terms, len(schedule))  # any refusal comes before anything is written
    make_folder(folder)
    with exclusive(folder, "tournament"), Progress(True) as bar:
        played = _played_in(folder, terms, len(schedule))

        def show(_: Any, turn: Turn) -> None:
            done, total = len(played) * config.time_limit + turn.tic, len(schedule) * config.time_limit
            bar.show(done, total, f"match {len(played) + 1} of {len(schedule)}, tic {turn.tic:,}")

        while True:
            write_atomically(folder / _STATE, json_bytes({"terms": terms, "matches": played}))
            best = _best(played)
            for film in set(folder.glob("match-*.mp4")) - {_film(folder, best)}:
                film.unlink()
            if len(played) == len(schedule):
                break
            match_seed, table = schedule[len(played)]
            seated, film = {name: entrants[name] for name in table}, _film(folder, len(played)).absolute()
            played.append(_play(config, match_seed, seated, open_port, show, film))
        result = {"scenario": config.scenario.name, "matches": played, **rank(names, played)}
        _write_page(folder, result, config, best)
    return result | {"page": str(folder / _PAGE)}


def _schedule(names: list[str], seats: int, matches: int | None, seed: int) -> list[tuple[int, list[str]]]:
    """Each match's seed, and its agents in the order of their starts. More matches only add to the end."""
    tables = [names] if len(names) <= seats else list(map(list, combinations(names, 2)))
    usual = 2 * math.ceil(USUAL_MATCHES / 2 / sum(names[0] in table for table in tables))
    schedule = []
    for turn, own in enumerate(
        seeds.evaluation(seed, usual if matches is None else whole("matches", matches, 1, 1000))
    ):
        for number, table in enumerate(tables):
            first = (turn + number) % len(table)
            schedule.append((own, table[first:] + table[:first]))
    return schedule


def _terms(config: EnvConfig, names: list[str], sources: Sequence[str], seed: int) -> dict[str, Any]:
    """All that must stay the same for a tournament to be carried on."""
    agents = []
    for name, path in zip(names, map(user_path, sources), strict=True):
        files = [file for file in (path, path / "agent.safetensors") if file.is_file()]  # a shipped agent has none
        agents.append([name, *(hashlib.sha256(file.read_bytes()).hexdigest() for file in files)])
    scenario = config.scenario.hashes() | config.scenario.rules
    game = config.stages[-1]._asdict() | {"time_limit": config.time_limit, "seed": seed}
    return json.loads(json.dumps({"agents": agents, "scenario": scenario, **game}))


def _played_in(folder: Path, terms: dict[str, Any], wanted: int) -> list[Match]:
    if is_vacant(folder):
        return []
    if not (file := folder / _STATE).is_file():
        raise InputError(f"{folder} exists and is not an empty folder; choose another --out")
    refuse_links(file, *folder.glob("match-*.mp4"))
    state = read_json(file, remedy := "choose another --out")
    try:
        played = [_StoredMatch(**match).model_dump() for match in state["matches"]]
        differing = [key for key in terms if state["terms"][key] != terms[key]]
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{file} is damaged; {remedy}") from None
    if differing:
        raise InputError(f"{folder} holds a tournament that differs in its {', '.join(differing)}; {remedy}")
    if len(played) > wanted:
        raise InputError(f"{folder} holds {len(played)} matches already; raise --matches, or {remedy}")
    return played


def _play(
    config: EnvConfig,
    seed: int,
    seated: dict[str, StoredAgent | str],
    open_port: bool,
    hear: Callable[..., None],
    film: Path,
) -> Match:
    """After a forfeit, the others play the match again from its start."""
    frags, failures = dict.fromkeys(seated, 0), 0
    while len(able := {name: agent for name, agent in seated.items() if not isinstance(agent, str)}) > 1:
        try:
            frags |= zip(able, deathmatch.play(config, seed, [*able.values()], open_port, hear, film), strict=True)
            break
        except Forfeit as why:
            seated[list(able)[why.seat]] = str(why)
        except RunError as error:
            if (failures := failures + 1) == _ATTEMPTS:
                raise
            log.warning("%s; playing the match again", error)
    forfeits = {name: why for name, why in seated.items() if isinstance(why, str)}
    for name, reason in forfeits.items():
        log.warning("%s forfeits the match: %s", name, reason)
    return {"seed": seed, "map": level_of(config.stages, seed).map, "frags": frags, "forfeits": forfeits}


def _best(played: list[Match]) -> int:
    """The match whose runner-up scored most, or -1 if none was fought."""
    scores = [sorted(frags for name, frags in m["frags"].items() if name not in m["forfeits"]) for m in played]
    return max((n for n, own in enumerate(scores) if len(own) > 1), key=lambda n: scores[n][-2:], default=-1)


def _film(folder: Path, number: int) -> Path:
    return folder / f"match-{number + 1}.mp4"


def _write_page(folder: Path, result: dict[str, Any], config: EnvConfig, best: int) -> None:
    environment = jinja2.Environment(loader=jinja2.PackageLoader("doomq.arena"), autoescape=True)
    film = (file := _film(folder, best)).is_file() and base64.b64encode(file.read_bytes()).decode()
    html = environment.get_template("page.html").render(
        result, film=film, best=best, tics=config.time_limit, bots=config.stages[-1].bots
    )
    write_atomically(folder / _PAGE, html.encode(errors="backslashreplace"))
