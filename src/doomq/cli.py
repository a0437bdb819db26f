"""Arguments in, library calls out. Each command imports what it needs, so that --help is instant."""

import json
import logging
import os
import signal
import sys
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from doomq.errors import WINDOWS, InputError, RunError
from doomq.files import user_path
from doomq.interrupts import Interrupted

if TYPE_CHECKING:
    from doomq.training.train import Run

app = typer.Typer(
    help="Train agents to play Doom from the screen, by deep Q-learning.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

AgentName = Annotated[str, typer.Argument(help="A run's folder, or a shipped agent's name.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Device = Annotated[str, typer.Option(help="auto, cpu or cuda.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would run, and write nothing.")]
Overrides = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a setting.")]
TrustCode = Annotated[bool, typer.Option("--trust-code", help="Let a stored run's own Python code run.")]
OtherScenario = Annotated[str | None, typer.Option(help="Play this one instead of the agent's own.")]
Weights = Annotated[str, typer.Option(metavar="last|best|STEP", help="Which of a run's weights.")]
Steps = Annotated[int | None, typer.Option(help="The run's total steps; schedules stretch to fit.")]
Unaided = Annotated[
    bool, typer.Option("--unaided", help="Learn from the scenario's reward and the agent's view alone.")
]
OpenPort = Annotated[
    bool, typer.Option("--open-port", help="Go on even where the game cannot be kept from other machines.")
]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"doomq {version('doomq')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


@app.command()
def train(
    scenarios: Annotated[
        list[str], typer.Argument(metavar="SCENARIO...", help="Bundled scenarios' names, or paths of .cfg files.")
    ],
    recipe: Annotated[
        str | None, typer.Option(help="A recipe's name, or the path of a .toml; by default fast.")
    ] = None,
    init: Annotated[str | None, typer.Option(metavar="AGENT", help="Start from this run or shipped agent.")] = None,
    overrides: Overrides = None,
    unaided: Unaided = False,
    steps: Steps = None,
    minutes: Annotated[float | None, typer.Option(help="Choose the steps to take about this long.")] = None,
    seed: Annotated[int, typer.Option(help="The same seed, steps and machine give the same weights.")] = 0,
    device: Device = "auto",
    out: Annotated[Path | None, typer.Option(help="The run's folder; by default a new one under runs/.")] = None,
    report: Annotated[bool, typer.Option(help="Leave a video and a report in the folder.")] = True,
    trust_code: TrustCode = False,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Train an agent, then score it."""
    from doomq import seeds
    from doomq.recipe.loading import to_toml
    from doomq.training import train as runs
    from doomq.training.plan import checked_device, describe, warnings_for

    scenario: Any = scenarios if len(scenarios) > 1 else scenarios[0]
    settings = _settings(overrides, unaided)
    if dry_run:
        blueprint = runs.prepare(scenario, recipe, settings, steps, minutes, init, trust_code)
        seeds.checked(seed), checked_device(device)
        if minutes:
            raise InputError("--minutes takes a measurement, which --dry-run does not; use --steps")
        plan = describe(blueprint)
        for warning in warnings_for(blueprint):
            logging.getLogger("doomq").warning("%s", warning)
        figures = "".join(f"# {name}: {value:,}\n" for name, value in plan.items() if type(value) is int)
        return _show(
            as_json, plan, f"{to_toml(blueprint.recipe)}\n{figures}# aids: {', '.join(blueprint.aids) or 'none'}"
        )
    run = runs.train(
        scenario, recipe=recipe, settings=settings, steps=steps, minutes=minutes,
        seed=seed, device=device, out=out, report=report, init=init, trust_code=trust_code,
    )  # fmt: skip
    _show_run(as_json, run)


@app.command()
def resume(
    run: Annotated[Path, typer.Argument(help="The run's folder.")],
    steps: Steps = None,
    device: Annotated[str | None, typer.Option(help="auto, cpu or cuda; by default as before.")] = None,
    report: Annotated[bool, typer.Option(help="Leave a video and a report in the folder.")] = True,
    trust_code: TrustCode = False,
    as_json: Json = False,
) -> None:
    """Carry on with a stopped run, or extend a finished one."""
    from doomq.training import train as runs

    _show_run(as_json, runs.resume(run, steps=steps, device=device, report=report, trust_code=trust_code))


@app.command("eval")
def evaluate(
    agent: AgentName,
    episodes: Annotated[int, typer.Option(help="How many to play.")] = 100,
    seed: Annotated[int, typer.Option(help="The first episode's seed; the others count up.")] = 0,
    scenario: OtherScenario = None,
    overrides: Overrides = None,
    tics: Annotated[int | None, typer.Option(help="Another time limit.")] = None,
    epsilon: Annotated[float | None, typer.Option(help="The chance of a random action.")] = None,
    dropout: Annotated[bool, typer.Option("--dropout", help="Leave dropout on.")] = False,
    weights: Weights = "last",
    record: Annotated[Path | None, typer.Option(metavar="DIR", help="Write each episode there, for NumPy.")] = None,
    trust_code: TrustCode = False,
    as_json: Json = False,
) -> None:
    """Score an agent on the scenario's own reward."""
    from doomq.evaluation.evaluate import evaluate

    result = evaluate(
        agent,
        episodes=episodes,
        seed=seed,
        scenario=scenario,
        tics=tics,
        epsilon=epsilon,
        dropout=dropout,
        weights=weights,
        record=record,
        trust_code=trust_code,
        settings=_settings(overrides),
    )
    _show(as_json, result, _score(result))


@app.command()
def watch(
    agent: AgentName,
    seed: Annotated[int, typer.Option(help="The episode's seed, as in eval.")] = 0,
    scenario: OtherScenario = None,
    overrides: Overrides = None,
    out: Annotated[Path | None, typer.Option(help="An .mp4 or .gif; by default AGENT-seedS.mp4.")] = None,
    weights: Weights = "last",
    live: Annotated[bool, typer.Option("--live", help="Show it in a window, and write no video.")] = False,
    saliency: Annotated[
        bool, typer.Option("--saliency", help="Add the agent's picture, and what it looks at.")
    ] = False,
    trust_code: TrustCode = False,
    as_json: Json = False,
) -> None:
    """Write a video of an episode, with the agent's action values beside it."""
    from doomq.evaluation.watch import Showing, watch

    if live and out:
        raise InputError("give --live or --out, not both")
    video = None if live else user_path(out or f"{user_path(agent).resolve().name}-seed{seed}.mp4")
    result = watch(
        agent, seed, Showing(video, saliency=saliency), weights=weights, scenario=scenario,
        settings=_settings(overrides), trust_code=trust_code, progress=True,
    )  # fmt: skip
    _show(as_json, result, _score(result) + (f"\nwrote {video}" if video else ""))


@app.command()
def compare(
    a: AgentName,
    b: AgentName,
    episodes: Annotated[int, typer.Option(help="How many each plays.")] = 100,
    seed: Annotated[int, typer.Option(help="The first episode's seed; the others count up.")] = 0,
    scenario: OtherScenario = None,
    overrides: Overrides = None,
    trust_code: TrustCode = False,
    as_json: Json = False,
) -> None:
    """Play two agents on the same episodes, and say which is better."""
    from doomq.evaluation.compare import compare

    result = compare(a, b, episodes, seed, scenario, _settings(overrides), trust_code)
    measure, (low, high) = result["measure"], result["interval"]
    lines = [
        f"{result[side]['agent']}: {measure.replace('_', ' ')} {result[side]['mean'][measure]:.5g}" for side in "ab"
    ]
    lines.append(f"difference {result['difference']:+.4g}, with a 95% interval from {low:+.4g} to {high:+.4g}")
    _show(as_json, result, "\n".join([*lines, result["verdict"], result["caveat"]]))


@app.command()
def play(
    scenario: Annotated[str, typer.Argument(help="A bundled scenario's name, or the path of a .cfg.")],
    record: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the episodes there, to teach with.")] = None,
    against: Annotated[list[str] | None, typer.Option(metavar="AGENT", help="An opponent; repeat for more.")] = None,
    episodes: Annotated[int, typer.Option(help="How many to play.")] = 1,
    seed: Annotated[int, typer.Option(help="The first episode's seed; the others count up.")] = 0,
    overrides: Overrides = None,
    trust_code: TrustCode = False,
    open_port: OpenPort = False,
    as_json: Json = False,
) -> None:
    """Play a scenario yourself, in a window."""
    from doomq.arena.person import play

    result = play(
        scenario, _settings(overrides), episodes=episodes, seed=seed, record=record, against=against or [],
        trust_code=trust_code, open_port=open_port,
    )  # fmt: skip
    measure, count = result["measure"].replace("_", " "), len(result["seeds"])
    lines = [f"{name}: {measure} {sum(own) / count:.5g}" for name, own in result["scores"].items() if own]
    lines += [f"Each is the mean of the same {count} episodes."] * (count > 1)
    lines += [f"You left at tic {result['left_at']}, so the others stopped there too."] * bool(result["left_at"])
    _show(as_json, result, "\n".join(lines) or "You left before the game began.")


@app.command()
def match(
    agents: Annotated[list[str], typer.Argument(metavar="AGENT AGENT...", help="Runs' folders, or shipped agents.")],
    scenario: Annotated[str, typer.Option(help="A scenario whose maps have deathmatch starts.")] = "cig",
    matches: Annotated[
        int | None, typer.Option(help="In a round robin, for each pair; by default ten or more for each agent.")
    ] = None,
    seed: Annotated[int, typer.Option(help="The first match's seed; the others count up.")] = 0,
    overrides: Overrides = None,
    out: Annotated[Path | None, typer.Option(help="The tournament's folder; by default under tournaments/.")] = None,
    trust_code: TrustCode = False,
    open_port: OpenPort = False,
    as_json: Json = False,
) -> None:
    """Play agents against each other, and rank them. Run it again to finish or grow the tournament."""
    from doomq.arena.tournament import hold_tournament

    result = hold_tournament(
        agents, scenario, _settings(overrides), matches=matches, seed=seed, out=out,
        trust_code=trust_code, open_port=open_port,
    )  # fmt: skip
    row = "{agent}: rating {rating:.2f} (95% interval {interval[0]:.2f} to {interval[1]:.2f}), "
    row += "wins {wins} of {matches}, frags {frags}, forfeits {forfeits}"
    lines = [f"{place}. {row.format(**own)}" for place, own in enumerate(result["ranking"], 1)]
    _show(as_json, result, "\n".join([*lines, *result["verdict"], f"wrote {result['page']}"]))


@app.command()
def export(
    agent: AgentName,
    out: Annotated[Path, typer.Option(help="The .onnx file.")],
    weights: Weights = "last",
    trust_code: TrustCode = False,
) -> None:
    """Write an agent as one ONNX file, which plays without doomq or torch."""
    from doomq.store.agent_file import open_agent

    if (out := user_path(out)).suffix.lower() != ".onnx" or out.is_dir():
        raise InputError(f"{out}: the file's name must end in .onnx")
    if not find_spec("onnx"):
        raise InputError("export needs doomq's `onnx` extra, which is not installed")
    stored = open_agent(agent, trust_code, weights)
    from doomq.evaluation.export import export

    out.parent.mkdir(parents=True, exist_ok=True)
    export(stored, out)
    print(out)


@app.command()
def sweep(
    study: Annotated[str, typer.Argument(help="A bundled study's name, or the path of a .toml.")],
    out: Annotated[Path | None, typer.Option(help="The study's folder; by default studies/NAME.")] = None,
    overrides: Overrides = None,
    unaided: Unaided = False,
    only: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="Pick cells; repeat for more.")] = None,
    jobs: Annotated[int | None, typer.Option(help="Runs at a time; by default as cores and memory allow.")] = None,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster.")] = None,
    device: Device = "auto",
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Run a grid of settings and seeds. Run it again to finish or grow it."""
    from doomq.recipe.loading import parse_overrides
    from doomq.study.sweep import describe_runs, sweep

    picks: dict[str, list[Any]] = {}
    for key, value in (pair for pick in only or [] for pair in parse_overrides([pick]).items()):
        picks.setdefault(key, []).append(value)
    settings = _settings(overrides, unaided)
    result = sweep(study, out=out, settings=settings, only=picks, jobs=jobs, ray=ray, device=device, dry_run=dry_run)
    _show(as_json, {"study": str(result.study), "runs": result.runs}, describe_runs(result.runs))
    if not dry_run and (failed := sum(run["status"] != "finished" for run in result.runs)):
        raise RunError(f"{failed} of {len(result.runs)} runs failed")


@app.command()
def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Runs, studies, or folders of them.")],
    out: Annotated[Path | None, typer.Option(help="The page; by default report.html in a lone DIR, or here.")] = None,
) -> None:
    """Write one self-contained page, with its tables as CSV and its figures as SVG."""
    from doomq.report.page import write_report

    folders = [user_path(folder) for folder in folders]
    page = user_path(out) if out else (folders[0] if len(folders) == 1 else Path()) / "report.html"
    write_report(folders, page)
    print(page)


@app.command("list")
def list_names(as_json: Json = False) -> None:
    """List the bundled scenarios, recipes, agents and studies."""
    from doomq import bundled
    from doomq.env.scenario import needs_of
    from doomq.recipe.loading import load_recipe, named_recipes

    names = {
        "scenarios": list(bundled.bundled_scenarios()),
        "recipes": named_recipes(),
        "agents": list(bundled.shipped_agents()),
        "studies": list(bundled.bundled_studies()),
    }
    described = [f"{name:10} {load_recipe(name, None).about}" for name in named_recipes()]
    needs = {name: why for name in names["scenarios"] if (why := needs_of(name))}
    marked = [f"{name:12} cannot train: {needs[name]}" if name in needs else name for name in names["scenarios"]]
    listed = {**names, "scenarios": marked, "recipes": described}
    _show(
        as_json, {**names, "needs": needs}, "\n\n".join("\n  ".join([kind, *lines]) for kind, lines in listed.items())
    )


def _settings(overrides: list[str] | None, unaided: bool = False) -> dict[str, Any]:
    from doomq.recipe.loading import parse_overrides

    settings = parse_overrides(overrides or [])
    if unaided and settings.setdefault("unaided", True) is not True:
        raise InputError("give --unaided or --set unaided, not both")
    return settings


def _score(result: dict[str, Any]) -> str:
    if "scenarios" in result:
        return "\n".join(f"{name}: {_score(own)}" for name, own in result["scenarios"].items())
    count, parts = len(result["episodes"]), []
    match = result["mean"].get("frags") or any(episode.get("deaths", 0) > 1 for episode in result["episodes"])
    further = [*["frags", "deaths"] * bool(match), *(name for name in ("won", "exit") if result["mean"].get(name))]
    for name in ("return", "kills", *further, "tics", "mean_health", *filter(str.isupper, result["mean"])):
        spread = f" ± {result['std'][name]:.3g}" if count > 1 else ""
        parts.append(f"{name.replace('_', ' ')} {result['mean'][name]:.5g}{spread}")
    if result.get("kills_per_shot") is not None:
        parts.append(f"kills per shot {result['kills_per_shot']:.2f}")
    return f"{', '.join(parts)} ({f'mean ± standard deviation of {count} episodes' if count > 1 else 'one episode'})"


def _show_run(as_json: bool, run: "Run") -> None:
    text = f"{run.run}: {run.steps:,} steps and {run.updates:,} updates in {run.seconds:.0f} s\n{_score(run.eval)}"
    _show(as_json, asdict(run) | {"run": str(run.run)}, text)


def _show(as_json: bool, content: dict[str, Any], text: str) -> None:
    print(json.dumps(content) if as_json else text)


def _interrupt(number: int, _: object) -> None:
    raise Interrupted(number)


def _leave(status: int, words: object = "") -> NoReturn:
    """The exit status holds even if nobody is listening any more."""
    for stream, text in [(sys.stdout, ""), (sys.stderr, f"{words}\n" if words else "")]:
        try:
            print(text, end="", file=stream, flush=True)
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(status)


def main() -> None:
    if sys.platform == "win32":
        _leave(2, f"error: {WINDOWS}")
    # Idle OpenMP threads otherwise spin for milliseconds, on cores that engines or another run could use.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if logging.lastResort:  # which follows sys.stderr, and so prints above the live bar
        logging.lastResort.setFormatter(logging.Formatter("warning: %(message)s"))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, _interrupt)
    try:
        app(prog_name="doomq")
    except SystemExit as exit:
        # Typer turns any KeyboardInterrupt into a silent exit, and ours has something to say.
        stop = exit.__context__ and exit.__context__.__context__
        if not isinstance(stop, Interrupted):
            raise
        _leave(128 + stop.number, str(stop) or "stopped")
    except (InputError, RunError, OSError) as error:
        _leave(2 if isinstance(error, InputError) else 1, f"error: {error}")
