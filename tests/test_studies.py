import json
import shutil
from pathlib import Path

import pytest
from helpers import doomq_json, dry, run_doomq, write_study

from doomq import InputError
from doomq.recipe import loading
from doomq.report.results import read_results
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
        ({"seeds": [-1]}, "seeds item 1 should be greater"),
        ({"tests": {"long": {"tics": 0}}}, "tests long, tics should be greater"),
        ({"seeds": list(range(200)), "grid": {"batch": list(range(1, 99))}}, "over the limit"),
    ],
)
def test_the_whole_grid_is_checked_before_any_run_starts(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        sweep(write_study(tmp_path, **keys))
    assert not list(Path().iterdir())


def test_a_failed_run_stops_no_other_and_a_second_sweep_starts_only_what_is_new(tmp_path):
    rates = {"learning_rate": [1e30, 1e-3]}
    study = write_study(tmp_path, {"weight_decay": 0}, grid=rates, tests={"brief": {"tics": 8}})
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


@pytest.fixture
def begin(monkeypatch):
    """Makes a study's folders without training."""
    monkeypatch.setattr("doomq.study.sweep.run_locally", lambda *_: None)
    monkeypatch.setattr("doomq.study.sweep._leave_report", lambda *_: None)
    return lambda study: sweep(study, progress=False).runs


@pytest.fixture
def retune(tmp_path, monkeypatch):
    """Changes the `fast` recipe, and leaves doomq's version as it is."""
    named = shutil.copytree(loading.NAMED, tmp_path / "named")
    shutil.copy(named / "fast.toml", named / "_fast.toml")
    for module in ("recipe.loading", "study.design"):
        monkeypatch.setattr(f"doomq.{module}.NAMED", named)
    return lambda text: (named / "fast.toml").write_text(f"base = '_fast.toml'\n{text}")


@pytest.mark.parametrize("more", ["seeds=[0,1]", "seeds=[5]", "discount=0.7"])
def test_a_study_keeps_its_values_when_a_recipe_is_retuned(tmp_path, begin, retune, more):
    study = write_study(
        tmp_path, {"shaping.AMMO2": 1}, grid={"discount": [0.8, 0.9]}, rate_follows_ratio={"rate": 1e-4}
    )
    retune("trace = 0.5\nshaping = {HEALTH = 1}")
    first = begin(study)[0]["settings"]
    retune("trace = 0.6\nshaping = {ARMOR = 2}\nlosses = ['enemy']")
    assert (runs := dry(study, more)) and all(run["settings"] | {"discount": 0.8} == first for run in runs)
    assert dry(study, out="fresh")[0]["settings"]["trace"] == 0.6


def test_what_the_user_has_edited_or_taken_out_is_refused_and_not_kept(tmp_path, begin):
    (tmp_path / "mine.toml").write_text("base = 'fast'\ntrace = 0.5")
    begin(study := write_study(tmp_path, recipes=["mine.toml"]))
    for text in ("base = 'fast'\ntrace = 0.6", "base = 'fast'"):
        (tmp_path / "mine.toml").write_text(text)
        with pytest.raises(InputError, match=r"was run with trace = 0\.5"):
            dry(study)


def test_cells_can_be_given_names_and_keep_their_runs_when_renamed(tmp_path, begin):
    cells = [{"label": "short", "discount": 0.5}, {"label": "plain"}]
    runs = begin(study := write_study(tmp_path, cells=cells, baseline={"label": "plain"}))
    assert Path(runs[0]["run"]).name.startswith("fast-basic-short-") and dry(study, only={"label": "plain"}) == runs[1:]
    cells[0]["label"] = "myopic"
    assert begin(write_study(tmp_path, cells=cells, baseline={"label": "plain"})) == runs
    results, _ = read_results([Path("studies/my_study")])
    assert {run.label: run.baseline for run in results} == {"myopic": False, "plain": True}
    with pytest.raises(InputError, match="two cells have the label 'plain'"):
        dry(write_study(tmp_path, cells=[*cells, {"label": "plain", "batch": 2}]))
