"""From a finished run to a result: its weights, comparisons, tables and recordings."""

import csv
from pathlib import Path

import numpy as np
import pytest
from helpers import SMALL, doomq_json, quietly, run_doomq, write_study

import doomq
from doomq.store.agent_file import open_agent
from doomq.store.folder import RunFolder


def test_the_best_weights_and_the_latest_few_are_kept():
    run = quietly("basic", settings=SMALL | {"epochs": 14, "ratio": "1:4", "learning_rate": 0.01}, steps=224)
    folder = RunFolder(run.run)
    tests = {row["steps"]: row["mean"]["return"] for row in folder.read_metrics() if row["kind"] == "test"}
    best = max(tests, key=lambda steps: (tests[steps], steps))
    assert set(folder.snapshots()) == {best, *[steps for steps in tests if steps != best][-9:]}
    assert [open_agent(run, which=which).origin["steps"] for which in ("best", "208", 224, "last")] == [
        best,
        208,
        224,
        224,
    ]
    assert doomq_json("eval", run.run, "--weights", "best", "--episodes", 2) == doomq.evaluate(
        folder.snapshot(best), episodes=2
    )
    for weights, message in [(209, "it has .*208, 224"), ("worst", "last, best or a step")]:
        with pytest.raises(doomq.InputError, match=message):
            doomq.load(run, weights=weights)


def test_older_runs_and_lone_agents_say_what_they_lack():
    for agent, message in [
        (Path(__file__).parent / "formats/2", "kept none from an evaluation"),
        ("basic", "only its last"),
    ]:
        with pytest.raises(doomq.InputError, match=message):
            doomq.load(agent, weights="best")


def test_compare_plays_the_same_seeds_and_gives_a_verdict(small_run):
    before = {file: file.read_bytes() for file in small_run.run.iterdir() if file.is_file()}
    result = doomq_json("compare", small_run.run, "basic", "--episodes", 20)
    assert result["b"]["episodes"] == doomq.evaluate("basic", episodes=20)["episodes"]
    assert (
        result["interval"][0] < result["difference"] < result["interval"][1] < 0
        and result["verdict"] == "basic is better"
    )
    assert all(file.read_bytes() == content for file, content in before.items())
    same = run_doomq("compare", "basic", "basic", "--episodes", 2).stdout
    assert "the same on every episode" in same and "two agents, not two methods" in same
    few = doomq_json("compare", "defend_the_center", "defend_the_center", "--episodes", 2, "--set", "time_limit=30")
    assert few["measure"] == "kills" and few["a"]["mean"]["tics"] == 30
    assert "different games" in run_doomq("compare", "basic", "defend_the_center").stderr


def test_too_few_episodes_cannot_tell(monkeypatch):
    from doomq.evaluation import compare

    scores = iter([[5, 1, 4], [3, 2, 4]])
    template = doomq.evaluate("basic", episodes=3)["episodes"]
    monkeypatch.setattr(
        compare, "play_episodes", lambda *_: [e | {"return": s} for e, s in zip(template, next(scores), strict=True)]
    )
    assert (
        compare.compare("basic", "basic", 3, 0, None, {}, False)["verdict"] == "cannot tell; about 160 episodes would"
    )


def test_a_study_from_python_gives_flat_rows_and_a_comparison_with_its_baseline(tmp_path):
    keys = {"grid": {"shaping.HEALTH": [0.0, 0.5]}, "baseline": {"shaping.HEALTH": 0.5}, "seeds": [0, 1]}
    study = doomq.sweep(write_study(tmp_path, {"steps": 64, "time_limit": 30}, **keys), out="study", progress=False)
    runs, tests, episodes = (doomq.table(study, kind) for kind in ("runs", "tests", "episodes"))
    assert sorted((r["scenario"], r["recipe"], r["shaping.health"], r["seed"]) for r in runs) == [
        ("basic", "fast", health, seed) for health in (0, 0.5) for seed in (0, 1)
    ]
    assert [row["return"] for row in runs] == [
        RunFolder(Path(row["run"])).info()["eval"]["mean"]["return"] for row in runs
    ]
    assert [row["steps"] for row in tests] == [32, 64] * 4 and {row["seed"] for row in episodes} == {0, 1}
    for rows in (runs, tests, episodes):
        assert all(list(row) == list(rows[0]) and not {list, dict} & set(map(type, row.values())) for row in rows)
    compared = list(csv.DictReader(Path("study/report-files/comparison.csv").read_text("utf-8-sig").splitlines()))
    assert [row["agent"] for row in compared if row["verdict"] == "baseline"] == ["fast, shaping {'HEALTH': 0.5}"]
    with pytest.raises(doomq.InputError, match="nearest: runs"):
        doomq.table(study, "run")


def test_a_recording_opens_without_pickle_and_is_the_scored_episode(small_run):
    result = doomq_json("eval", small_run.run, "--episodes", 3, "--record", "kept")
    assert result == small_run.eval
    for episode, file in zip(result["episodes"], sorted(Path("kept").iterdir()), strict=True):
        kept = dict(np.load(file, allow_pickle=False))
        steps = len(kept["rewards"])
        assert kept["pictures"].shape == (steps + 1, 8, 32, 3) and kept["rewards"].sum() == episode["return"]
        assert np.array_equal(kept["actions"][:, 0], kept["action_values"].argmax(1))
        assert (kept["terminated"].sum(), kept["truncated"].sum()) == (episode["exit"], not episode["exit"])
    with pytest.raises(doomq.InputError, match="exists already"):
        doomq.evaluate(small_run, episodes=1, record="kept")


def test_the_diagnosis_of_a_good_agent_has_values_near_what_follows():
    few = {"players": 1, "test_episodes": 0, "eval_episodes": 1}
    seen = RunFolder(quietly("defend_the_center", init="defend_the_center", settings=few, steps=1).run).info()[
        "diagnosis"
    ]
    assert np.corrcoef(seen["predicted"], seen["followed"])[0, 1] > 0.7 and seen["random"]["mean"]["kills"] < 4
    assert list(seen["terms"]) == ["scenario", "DAMAGECOUNT", "AMMO2"] and seen["terms"]["AMMO2"] <= 0.65 * 26 + 1e-9
    assert sum(seen["choices"].values()) == seen["steps"] and "turn left + attack" in seen["choices"]
