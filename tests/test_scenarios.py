"""Scenario files as people save them."""

import pytest
from helpers import CLEAN_CFG, planned

from doomq import InputError
from doomq.env.scenario import load_scenario


@pytest.mark.parametrize(
    "saved",
    [
        lambda text, _: text,
        lambda text, _: "\ufeff" + text,
        lambda text, _: text.replace("\n", "\r\n"),
        lambda text, _: text.upper(),
        lambda text, _: text.replace("arena.wad", '"arena.wad"'),
        lambda text, _: text.replace("arena.wad", r".\arena.wad"),
        lambda text, folder: text.replace("arena.wad", str(folder / "arena.wad")),
        lambda text, folder: text.replace("arena.wad", f"../{folder.name}/arena.wad"),
        lambda text, _: text + "game_args += +sv_noautoaim 1 -fast",
    ],
    ids=["clean", "bom", "crlf", "upper", "quoted", "backslash", "absolute", "parent", "game-args"],
)
def test_untidy_files_read_like_clean_ones(cfg, saved):
    folder = cfg("").parent
    scenario = load_scenario(cfg(saved(CLEAN_CFG, folder)))
    assert (scenario.time_limit, scenario.buttons) == (90, ("MOVE_LEFT", "MOVE_RIGHT", "ATTACK"))
    assert scenario.wad.resolve() == folder / "arena.wad" and scenario.new_game().get_living_reward() == -2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("living_reward", "livng_reward", "mine.cfg, line 3: .*livng_reward"),
        ("= 90", "= 90 # brief", "mine.cfg, line 1: "),
        ("MOVE_LEFT ", "MOVE_LEFT, ", "mine.cfg, line 4: "),
        ("arena.wad", "elsewhere.wad", "cannot find the wad elsewhere.wad"),
        ("arena.wad", "mine.cfg", "not a whole wad"),
        ("available_buttons", "# available_buttons", "has no buttons"),
        ("living_reward = -2", "doom_map = map77", "doom_map 'map77'"),
        ("living_reward = -2", "vizdoom_path = /bin/true", "another engine program"),
        ("living_reward = -2", "doom_config_path = other.ini", "engine configuration"),
        ("living_reward = -2", "game_args = -host 2", "'-host'.*network game"),
        ("living_reward = -2", "GameArgs += -JOIN localhost", "'-JOIN'.*network game"),
        ("living_reward = -2", "game_args = +exec script.cfg", r"'\+exec'"),
        ("living_reward = -2", "game_args = +name a;quit", "'a;quit'"),
    ],
)
def test_what_would_train_on_the_wrong_thing_is_refused(cfg, old, new, message):
    with pytest.raises(InputError, match=message):
        planned(cfg(CLEAN_CFG.replace(old, new)))


def test_bundled_names_ignore_case_and_hyphens():
    assert load_scenario("Defend-The-Center").sections()[-1] == "defend_the_center"
    with pytest.raises(InputError, match="nearest: defend_the_center"):
        load_scenario("defend_the_centre")


def test_a_users_file_gets_no_bundled_settings_by_its_name(cfg):
    assert planned(cfg(CLEAN_CFG, "defend_the_center.cfg")).recipe.steps == planned(cfg(CLEAN_CFG)).recipe.steps


def test_buttons_replace_the_scenarios():
    assert len(planned("deathmatch", buttons=["TURN_LEFT", "TURN_RIGHT", "ATTACK"]).architecture.spec.choices) == 6


def test_a_scenario_without_a_time_limit_gets_one():
    assert planned("defend_the_line").env.time_limit == 4200


def test_declared_positions_are_not_inputs(cfg):
    declared = cfg(CLEAN_CFG + "available_game_variables = { POSITION_X HEALTH ANGLE }")
    assert planned(declared).architecture.spec.variables == ("HEALTH",)
