"""A command checks everything before it changes a folder, and a film or a report never costs a score."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import wads
from helpers import DOOMQ, SMALL, as_flags, outcome, quietly, run_doomq

import doomq
from doomq.evaluation.watch import Showing, watch
from doomq.store.folder import RunFolder

STEPS, SETTINGS = 96, SMALL | {"frame_skip": 4}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    cfg = wads.write_room(folder, "health_reward = 1\ndoom_skill = 3", script=wads.STING)
    return doomq.train(cfg, settings=SETTINGS, steps=STEPS, out=folder / "run", progress=False)


@pytest.fixture
def copy(finished, tmp_path):
    return RunFolder(shutil.copytree(finished.run, tmp_path / "copy"))


def contents(folder):
    return {file: file.read_bytes() for file in folder.path.rglob("[!.]*") if file.is_file()}


def rewrite(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


def test_a_reward_that_depends_on_the_frame_skip_still_films(finished):
    assert finished.eval["mean"]["return"] == 0 and RunFolder(finished.run).video.stat().st_size > 1000


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("recipe.toml", "dense = 16", "dense = 17", "dense = 16, not 17"),
        ("recipe.toml", "replay = 200", "replay = 300", "replay = 200, not 300"),
        ("recipe.toml", "players = 2", "players = 1", "players = 2, not 1"),
        ("recipe.toml", "frame_skip = 4", "frame_skip = 5", "frame_skip = 4, not 5"),
        ("scenario/room.cfg", "doom_skill = 3", "doom_skill = 1", "doom_skill = 3, not 1"),
        ("scenario/room.cfg", " ATTACK", "", "available_buttons"),
        ("metrics.jsonl", '{"kind"', "{kind", r"metrics.jsonl is damaged \(line 1"),
        ("metrics.jsonl", '"steps"', '"stops"', "steps: field required"),
        ("metrics.jsonl", '"kills": 0, ', "", "lost rows"),
        ("run.json", '"device": "auto",', "", "device: field required"),
        ("run.json", '"seed": 0', '"seed": 1', "another run's checkpoint"),
    ],
)
def test_a_refused_resume_names_the_change_and_leaves_the_folder_untouched(copy, file, old, new, message):
    rewrite(copy.path / file, old, new)
    before = contents(copy)
    with pytest.raises(doomq.InputError, match=message):
        doomq.resume(copy.path, steps=2 * STEPS)
    assert contents(copy) == before


def test_a_setting_that_no_checkpoint_depends_on_may_be_edited(copy, caplog):
    rate = f"learning_rate = {copy.recipe().learning_rate}"
    rewrite(copy.path / "recipe.toml", rate, "learning_rate = 0.002")
    assert doomq.resume(copy.path, steps=2 * STEPS, report=False).steps == 2 * STEPS
    assert f"{rate}, not 0.002" in caplog.text and not copy.video.exists()


def test_the_checkpoints_of_a_run_that_differs_only_in_length_are_refused(copy, finished):
    other = RunFolder(quietly(finished.run.parent / "room.cfg", settings=SMALL, steps=STEPS + 16).run)
    shutil.copy(other.checkpoints()[0], copy.path)
    with pytest.raises(doomq.InputError, match="another run's checkpoint"):
        doomq.resume(copy.path, steps=2 * STEPS)


def test_a_score_stands_until_its_agent_is_replaced(copy, finished, monkeypatch):
    monkeypatch.setattr("doomq.training.loop.Trainer.play_round", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        doomq.resume(copy.path, steps=2 * STEPS)
    assert outcome(copy.path) == outcome(finished.run)


@pytest.mark.parametrize("broken", ["doomq.training.run.film", "doomq.report.page.write_report"])
def test_a_failed_video_or_report_costs_no_score(broken, monkeypatch, caplog):
    monkeypatch.setattr(broken, lambda *_, **__: 1 / 0)
    run = quietly("basic", settings=SMALL, steps=16, report=True)
    assert RunFolder(run.run).info()["status"] == "finished" and "the results are saved" in caplog.text


@pytest.mark.parametrize("lost", ["agent.safetensors", "report.html", "episode.mp4"])
def test_resume_restores_what_a_finished_run_has_lost(copy, finished, lost):
    (copy.path / lost).unlink()
    assert doomq.resume(copy.path).eval == finished.eval and (copy.path / lost).exists()
    assert copy.agent.read_bytes() == RunFolder(finished.run).agent.read_bytes()


def test_a_folder_from_a_kill_before_run_json_is_trained_into_but_a_users_own_is_not(finished, tmp_path):
    cfg, out = finished.run.parent / "room.cfg", tmp_path / "run"
    killed = "import os, doomq.store.folder as f; f.RunFolder.write_info = lambda *_: os.kill(os.getpid(), 9)"
    subprocess.run([DOOMQ[0], "-c", f"{killed}; import doomq; doomq.train({str(cfg)!r}, out={str(out)!r})"])
    assert (out / "recipe.toml").exists() and not RunFolder(out).exists()
    assert outcome(quietly(cfg, settings=SETTINGS, steps=STEPS, out=out).run) == outcome(finished.run)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/recipe.toml").write_text("batch = 3")
    with pytest.raises(doomq.InputError, match="not an empty folder"):
        quietly(cfg, out=tmp_path / "mine")


def test_a_run_carries_on_when_its_reader_has_gone():
    command = [*DOOMQ, "train", "basic", *as_flags(SMALL), "--steps", "200", "--out", "run", "--no-report"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.readline()
        process.stdout.close()
    assert RunFolder(Path("run")).info()["status"] == "finished"


def test_a_stop_during_the_report_keeps_the_score(monkeypatch):
    monkeypatch.setattr("doomq.report.page.write_report", lambda *_: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(KeyboardInterrupt):
        quietly("basic", settings=SMALL, steps=16, out="run", report=True)
    assert RunFolder(Path("run")).info()["status"] == "finished"


@pytest.mark.parametrize("arguments", ["report RUN", "eval RUN", "resume RUN"])
@pytest.mark.parametrize("field", ["updates", "scenario", "status"])
def test_a_run_json_without_a_field_gets_one_plain_message(copy, arguments, field):
    copy.write_info(
        {key: value for key, value in json.loads((copy.path / "run.json").read_text()).items() if key != field}
    )
    done = run_doomq(*arguments.replace("RUN", str(copy.path)).split())
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and f"{field}: field required" in done.stderr


def test_a_video_onto_a_full_disk_gets_one_plain_message(finished, tmp_path, monkeypatch):
    (tmp_path / ".partial-film.mp4").symlink_to("/dev/full")
    monkeypatch.setattr(Path, "unlink", lambda *_, **__: None)  # or the link would be removed first
    with pytest.raises(doomq.RunError, match="cannot write the video: No space left"):
        watch(finished.run, 0, Showing(tmp_path / "film.mp4"))
    assert not (tmp_path / "film.mp4").exists()
