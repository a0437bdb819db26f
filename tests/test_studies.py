import json
import shutil
from pathlib import Path

import pytest
from helpers import doomq_json, dry, run_doomq, write_study

from doomq import InputError
from doomq.store.folder import RunFolder
from doomq.study.sweep import sweep


def test_the_bundled_studies_are_the_papers_grids():
    assert len(dry("akimov")) == 12
    runs = dry("aitchison")
    assert len({run["run"] for run in runs}) == 205 and not list(Path().iterdir())
    rates = {(run["cell"]["ratio"], run["cell"]["k"]): run["settings"]["learning_rate"] for run in runs}
    assert [rates["4:1", 0], rates["1:4", 1], rates["1:32", -3]] == pytest.approx([1.25e-5, 4e-4, 2e-4])


@pytest.mark.parametrize(
    "study", sorted(Path(__file__).parent.parent.glob("benchmarks/studies/*.toml")), ids=lambda path: path.stem
)
def test_the_benchmarks_studies_keep_the_settings_that_their_tables_were_measured_with(study):
    measured = {
        "akimov-reduced": {"steps": 315_000, "players": 8, "picture": "80x40", "batch": 16},
        "fast-ratio": {
            "steps": 100_000,
            "dense": 192,
            "batch": 16,
            "death_reward": -2,
            "frame_skip": 6,
            "discount": 0.95,
        },
    }.get(study.stem, {})
    assert (runs := dry(study)) and all(run["settings"].items() >= measured.items() for run in runs)


def test_the_command_line_scales_a_study_and_picks_cells():
    runs = dry("aitchison", "steps=5000", "seeds=[7]", only={"ratio": ["1:4", "1:16"], "k": 1})
    assert [(run["seed"], run["updates"], run["scaled"]) for run in runs] == [(7, 1000, True), (7, 250, True)]
    with pytest.raises(InputError, match="--only ratio"):
        dry("aitchison", only={"ratio": "1:5"})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"seed": 1}, r"my study.toml, line \d+: unknown study key 'seed'; nearest: seeds"),
        ({"grid": {"discount": [0.9, 7]}}, "discount = 7"),
        ({"grid": {"discount": []}}, "no values for discount"),
        ({"grid": {"discont": [0.9]}}, "nearest: discount"),
        ({"scenarios": ["basik"]}, "nearest: basic"),
        ({"seeds": [-1]}, "seeds.0"),
        ({"tests": {"long": {"tics": 0}}}, "tests.long.tics"),
        ({"seeds": list(range(200)), "grid": {"batch": list(range(1, 99))}}, "over the limit"),
    ],
)
def test_the_whole_grid_is_checked_before_any_run_starts(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        sweep(write_study(tmp_path, **keys))
    assert not list(Path().iterdir())


def test_a_failed_run_stops_no_other_and_a_second_sweep_starts_only_what_is_new(tmp_path):
    study = write_study(tmp_path, grid={"learning_rate": [1e30, 1e-3]}, tests={"brief": {"tics": 8}})
    done = run_doomq("sweep", study, "--json")
    failed, good = json.loads(done.stdout)["runs"]
    assert (done.returncode, failed["status"], good["status"]) == (1, "failed", "finished") and "finite" in failed[
        "error"
    ]
    folder = RunFolder(Path(good["run"]))
    assert folder.info()["tests"]["brief"]["mean"]["tics"] <= 8
    assert "no longer finite" in Path("studies/my_study/report.html").read_text()

    written = folder.agent.stat().st_mtime_ns
    grown = doomq_json("sweep", study, "--set", "seeds=[0,1]", "--only", "learning_rate=1e-3")["runs"]
    assert [run["status"] for run in grown] == ["finished"] * 2 and folder.agent.stat().st_mtime_ns == written
    with pytest.raises(InputError, match="was run with batch = 4, not 5"):
        dry(study, "batch=5")


@pytest.mark.parametrize("text", ["[]", '{"cells": 3}', "{"])
def test_a_damaged_index_gets_one_plain_message(tmp_path, text):
    Path("studies/my_study").mkdir(parents=True)
    Path("studies/my_study/study.json").write_text(text)
    with pytest.raises(InputError, match=r"study\.json is damaged"):
        dry(write_study(tmp_path))


def test_a_study_from_an_earlier_release_grows_with_the_settings_that_it_began_with(tmp_path, caplog):
    stored = RunFolder(Path(__file__).parent / "formats" / "1")
    study = write_study(tmp_path, {"steps": 320}, seeds=[0, 1])
    old = Path(dry(study)[0]["run"])
    shutil.copytree(stored.path, old)
    (old.parent / "study.json").write_text('{"format": 1}')
    recipe = RunFolder(old).recipe().model_copy(update={"discount": 0.5, "hints": {"HEALTH": [0.1, 0]}})
    RunFolder(old).write_recipe(recipe)

    runs = dry(study)
    assert [run["status"] for run in runs] == ["finished", "pending"] and "keeps an earlier doomq's" in caplog.text
    assert [run["settings"] | {"about": recipe.about} for run in runs] == [recipe.model_dump()] * 2
    with pytest.raises(InputError, match=r"was run with discount = 0\.5, not 0\.9"):
        dry(study, "discount=0.9")
