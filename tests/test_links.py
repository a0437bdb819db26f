"""A run's or a study's folder may be anyone's: nothing outside it is read or written."""

import json
import os
import shutil
from pathlib import Path

import pytest
from helpers import CLEAN_CFG, SMALL, dry, quietly, write_study

import doomq
from doomq.bundled import engine_folder
from doomq.report.page import write_report
from doomq.store.folder import RunFolder
from doomq.study.stored import pack, unpack


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("links")
    shutil.copy(engine_folder() / "scenarios/basic.wad", folder / "arena.wad")
    (folder / "mine.cfg").write_text(CLEAN_CFG)
    return quietly(folder / "mine.cfg", settings=SMALL, steps=64, out=folder / "run", report=True).run


@pytest.fixture
def run(original, tmp_path):
    (tmp_path / "outside").mkdir()
    return shutil.copytree(original, tmp_path / "run")


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    "pattern",
    [
        "run.json", "recipe.toml", "metrics.jsonl", "episode.mp4", "report-files", "report-files/runs.csv", "scenario",
        "scenario/scenario.wad", "code", ".lock", "agent.safetensors", "checkpoint-*", "weights-*", "events.*",
    ],
)  # fmt: skip
def test_a_link_among_a_runs_files_is_refused_by_name(run, tmp_path, pattern):
    (run / "code").mkdir(), (run / ".lock").touch()
    link = next(run.glob(pattern))
    link.symlink_to(link.rename(tmp_path / "outside" / link.name))
    before = contents(tmp_path)
    for use in [
        lambda: write_report([run], run / "report.html"),
        lambda: doomq.resume(run, steps=80),
        lambda: doomq.evaluate(run),
        lambda: doomq.table(run),
        lambda: pack(run),
        lambda: unpack({"metrics.jsonl": b""}, run),
    ]:
        with pytest.raises(doomq.InputError, match=f"{link.name} is a link"):
            use()
    assert contents(tmp_path) == before


def test_files_that_are_written_aside_or_shared_with_a_copy_leave_the_outside_alone(run, tmp_path):
    outside = tmp_path / "outside"
    (outside / "mine").write_text("mine")
    for name in (".report.html.partial", ".run.json.partial", ".partial-episode.mp4", "the user's own"):
        (run / name).symlink_to(outside / "mine")
    os.link(run / "metrics.jsonl", outside / "metrics.jsonl")
    before = contents(outside)
    assert doomq.resume(run, steps=80, progress=False).steps == 80
    assert contents(outside) == before and RunFolder(run).video.stat().st_size > 1000


def test_a_stored_scenario_cannot_name_a_file_elsewhere(run, original):
    with (run / "scenario/mine.cfg").open("a") as cfg:
        cfg.write(f"doom_scenario_path = {original.parent / 'arena.wad'}\n")
    for use in (lambda: doomq.evaluate(run), lambda: doomq.resume(run, steps=80)):
        with pytest.raises(doomq.InputError, match="outside the run's folder"):
            use()
    folder = RunFolder(run)
    folder.update_info(
        scenario=folder.info()["scenario"] | {"bundled": True, "name": str(original.parent / "mine.cfg")}
    )
    with pytest.raises(doomq.InputError, match="unknown scenario"):
        doomq.resume(run, steps=80)


def test_a_study_does_not_follow_a_link_or_a_path_in_its_index(run, tmp_path, caplog):
    study, root = write_study(tmp_path), Path("studies/my_study")
    shutil.copytree(run, root / "copy")
    (root / "study.json").write_text("{}")
    Path(dry(study)[0]["run"]).symlink_to(run)
    with pytest.raises(doomq.InputError, match="is a link"):
        doomq.sweep(study)
    assert [row["run"] for row in doomq.table(root)] == [str(root / "copy")] and "link to outside" in caplog.text
    (root / "study.json").write_text(json.dumps({"cells": {str(run): {}}}))
    with pytest.raises(doomq.InputError, match=r"study\.json is damaged"):
        doomq.sweep(study)
