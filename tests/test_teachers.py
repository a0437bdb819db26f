"""Any teacher: its trial, its fading, and that it resumes."""

import json
import shutil

import numpy as np
import pytest
from helpers import SMALL, outcome, planned, quietly, run_doomq, some_batch, toy_learner, toy_recipe, toy_values

import doomq
from doomq.store.folder import RunFolder
from doomq.teacher.given import costs_of
from doomq.teacher.loss import TeacherLoss
from doomq.teacher.trial import Fading, Trial

TAUGHT = SMALL | {"teacher": "auto", "test_episodes": 0, "eval_episodes": 1}


def monster(state):
    """How far right of the middle it is, in half screens."""
    seen = [label for label in state.labels if label.object_category == "Monster"]
    return (2 * seen[0].x + seen[0].width) / state.screen_buffer.shape[1] - 1 if seen else 0


def right(state):
    off = monster(state)
    return {"MOVE_LEFT": off < -0.06, "MOVE_RIGHT": off > 0.06, "ATTACK": abs(off) <= 0.06}


def wrong(state):
    return {"MOVE_LEFT": monster(state) > 0, "MOVE_RIGHT": monster(state) <= 0, "ATTACK": 1}


def rows_of(run, kind):
    return [row for row in RunFolder(run.run).read_metrics() if row["kind"] == kind]


def test_a_teacher_that_always_advises_the_worst_changes_nothing(caplog):
    misled, alone = (quietly("basic", settings=TAUGHT | {"teacher": teacher}, steps=600) for teacher in (wrong, "none"))
    assert outcome(misled.run) == outcome(alone.run) and misled.aids == []
    trial = RunFolder(misled.run).info()["teacher"]
    assert (trial["name"], trial["kept"]) == ("wrong", False) and "sent away" in caplog.text


@pytest.mark.parametrize("teacher", ["auto", right, "basic"])
def test_a_good_teacher_passes_its_trial_and_advises_in_some_environments(teacher):
    run = quietly("basic", settings=TAUGHT | {"teacher": teacher}, steps=3000, callback=lambda row: row["steps"] > 400)
    trial = RunFolder(run.run).info()["teacher"]
    assert run.aids == ["teacher"] and trial["kept"] and trial["score"] > 40 > -40 > trial["random"]
    assert rows_of(run, "progress")[-1]["losses"]["teacher"] > 0
    assert {row.get("taught") for row in rows_of(run, "episode")} == {True, None}


@pytest.mark.parametrize("against", [0, 1])
def test_the_loss_ranks_the_advised_choice_first(against):
    recipe, loss = toy_recipe(), TeacherLoss([2])
    learner, batch = toy_learner(recipe), some_batch(recipe)
    learner.add_loss("teacher", loss)
    loss.weight.fill_(1)
    batch = batch._replace(advice=np.tile(np.arange(2) == against, (*batch.rewards.shape, 1)))
    for seed in range(40):
        learner.update(batch, 0.01, seed)
    assert (toy_values(learner.network, range(8)).argmin(1) == against).all()


def test_a_teacher_fades_as_its_pupil_catches_up_and_returns_if_it_collapses():
    fading = Fading(Trial("", score=-10, random=-30, spread=1, episodes=4, kept=True), pupil=-30)

    def after(score):
        for _ in range(200):
            fading.follow(score)
        return fading.weight

    assert [after(score) for score in (-50, -25, -12, -5, -12, -25)] == pytest.approx([1, 0.75, 0.1, 0, 0, 0.75])


def test_a_teacher_leaves_a_pupil_that_has_stalled_and_returns_if_it_falls_back():
    fading = Fading(Trial("", score=100, random=0, spread=1, episodes=4, kept=True), pupil=0)

    def after(score):
        for _ in range(200):
            fading.follow(score)
        fading.review()
        return fading.weight

    beginner, gaining, stalled, alone = (20, 20), (50, 70), (75,), (65, 55, 55, 80)
    weights = [after(score) for score in (*beginner, *gaining, *stalled, *alone)]
    assert weights == pytest.approx([0.8, 0.8, 0.5, 0.3, 0, 0, 0.45, 0.45, 0])


