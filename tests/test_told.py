"""Every setting and cfg line takes effect, or is refused, or is reported as unused."""

import shutil

import pytest
import wads
from helpers import CLEAN_CFG, SMALL, as_flags, doomq_json, dry, planned, quietly, run_doomq, write_study

from doomq import InputError, RunError
from doomq.bundled import bundled_scenarios, engine_folder
from doomq.env.scenario import load_scenario
from doomq.recipe.loading import load_recipe, named_recipes, parse_overrides
from doomq.report.results import group_by_scenario, read_results
from doomq.study.sweep import sweep
from doomq.training.plan import warnings_for
from doomq.training.train import prepare


def file_with(folder, text):
    (folder / "mine.toml").write_text(text, encoding="utf-8")
    return folder / "mine.toml"


ALONE = {"HEALTH": 0.01}
BOTH = ALONE | {"DAMAGECOUNT": 0.01, "AIM": 0.05}  # with a match's own


@pytest.mark.parametrize(
    ("text", "shaping"),
    [
        ("shaping.HEALTH = 0.01", BOTH),
        ('"shaping.health" = 0.01', BOTH),
        ("shaping.HEALTH = 0.01\nbatch = 3\nshaping.damagecount = 1", BOTH | {"DAMAGECOUNT": 1}),
        ("[scenarios.cig]\nshaping . HEALTH = 0.01", BOTH),
        ("scenarios.cig.shaping.HEALTH = 0.01", BOTH),
        ("scenarios = { cig = { shaping.HEALTH = 0.01 } }", BOTH),
        ("shaping = { HEALTH = 0.01 }", ALONE),
        ("hints.HEALTH = [0, 0]\n[shaping]\nHEALTH = 0.01", ALONE),
        ("[scenarios.cig.shaping]\nHEALTH = 0.01", ALONE),
    ],
)
def test_a_dotted_key_changes_one_entry_and_a_table_replaces_them_all(tmp_path, text, shaping):
    assert planned("cig", file_with(tmp_path, f'base = "fast"\n{text}')).recipe.shaping == shaping


