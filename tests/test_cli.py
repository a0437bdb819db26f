import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from helpers import doomq_json, planned, run_doomq
from PIL import Image
from typer.testing import CliRunner

import doomq
from doomq import cli
from doomq.bundled import measure_of, shipped_agents
from doomq.store.agent_file import open_agent


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("doomq.cli", "torch numpy vizdoom"),
        ("doomq.report.page", "torch vizdoom"),
        ("doomq.workers.worker, doomq.workers.collector, doomq.evaluation.evaluate", "torch"),
    ],
)
def test_light_parts_do_not_import_the_heavy_ones(module, absent):
    code = f"import sys, {module}; print(*set({absent.split()}) & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train basik", "nearest: basic"),
        ("train basic --recipe c51", "nearest: c51m"),
        ("train basic --set bach=3", "nearest: batch"),
        ("train basic --steps 0", "steps = 0"),
        ("train basic --steps 5 --minutes 1", "not both"),
        ("train basic --unaided --set unaided=false", "not both"),
        ("train basic --device gpu", "unknown device"),
        ("train basic --set replay=200000000 --set picture=32x32", "GB"),
        ("train ~nouser/a.cfg", "no such user"),
        ("train basic --out ~nouser/run", "no such user"),
        ("sweep akimov --ray ray://127.0.0.1:1", "Ray Client"),
        ("eval nowhere", "not a run's folder"),
        ("resume .", "not a run"),
        ("report .", "holds no runs"),
        ("sweep akimof", "nearest: akimov"),
    ],
)
def test_bad_input_exits_2_with_one_line_and_writes_nothing(arguments, message):
    done = run_doomq(*arguments.split())
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1) and message in done.stderr
    assert not list(Path().iterdir())


def test_dry_run_describes_the_run_and_writes_nothing():
    plan = doomq_json("train", "basic", "--recipe", "dqn", "--set", "ratio=4:1", "--dry-run")
    assert (plan["steps"], plan["updates"], plan["settings"]["ratio"]) == (42_000, 168_000, "4:1")
    assert plan["parameters"] == 296 + 584 + 193 * 128 + 129 * 8 and plan["replay_bytes"] == 10_000 * (1350 + 20)
    assert not list(Path().iterdir())


def test_the_version_is_shown():
    assert run_doomq("--version").stdout == f"doomq {version('doomq')}\n"


def test_train_hands_over_its_scenarios_and_prints_a_score_for_each(monkeypatch):
    scores, asked = {name: doomq.evaluate("basic", episodes=1, seed=seed) for seed, name in enumerate("ab")}, []

    def train(scenario, settings, **_):
        asked.append((scenario, settings))
        return doomq.Run(Path("run"), 1, 1, 1.0, {"scenarios": scores}, [])

    monkeypatch.setattr("doomq.training.train.train", train)
    _, several = (CliRunner().invoke(cli.app, line.split()) for line in ("train a", "train a b --unaided"))
    assert asked == [("a", {}), (["a", "b"], {"unaided": True})]
    assert [line.split(",")[0] for line in several.stdout.splitlines()[1:]] == [
        f"{name}: return {own['mean']['return']:g}" for name, own in scores.items()
    ]


def test_list_names_what_is_bundled():
    names = doomq_json("list")
    assert "basic" in names["scenarios"] and {"fast", "c51m"} <= set(names["recipes"]) and "akimov" in names["studies"]


def test_watch_writes_a_gif_of_the_scored_episode(small_run):
    result = doomq_json("watch", small_run.run, "--seed", 1, "--out", "clips/play.gif")
    assert result["episodes"] == small_run.eval["episodes"][1:2]
    assert Image.open("clips/play.gif").size == (496, 240)


def test_resuming_a_finished_run_reports_it(small_run):
    assert doomq_json("resume", small_run.run) == vars(small_run) | {"run": str(small_run.run)}


def test_a_spread_is_labelled_and_one_episode_has_none():
    one, two = (run_doomq("eval", "basic", "--episodes", count).stdout for count in (1, 2))
    assert "±" not in one and "mean ± standard deviation of 2 episodes" in two


@pytest.mark.parametrize("name", shipped_agents())
def test_every_shipped_agent_clearly_beats_random_play(name):
    length = {"tics": 1200} if name in ("cig", "freedoom2") else {}
    measure = measure_of(name, bots=name == "cig")
    ours, random = doomq.evaluate(name, episodes=4, **length), doomq.evaluate(name, episodes=9, epsilon=1, **length)
    assert ours["mean"][measure] > random["mean"][measure] + 3 * random["std"][measure] / 9**0.5


def test_a_shipped_agent_plays_by_its_scenarios_name():
    result = doomq_json("eval", "Defend-The-Center", "--episodes", 2)
    assert result["mean"]["kills"] > 10
    assert 0.5 < result["kills_per_shot"] == result["mean"]["kills"] / result["mean"]["shots"] <= 1


@pytest.mark.parametrize("name", shipped_agents())
def test_every_shipped_agent_loads_and_is_small(name):
    assert doomq.load(name).frame_skip > 0 and shipped_agents()[name].stat().st_size < 3e6


@pytest.mark.parametrize("name", shipped_agents())
def test_the_manuals_command_has_the_shipped_agents_network_and_learner(name):
    file = Path(__file__).parent.parent / "benchmarks/agents" / f"{name}.toml"
    blueprint, shipped = planned(name, file if file.exists() else "fast"), open_agent(name)
    aids = {"teacher", "teacher_loss", "search", "hints", "shaping", "shaping_rise", "shaping_fall", "death_reward"}
    labels = {"name", "about", "joint_actions", "steps", *aids}
    assert blueprint.env.view.spec.inputs == shipped.view.spec.inputs
    assert blueprint.recipe.model_dump(exclude=labels) == shipped.recipe.model_dump(exclude=labels)
