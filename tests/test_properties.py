"""Any input to a parser of ours works, or gets one plain message. HYPOTHESIS_PROFILE=long fuzzes them at length."""

import contextlib
import math
import tempfile
import tomllib
from fractions import Fraction
from pathlib import Path

import pytest
import tomli_w
import wads
from helpers import CLEAN_CFG, SMALL, planned, quietly
from hypothesis import HealthCheck, assume, example, given, settings
from hypothesis import strategies as st

from doomq import InputError
from doomq.env.scenario import load_scenario
from doomq.env.wad import Wad
from doomq.recipe.loading import load_recipe, parse_overrides
from doomq.recipe.settings import Recipe
from doomq.study.design import plan_jobs, read_study
from doomq.training.plan import describe, plan_run

NAMES = st.sampled_from([*Recipe.model_fields, "shaping.HEALTH", "hints.ammo2", "base", "scenarios", ""])
WORDS = st.sampled_from(
    [*"[]{}\"'=.,:#\\\n -_x", "1", "0", "1e999", "nan", "true", "HEALTH", "ATTACK", "9" * 30, "é", "\0"]
)
TEXT = st.lists(WORDS, max_size=8).map("".join) | st.text(max_size=8)
VALUES = st.recursive(
    st.booleans() | st.integers(-2, 700) | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)


@contextlib.contextmanager
def works_or_is_refused():
    with tempfile.TemporaryDirectory() as scratch:
        try:
            yield Path(scratch)
        except InputError as error:
            assert 0 < len(str(error)) < 3000


@given(st.lists(st.tuples(NAMES, TEXT | st.integers(-1, 2000).map(str)).map("=".join), max_size=3))
def test_set(assignments):
    with works_or_is_refused():
        assert describe(plan_run(load_scenario("basic"), "fast", parse_overrides(assignments)))["parameters"] > 0


@given(st.lists(st.tuples(NAMES, TEXT | st.integers(0, 99).map(str)).map(" = ".join) | TEXT, max_size=4).map("\n".join))
@example("batch = 7\n\ndiscount = 0.5 # near")
def test_recipe_files(text):
    with works_or_is_refused() as folder:
        (folder / "a.toml").write_text(text, encoding="utf-8")
        recipe, written = load_recipe(folder / "a.toml", "basic"), tomllib.loads(text.replace("\r", "\n"))
        numbers = {name: value for name, value in Recipe().model_dump().items() if type(value) in (int, float)}
        assert {name: getattr(recipe, name) for name in numbers} == {
            name: float(written.get(name, default)) for name, default in numbers.items()
        }


@given(st.dictionaries(st.sampled_from(["seeds", "recipes", "grid", "cells", "settings", "tests"]), VALUES, max_size=2))
def test_study_files(table):
    with works_or_is_refused() as folder:
        (folder / "a.toml").write_text(tomli_w.dumps({"scenarios": ["basic"]} | table), encoding="utf-8")
        assert plan_jobs(folder / "a.toml", read_study(folder / "a.toml", {}), {})


@given(st.integers(1, 999_999), st.integers(1, 999_999), st.sampled_from(["{}:{}", " {} : {} ", "0{}:00{}"]))
def test_ratios_keep_their_value(updates, steps, form):
    assert load_recipe("dqn", None, {"ratio": form.format(updates, steps)}).updates_per_step == Fraction(updates, steps)


CFG_KEYS = ["doom_map", "doom_scenario_path", "doom_game_path", "game_args", "available_buttons", "living_reward", "x"]


@given(
    st.lists(st.tuples(st.sampled_from(CFG_KEYS), st.sampled_from([" = ", " += ", " "]), TEXT).map("".join), max_size=3)
)
def test_cfgs(lines):
    with works_or_is_refused() as folder:
        (folder / "arena.wad").write_bytes(wads.room())
        (folder / "a.cfg").write_text(CLEAN_CFG + "\n".join(lines), encoding="utf-8")
        assert planned(folder / "a.cfg").env.time_limit == 90


@given(st.lists(st.tuples(st.integers(-64, 15), st.integers(0, 255)), max_size=4), st.none() | st.integers(-70, 20))
@example([], -1)
@example([(-3, 65)], None)
def test_wad_directories(changes, length):
    content = bytearray(whole := wads.room(wads.STING))
    for at, byte in changes:
        content[at] = byte
    with works_or_is_refused() as folder:
        (folder / "a.wad").write_bytes(content[:length])
        wad = Wad(folder / "a.wad")
        starts = [wad.count_things(name, wads.PLAYER_START) for name in wad.maps]
        # The directory comes last: the map's name, its text, its script and its end, of 16 bytes each.
        if content[:12] == whole[:12]:
            assert length is None, "a wad that has lost its end was accepted"
            assert starts == [1] or content[:-32] != whole[:-32]


CHOICES = {
    "frame_stack": [1, 3], "grey": [False, True], "variables": [[], ["HEALTH", "AMMO2"]], "episode_tic": [False, True],
    "last_action": ["none", "index", "one_hot"], "pixels": ["unit", "whitened"], "dropout": [0, 0.5], "dense": [8, 0],
    "convolutions": [[[2, 3, 1, 2, 1]], [[3, 4, 2], [2, 1, 1]], [[1, 8, 8]]], "memory": [3, 0], "noisy": [False, True],
    "dueling": [False, True], "mirror": [False, True], "head": ["gaussian", "scalar", "categorical"], "atoms": [2, 5],
    "discount": [0, 1], "multi_step": [1, 2], "trace": [0, 1], "double_q": [False, True], "sequence": [2, 1, 9],
    "target": ["none", "soft", "epoch", "periodic"], "burn_in": [0, 2], "stored_state": [False, True],
    "padding": [True, False], "prioritized": [False, True], "optimizer": ["adam", "rmsprop"], "chunk": [1, 7],
    "exploration": ["epsilon", "boltzmann"], "frame_skip": [1, 20], "batch": [1, 3], "precision": ["fp32", "bf16"],
}  # fmt: skip


@settings(max_examples=settings().max_examples // 3, suppress_health_check=list(HealthCheck))
@given(st.fixed_dictionaries({name: st.sampled_from(values) for name, values in CHOICES.items()}))
def test_any_recipe_that_is_accepted_trains(chosen):
    chosen |= {"layer_norm": False, "span_episodes": False, "test_episodes": 0, "eval_episodes": 1, "time_limit": 260}
    try:
        planned("health_gathering", **SMALL | chosen)
    except InputError:
        assume(False)
    rows = []
    with tempfile.TemporaryDirectory() as out:
        assert (
            quietly("health_gathering", settings=SMALL | chosen, steps=80, out=out, callback=rows.append).updates == 3
        )
    assert math.isfinite(rows[-1]["loss"])


def test_a_truncated_wad_is_refused_whatever_is_cut(tmp_path):
    for length in range(0, len(wads.room()), 37):
        (tmp_path / "a.wad").write_bytes(wads.room()[:length])
        with pytest.raises(InputError, match="not a whole wad"):
            Wad(tmp_path / "a.wad")