@pytest.mark.parametrize(
    "text",
    [
        "settings.shaping.HEALTH = 0.01",
        "settings = { shaping.HEALTH = 0.01 }",
        "cells = [{ shaping.HEALTH = 0.01 }]",
        "[[cells]]\nshaping.HEALTH = 0.01",
        "[grid]\nshaping.HEALTH = [0.01]",
        '[grid]\n"shaping.HEALTH" = [0.01]',
    ],
)
def test_so_it_does_in_a_study(tmp_path, text):
    (run,) = dry(file_with(tmp_path, f'scenarios = ["cig"]\n{text}'))
    assert run["settings"]["shaping"] == BOTH


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps = 5\nSteps = 6", "Steps is given twice"),
        ("learning_rate = 1\nlearning-rate = 2", "learning-rate is given twice"),
        ("shaping = { health = 1, HEALTH = 2 }", "HEALTH is given twice"),
        ("[scenarios.basic]\n[scenarios.Basic]", "Basic is given twice"),
        ("[scenarios.take_cover]\nbach = 3", "line 2: unknown setting 'bach'; nearest: batch"),
        ("[scenarios.take_cover]\nbatch = -3", "line 2: batch = -3"),
        ('mirror = true\nlast_action = "index"', "mirror needs last_action"),
        ("padding = false\nsequence = 32\ntime_limit = 30", "at most 8 steps, so with padding=false"),
        ('name = "a\\u0001"', "control character"),
        ('fixed_point = ["HEALTH"]', "only USER variables"),
        ("\nname = “mine”", "line 2: 'name = “mine”'.*straight quotes"),
        (r'base = "C:\Users\me\a.toml"', "line 1: .*backslash"),
        ("steps = 100k", "'steps = 100k'.*in full"),
        ("steps = 100,000", "'steps = 100,000'.*without commas"),
        ("ratio = 1:8", "'ratio = 1:8'.*ratio in quotes"),
        ("batch =\xa03", "non-breaking"),
        ("mirror = True", "lower case"),
        ("picture = 80x60", "text in quotes"),
        pytest.param("crop = " + "[" * 2000 + "]" * 2000, "nested", id="brackets"),
        pytest.param("a" + ".a" * 200_000 + " = 1", "nested", id="dots"),
        pytest.param("steps = " + "9" * 5000, "too many digits", id="digits"),
    ],
)
def test_a_recipe_that_cannot_mean_what_it_says_is_refused_by_name(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        planned("basic", file_with(tmp_path, text))


def test_a_crop_of_exactly_a_twentieth_works():
    assert planned("basic", crop=[0.1, 0.15]).recipe.crop == [0.1, 0.15]


@pytest.mark.parametrize("scenario", ["basic", "defend_the_line", "deadly_corridor", "my_way_home", "take_cover"])
def test_fast_pixels_has_the_papers_conditions_everywhere(scenario):
    recipe = load_recipe("fast_pixels", scenario)
    assert recipe.flashes and recipe.hud and recipe.crop == [0, 1] and not (recipe.variables or recipe.buttons)


@pytest.mark.parametrize(
    ("recipe", "settings", "unused"),
    [
        ("dqn", {"atoms": 11, "support": [0, 1], "batch": 5}, ["atoms", "support"]),
        ("fast", {"target_period": 5, "temperature": 2}, ["target_period", "temperature"]),
        ("fast", {"exploration": "boltzmann", "epsilon_end": 0.5}, ["epsilon_end"]),
        ("fast", {"priority_exponent": 1}, ["priority_exponent"]),
        ("fast", {"epsilon_hold": 99}, ["epsilon_hold"]),
        ("fast", {"steps": 400}, ["400"]),
        *((name, {}, []) for name in named_recipes()),
    ],
)
def test_a_setting_without_effect_is_reported(recipe, settings, unused):
    assert [warning.split()[0] for warning in warnings_for(planned("basic", recipe, **settings))] == unused


def test_a_value_that_another_replaces_is_reported(caplog):
    assert prepare("basic", "fast", parse_overrides(["steps=1", "Steps=2"]), 3, None).recipe.steps == 3
    assert ["set twice" in caplog.messages[0], "gives way" in caplog.messages[1]] == [True, True]


@pytest.mark.parametrize(
    ("lines", "told"),
    [
        ("depth_buffer_enabled = true\nLabelsBufferEnabled = 1", "the depth buffer, labels, which the agent will not"),
        ("automap_buffer_enabled = true", "the automap"),
        ("render_hud = true\nrender_weapon = true\nseed = 4", "mine.cfg: render_hud, seed will not be used"),
        ("doom_map = map02", "plays MAP02 of freedoom2.wad"),
        ("doom_scenario_path = freedoom2", None),
    ],
)
def test_a_cfg_line_without_effect_is_reported(cfg, lines, told):
    warnings = warnings_for(planned(cfg(CLEAN_CFG + lines)))
    assert len(warnings) == bool(told) and all(told in warning for warning in warnings)


def test_so_are_a_bundled_scenarios_sound_and_a_cfg_without_a_wad(cfg):
    assert (
        "sound, which the agent will not get"
        in run_doomq("train", "basic_audio", "--recipe", "dqn", "--dry-run").stderr
    )
    assert "MAP01 of freedoom2.wad" in warnings_for(planned(cfg("available_buttons = { ATTACK }")))[0]


@pytest.mark.parametrize(
    "line", ["doom_scenario_path = arena", "game_args += +skill 2", 'game_args = -skill 1 +name "A"']
)
def test_what_plain_vizdoom_starts_is_accepted(cfg, start, line):
    assert start(cfg(CLEAN_CFG + line))[1].scenario.wad.name == "arena.wad"


def test_each_listed_scenario_starts_or_is_marked_and_refused_with_what_it_needs():
    needs = doomq_json("list")["needs"]
    assert {"doom", "doom2"} == needs.keys() and "cannot train" in run_doomq("list").stdout
    for name in bundled_scenarios():
        if name in needs:
            with pytest.raises(InputError, match="bought copy"):
                load_scenario(name)
        else:  # tests/test_episodes.py plays each
            assert load_scenario(name).map == ("E1M1" if name == "freedoom1" else "MAP01")


def test_the_first_line_says_whose_settings_apply(tmp_path):
    for file in engine_folder().glob("scenarios/basic.*"):
        shutil.copy(file, tmp_path)
    copy, bundled = (
        run_doomq("train", scenario, *as_flags(SMALL), "--steps", 8, "--no-report").stderr.splitlines()[0]
        for scenario in (tmp_path / "basic.cfg", "basic")
    )
    assert "its settings for gallery (only the bundled basic" in copy and "its settings for basic" in bundled


def test_a_run_that_is_never_paid_says_so_early(tmp_path, caplog):
    told_by = []
    watch = {"callback": lambda row: "nothing has paid" in caplog.text and not told_by.append(row["steps"])}
    quietly(wads.write_room(tmp_path), settings=SMALL | {"ratio": "1:500"}, steps=100_000, **watch)
    assert told_by[0] < 4000 and caplog.text.count("nothing has paid") == 1


def test_a_run_whose_episodes_all_end_too_soon_to_be_sampled_stops(tmp_path):
    cfg = wads.write_room(tmp_path, "episode_timeout = 999", script=[wads.DELAY, 20, wads.SPECIAL, wads.HURT, 250, 1])
    with pytest.raises(RunError, match="set padding=true"):
        quietly(cfg, settings=SMALL | {"padding": False, "span_episodes": False, "sequence": 32}, minutes=1)


def test_set_reaches_every_run_of_a_study(tmp_path):
    study = write_study(tmp_path, grid={"discount": [0.8, 0.9]}, cells=[{"discount": 0.5, "batch": 64}])
    assert [(run["settings"]["discount"], run["settings"]["batch"]) for run in dry(study, "batch=8")] == [
        (0.8, 8), (0.9, 8), (0.5, 8),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("keys", "override", "message"),
    [
        ({}, "grid=5", "--set cannot change grid"),
        ({}, "seeds=[true]", "seeds item 1"),
        ({"grid": {"k": [True]}, "rate_follows_ratio": {"rate": 1e-4}}, "seeds=0", "k must be a number"),
        ({"grid": {"k": [1, 1.0]}, "rate_follows_ratio": {"rate": 1e-4}}, "seeds=0", "for k, or one of them twice"),
        ({"Seeds": [1], "seeds": [2]}, "seeds=0", "given twice"),
    ],
)
def test_a_study_that_cannot_mean_what_it_says_is_refused_by_name(tmp_path, keys, override, message):
    with pytest.raises(InputError, match=message):
        dry(write_study(tmp_path, **keys), override)


def test_a_study_refuses_an_edited_cfg_counts_a_copy_once_and_outlives_a_damaged_run(cfg, tmp_path):
    study = write_study(cfg(CLEAN_CFG).parent, {"steps": 64}, scenarios=["mine.cfg"], seeds=[0, 1])
    out = tmp_path / "out"
    first, second = (tmp_path / run["run"] for run in sweep(study, out=out).runs)
    shutil.copytree(first, tmp_path / "out/a copy")
    results, problems = read_results([tmp_path / "out"])
    assert [[run.folder.path for run in group.runs] for group in group_by_scenario(results)["mine"]] == [
        [first, second]
    ]
    assert "counts once" in problems[0]

    cfg(CLEAN_CFG + "doom_skill = 1")
    with pytest.raises(InputError, match=r"mine\.cfg's doom_skill = 3, not 1"):
        sweep(study, out=out, settings={"seeds": 2})

    cfg(CLEAN_CFG + "# only a comment")
    (first / "run.json").write_text("")
    runs = sweep(study, out=out, settings={"seeds": range(3)}).runs
    assert [run["status"] for run in runs] == ["failed", "finished", "finished"]
    assert "remove the run's folder" in runs[0]["error"]