def test_a_long_run_reviews_its_teacher(monkeypatch):
    monkeypatch.setattr(Fading, "review", lambda self: vars(self).update(goal=-np.inf, present=False))
    settings = TAUGHT | {"teacher": right, "anneal_from": 500}
    run = quietly("basic", settings=settings, steps=3000, callback=lambda row: row["steps"] > 1400)
    taught = [row["steps"] for row in rows_of(run, "episode") if row.get("taught")]
    assert 0 < max(taught) < 1200


@pytest.mark.parametrize("teacher", ["auto", right, "agent"])
def test_a_taught_run_resumes_exactly_and_needs_no_file_outside_it(teacher, caplog):
    if teacher == "agent":
        teacher = shutil.copy(doomq.bundled.shipped_agents()["basic"], "mine.safetensors")
    options = {"settings": TAUGHT | {"teacher": teacher, "hints": {"AMMO2": [0, -0.1]}}, "steps": 3000}
    whole = quietly("basic", **options, callback=lambda row: row["steps"] > 700)
    with pytest.raises(SystemExit):
        quietly("basic", **options, out="broken", callback=lambda row: row["steps"] > 450 and exit())
    assert RunFolder(whole.run.parent.parent / "broken").info()["steps"] > 450 and whole.aids == ["teacher", "hints"]
    shutil.move("mine.safetensors", "gone") if teacher == "mine.safetensors" else None
    resumed = doomq.resume("broken", report=False, trust_code=True, callback=lambda row: row["steps"] > 700)
    assert outcome(resumed.run) == outcome(whole.run) and "redrawn" not in caplog.text


def test_recordings_teach_and_the_run_keeps_them():
    doomq.evaluate("basic", episodes=30, record="shown")
    settings = SMALL | {"demonstrations": "shown", "picture": "160x8", "convolutions": [[8, 4, 4]], "dense": 32}
    run = quietly("basic", settings=settings, steps=3000, callback=lambda row: row["steps"] > 100)
    assert run.aids == ["demonstrations"] and RunFolder(run.run).info()["teacher"]["kept"]
    with pytest.raises(doomq.InputError, match=r"episode-0+\.npz.*basic"):
        planned("defend_the_center", demonstrations="shown")
    shutil.rmtree("shown")
    assert doomq.resume(run, steps=200, report=False, progress=False).aids == ["demonstrations"]


def test_a_function_has_a_say_only_on_the_buttons_that_it_names():
    spec = planned("basic").architecture.spec
    cheapest = np.array(spec.choice_names())[costs_of(spec, {"ATTACK": 1, "MOVE_LEFT": 0}) == 0]
    assert set(cheapest) == {"attack", "right + attack"}


@pytest.mark.parametrize(
    ("teacher", "why"), [(lambda state: {"FIRE": 1}, "unknown button 'FIRE'"), (lambda state: [1, 0, 0], "by name")]
)
def test_an_unusable_answer_names_the_teacher(teacher, why):
    with pytest.raises(doomq.RunError, match=f"the teacher .* {why}|the teacher .*{why}"):
        quietly("basic", settings=TAUGHT | {"teacher": teacher}, steps=100)


def test_bad_teachers_and_retired_settings_are_refused_with_what_to_do():
    for settings, why in [
        ({"teacher": "bsic"}, "nearest: basic"),
        ({"teacher": "health_gathering"}, "none of this scenario's buttons"),
        ({"aim_loss": 0}, "teacher=none"),
        ({"aim_until": 0.5}, "fades"),
    ]:
        with pytest.raises(doomq.InputError, match=why):
            planned("basic", **settings)
    assert json.loads(run_doomq("train", "deathmatch", "--dry-run", "--json").stdout)["aids"][0] == "teacher"


def test_a_recipe_finds_its_teacher_beside_itself(tmp_path):
    shutil.copy(doomq.bundled.shipped_agents()["basic"], tmp_path / "older.safetensors")
    (tmp_path / "mine.toml").write_text('base = "fast"\nteacher = "older.safetensors"')
    assert planned("basic", tmp_path / "mine.toml").aids == ["teacher"]
