"""One agent on several scenarios, and a measure of the user's choice."""

import pytest
from helpers import CLEAN_CFG, SMALL, as_flags, doomq_json, outcome, quietly

import doomq
from doomq.store.folder import RunFolder

SETTINGS = {key: value for key, value in SMALL.items() if key != "players"} | {"replay": 400}


@pytest.fixture
def two(cfg):
    """The second pays a hundred times as much, so that a step shows where it was played."""
    return [cfg(CLEAN_CFG, "mild.cfg"), cfg(CLEAN_CFG.replace("-2", "-200").replace("90", "60"), "harsh.cfg")]


def test_one_agent_learns_on_both_resumes_exactly_and_is_scored_on_each(two, caplog):
    options = {"settings": SETTINGS | {"players": 4}, "steps": 600}
    whole = quietly(two, **options, report=True)
    with pytest.raises(doomq.RunError, match="saved"):
        quietly(two, **options, out="broken", callback=lambda row: row["steps"] > 350 and 1 / 0)
    for file in two:
        file.unlink()
    assert outcome(doomq.resume("broken", progress=False, report=False).run) == outcome(whole.run)
    assert "redrawn" not in caplog.text and "no report" not in caplog.text
    played = [row for row in RunFolder(whole.run).read_metrics() if row["kind"] == "episode"]
    assert {row["scenario"] for row in played} == {"mild", "harsh"}
    assert all((row["return"] < -100 * row["tics"]) == (row["scenario"] == "harsh") for row in played)
    scores = doomq.evaluate("broken", episodes=3)
    assert scores == whole.eval and [len(own["episodes"]) for own in scores["scenarios"].values()] == [3, 3]
    assert doomq_json("compare", "broken", whole.run, "--episodes", 2)["difference"] == 0
    assert doomq.table(whole.run, "runs")[0]["harsh.return"] == scores["scenarios"]["harsh"]["mean"]["return"]
    assert "harsh" in (whole.run / "report.html").read_text()


def test_scenarios_that_cannot_share_an_agent_are_refused_by_name(two):
    for scenarios, why in [
        ([two[0], "health_gathering"], "differ in ATTACK"),
        ([two[0]] * 2, "called mild"),
        ([], "empty"),
    ]:
        with pytest.raises(doomq.InputError, match=why):
            quietly(scenarios)
    assert doomq_json("train", *two, "basic", "--dry-run")["settings"]["players"] == 9


@pytest.mark.parametrize(("asked", "measure"), [("TICS", "tics"), ("ammo2", "AMMO2")])
def test_the_best_weights_and_a_comparison_go_by_the_chosen_measure(asked, measure):
    run = doomq_json("train", "basic", "--steps=300", "--out=run", *as_flags(SMALL | {"measure": asked, "epochs": 3}))
    tests = [
        row["mean"][measure] for row in RunFolder(doomq.files.user_path("run")).read_metrics() if row["kind"] == "test"
    ]
    assert doomq.store.agent_file.open_agent("run", which="best").origin["test"][measure] == max(tests)
    assert measure in run["eval"]["mean"] and doomq.table("run", "runs")[0]["measure"] == measure
    compared = doomq_json("compare", "run", "basic", "--episodes=2", f"--set=measure={asked}")
    assert compared["difference"] == compared["a"]["mean"][measure] - compared["b"]["mean"][measure]
    with pytest.raises(doomq.InputError, match="nearest: kills"):
        quietly("basic", settings={"measure": "kils"})
