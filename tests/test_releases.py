"""The two promises: a release's programs keep working, and what it stored keeps opening."""

import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from helpers import doomq_json

import doomq
from doomq.store.folder import RunFolder
from doomq.teacher.search import Search

HERE = Path(__file__).parent
FINISHED = sorted(
    file.parent for file in HERE.glob("[fr]*/**/run.json") if file.parent.name not in ("stopped", "searching")
)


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
    assert doomq.load(folder.agent, trust_code=True).frame_skip == folder.recipe().frame_skip
    assert scores(doomq.evaluate(folder.path, episodes=len(info["eval"]["episodes"]), trust_code=True)) == scores(
        info["eval"]
    )
    rows = folder.read_metrics()
    for more in (64, 128):  # the second time, from today's format
        run = doomq.resume(folder.path, steps=info["steps"] + more, progress=False, report=False, trust_code=True)
        assert run.updates == info["updates"] + more // 16
    assert folder.read_metrics()[: len(rows)] == rows


def test_a_stopped_run_finishes_with_every_frame_as_it_was(release, caplog):
    run = doomq.resume("stopped", progress=False, report=False)
    assert (run.steps, run.updates) == (160, 8) and "redrawn" not in caplog.text


def test_a_run_that_was_stopped_in_its_search_goes_on_from_there(tmp_path):
    folder = RunFolder(shutil.copytree(HERE / "releases/c699eb1/searching", tmp_path / "run"))
    with mock.patch.object(Search, "begin_if_needed", side_effect=AssertionError):
        assert doomq.resume(folder.path, progress=False, report=False).steps == 160
    assert folder.info()["search"]["MAP01"]["steps"] > 3300 and "search" in folder.info()["aids"]


def test_a_stored_study_grows_and_keeps_its_runs(release):
    before = {file: file.read_bytes() for file in Path("study").glob("*/agent.safetensors")}
    runs = doomq_json("sweep", "study.toml", "--out", "study", "--set", "seeds=[0,1]")["runs"]
    assert [run["status"] for run in runs] == ["finished"] * 4 and len(list(Path("study").glob("*/run.json"))) == 4
    assert all(file.read_bytes() == content for file, content in before.items())
    assert Path("study/report-files/summary.csv").read_text().count("2 of 2") == 2


def test_a_program_written_against_the_release_still_runs(release):
    subprocess.run([sys.executable, "script.py"], check=True, timeout=600)
