"""What an earlier doomq stored is read as today's, whatever has become of the settings since."""

import json
import shutil
from pathlib import Path

import pytest

import doomq
from doomq.recipe import loading
from doomq.recipe.loading import load_recipe, to_toml
from doomq.store import migrations
from doomq.store.agent_file import open_agent
from doomq.store.checkpoint import load_checkpoint
from doomq.store.folder import RunFolder

FORMATS = Path(__file__).parent / "formats"


@pytest.fixture(params=["1", "2", "3"])
def old(request, tmp_path):
    return RunFolder(shutil.copytree(FORMATS / request.param, tmp_path / "old"))


def test_every_way_to_an_old_recipe_gets_the_frozen_value_of_a_setting_that_it_lacks(old, monkeypatch):
    monkeypatch.setitem(migrations._SETTINGS_3, "action_gap", 0.25)
    Path("mine.toml").write_text(f"base = '{old.path / 'recipe.toml'}'")
    recipes = [old.recipe(), open_agent(old.path).recipe, load_recipe(old.path / "recipe.toml", None)]
    assert [recipe.action_gap for recipe in [*recipes, load_recipe("mine.toml", None)]] == [0.25] * 4
    assert load_checkpoint(old).state["recipe"]["action_gap"] == 0.25

    Path("own.toml").write_text("batch = 3")
    Path("today.toml").write_text(to_toml(load_recipe("dqn", None)).replace("action_gap = 0.0\n", ""))
    assert load_recipe("own.toml", None).action_gap == load_recipe("today.toml", None).action_gap == 0


def test_a_resume_may_be_killed_after_rewriting_any_one_file(old, tmp_path):
    def read(folder):
        return folder.recipe().model_dump(exclude={"steps"}), folder.info()["aids"], load_checkpoint(folder).state["id"]

    new, before = shutil.copytree(old.path, tmp_path / "new"), read(old)
    doomq.resume(new, steps=336, progress=False, report=False)
    assert json.loads((new / "run.json").read_text())["format"] == migrations.FORMAT
    for name in ("run.json", "recipe.toml", "checkpoint-00000000336.safetensors", "agent.safetensors"):
        shutil.copy(new / name, old.path)
        assert read(old) == before


def test_a_recipe_of_a_newer_format_is_refused():
    Path("new.toml").write_text("# format 99, 1 settings\nbatch = 3")
    with pytest.raises(doomq.InputError, match="format 99"):
        load_recipe("new.toml", None)


def test_a_retired_setting_is_refused_with_its_upgrade_step(monkeypatch):
    monkeypatch.setitem(loading.RETIRED, "aim_high", "write aim = 2")
    Path("mine.toml").write_text("batch = 3\nAim-High = 1")
    with pytest.raises(doomq.InputError, match=r"mine\.toml, line 2: aim_high is no longer a setting; write aim = 2"):
        load_recipe("mine.toml", None)
    with pytest.raises(doomq.InputError, match="write aim = 2"):
        load_recipe("dqn", None, {"aim_high.HEALTH": 1})


@pytest.mark.parametrize(
    ("settings", "goal", "aids"),
    [
        ({"search": 4, "shaping": {"HEALTH": 0}}, False, []),
        ({"aim_loss": 0.1, "hints": {"HEALTH": [1, 1]}}, False, ["teacher", "hints"]),
        ({"aim_loss": 0.1, "buttons": ["USE"], "hints": {"HEALTH": [1, 1]}, "scenario_reward": 0}, False, []),
        ({"search": 4}, None, ["search"]),
        ({"search": 4}, 7, ["teacher", "search", "shaping"]),
        ({"death_reward": -1, "losses": ["enemy"], "curriculum": [{}]}, False, ["shaping", "labels", "curriculum"]),
    ],
)
def test_an_old_run_lists_the_aids_that_it_really_had(settings, goal, aids):
    info = {"format": 3, "scenario": {"name": "cig"}, "cfg": {"available_buttons": ["ATTACK"]}}
    info["search"] = {} if goal is False else {"MAP01": {"goal_at": goal}}
    migrations.upgrade_run(info, lambda: settings)
    assert (info["aids"], info["measure"]) == (aids, "frags")


def test_a_checkpoint_is_not_taken_for_an_agent(old):
    with pytest.raises(doomq.InputError, match="not an agent, but a checkpoint"):
        doomq.evaluate(old.checkpoints()[0])
