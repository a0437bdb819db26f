"""The two promises: a release's programs keep working, and what it stored keeps opening."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import doomq_json

import doomq
from doomq.store.folder import RunFolder

HERE = Path(__file__).parent
FINISHED = sorted(file.parent for file in HERE.glob("[fr]*/**/run.json") if file.parent.name != "stopped")


@pytest.fixture(params=sorted(HERE.glob("releases/*")), ids=lambda path: path.name)
def release(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "release"))


def scores(result):
    """Without `tics`, which 45fe5df got wrong after a level's exit."""
    return [[episode[name] for name in ("seed", "return", "kills", "shots")] for episode in result["episodes"]]


@pytest.mark.parametrize("stored", FINISHED, ids=lambda path: path.name)
def test_a_stored_run_scores_the_same_and_extends(stored, tmp_path, caplog):
    folder = RunFolder(shutil.copytree(stored, tmp_path / "run"))
    info = folder.info()
    assert doomq.load(folder.agent).frame_skip == folder.recipe().frame_skip
    assert scores(doomq.evaluate(folder.path, episodes=len(info["eval"]["episodes"]))) == scores(info["eval"])
    rows = folder.read_metrics()
    for more in (64, 128):  # the second time, from today's format
        run = doomq.resume(folder.path, steps=info["steps"] + more, progress=False, report=False)
        assert run.updates == info["updates"] + more // 16
    assert folder.read_metrics()[: len(rows)] == rows


def test_a_stopped_run_finishes_with_every_frame_as_it_was(release, caplog):
    run = doomq.resume("stopped", progress=False, report=False)
    assert (run.steps, run.updates) == (160, 8) and "redrawn" not in caplog.text


def test_a_stored_study_grows_and_keeps_its_runs(release):
    before = {file: file.read_bytes() for file in Path("study").glob("*/agent.safetensors")}
    runs = doomq_json("sweep", "study.toml", "--out", "study", "--set", "seeds=[0,1]")["runs"]
    assert [run["status"] for run in runs] == ["finished"] * 4 and len(list(Path("study").glob("*/run.json"))) == 4
    assert all(file.read_bytes() == content for file, content in before.items())
    assert Path("study/report-files/summary.csv").read_text().count("2 of 2") == 2


def test_a_program_written_against_the_release_still_runs(release):
    subprocess.run([sys.executable, "script.py"], check=True, timeout=600)
