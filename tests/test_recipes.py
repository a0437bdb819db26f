import pytest
from hypothesis import given
from hypothesis import strategies as st

from doomq import InputError, machine, seeds
from doomq.env.scenario import load_scenario
from doomq.recipe import schedule
from doomq.recipe.loading import load_recipe, named_recipes, parse_overrides, to_toml
from doomq.training.balance import Balance
from doomq.training.plan import check_memory, plan_run, share_cores


@given(
    st.sampled_from(named_recipes()),
    st.sampled_from([None, "basic", "health_gathering"]),
    st.fixed_dictionaries(
        {"about": st.text(), "learning_rate": st.floats(1e-9, 1), "steps": st.integers(1, 10**9)},
        optional={"shaping.ammo2": st.floats(-9, 9), "support": st.just([-1, 2.5]), "ratio": st.just(" 4 : 1")},
    ),
)
def test_a_resolved_recipe_reads_back_the_same(tmp_path_factory, name, scenario, overrides):
    recipe, file = load_recipe(name, scenario, overrides), tmp_path_factory.getbasetemp() / "recipe.toml"
    file.write_text(to_toml(recipe), encoding="utf-8")
    assert load_recipe(file, scenario) == recipe


def test_a_file_as_windows_saves_it_layers_over_its_base(tmp_path):
    file = tmp_path / "ma recette é.toml"
    file.write_bytes('\ufeffBase = "C51M"\r\nBatch = 7\r\n[scenarios.Basic]\r\nlearning-rate = 0.5\r\n'.encode())
    recipe = load_recipe(file, "basic", parse_overrides(["Ratio=1:32", "shaping.health=2", "buttons=[attack, use]"]))
    assert (recipe.batch, recipe.atoms, recipe.learning_rate, recipe.ratio) == (7, 21, 0.5, "1:32")
    assert (recipe.shaping, recipe.buttons, recipe.name) == ({"HEALTH": 2}, ["ATTACK", "USE"], "ma recette é")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"batch = 3\ndiscont = 1", r"mine.toml, line 2: unknown setting 'discont'; nearest: discount"),
        (b"\n\ndiscount = 2", r"mine.toml, line 3: discount = 2: should be less than or equal to 1"),
        (b"batch = \n", r"mine.toml, line 1: 'batch =' is not valid TOML"),
        (b"batch = 1\n# caf\xe9", r"mine.toml, line 2: not UTF-8"),
        (b"", "mine.toml: the recipe is empty"),
        (b'base = "mine.toml"', "its own base"),
        (b'base = "fasst"', "line 1: unknown recipe 'fasst'; nearest: fast"),
        (b"[scenarios.basik]\nbatch = 1", "unknown scenario 'basik'; nearest: basic"),
        pytest.param(b"#" * (2 << 20), "limit of 1 MiB", id="huge"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, content, message):
    (tmp_path / "mine.toml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_recipe(tmp_path / "mine.toml", None)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("ratio=0.25", "updates:steps"),
        ("ratio=1:0", "updates:steps"),
        ("head=gausian", "'scalar', 'categorical' or 'gaussian'"),
        ("head=categorical", "trace needs"),
        ("memory=0", "stored_state needs memory"),
        ("multi_step=99", "needs a sequence"),
        ("learning_rate=nan", "finite"),
        ("batch=true", "should be a number"),
        ("players=2000", "1024"),
        ("picture=2x2", "too small"),
        ("picture=9000x60", "limit of 640"),
        ("replay=10", "replay needs"),
        ("support=[3,1]", "low < high"),
        ("shaping.HELTH=1", "nearest: HEALTH"),
        ('buttons=["ATACK"]', "nearest: ATTACK"),
        ("resolution=161x120", "160x120"),
        ("batch.size=1", "no entries"),
        ("batch", "KEY=VALUE"),
        ("memory=gru", "should be a whole number; memory is the width of the LSTM"),
        ("curriculum=[{bots=2}]", "item 1 lacks until; curriculum is a list of stages"),
        ("curriculum=[{untl=0.5}]", "item 1 has an unknown key 'untl'; nearest: until"),
        ("support=[1]", "should have at least 2 items or be 'auto'"),
        ("dueling=maybe", "should be true or false$"),
    ],
)
def test_an_impossible_setting_is_refused_by_name(assignment, message):
    with pytest.raises(InputError, match=message):
        plan_run(load_scenario("basic"), "fast", parse_overrides([assignment]))


def test_a_replay_larger_than_the_container_is_refused(tmp_path, monkeypatch):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text("0::/pod/app\n")
    (tmp_path / "sys/fs/cgroup/pod/app").mkdir(parents=True)
    (tmp_path / "sys/fs/cgroup/pod/app/memory.max").write_text("max\n")
    (tmp_path / "sys/fs/cgroup/pod/memory.max").write_text("2000000000\n")
    monkeypatch.setattr("doomq.training.plan.memory_limit", lambda: machine.memory_limit(tmp_path))
    with pytest.raises(InputError, match=r"there is 2.0 GB \(a replay of 100,000 steps takes 1.9 GB"):
        check_memory(plan_run(load_scenario("defend_the_center"), "c51m", {}))


@pytest.mark.parametrize(("ratio", "updates"), [("4:1", 996_000), ("1:4", 62_250), ("1:32", 7781)])
def test_the_ratio_is_exact(ratio, updates):
    assert schedule.updates_due(load_recipe("aitchison", None, {"ratio": ratio}), 250_000) == updates


def test_the_papers_schedules():
    basic, defend, aitchison = load_recipe("dqn", "basic"), load_recipe("c51m", None), load_recipe("aitchison", None)
    assert [schedule.updates_due(r, schedule.epoch_end(r, 1)) for r in (basic, defend)] == [2000, 8000]
    assert [schedule.updates_due(r, r.steps) for r in (basic, defend)] == [42_000, 168_000]
    assert [schedule.epsilon(basic, s) for s in (0, 1999, 2000, 40_000)] == pytest.approx([1, 1, 0.9505, 0.01])
    assert [schedule.epsilon(aitchison, s) for s in (10_000, 55_000, 100_000)] == pytest.approx([1, 0.55, 0.1])
    short = load_recipe("aitchison", None, {"steps": 25_000})
    assert (short.scaled, short.target_period, schedule.epsilon(short, 5500)) == (True, 1000, pytest.approx(0.55))
    assert not aitchison.scaled


@given(st.integers(0, 10**9 - 1), st.integers(0, 255), st.integers(0, 10**7))
def test_training_tests_and_evaluation_never_share_a_seed(seed, player, episode):
    tests = seeds.periodic_test(seed, player, 100)
    assert seeds.evaluation(seed, 1)[-1] < 10**9 <= tests[0] <= tests[-1] < 2 * 10**9
    assert len(tests) == 100 and 2 * 10**9 <= seeds.training_episode(seed, player, episode) < 2**32


@pytest.mark.parametrize("scenario", ["take_cover", "deathmatch"])
def test_a_long_run_stops_playing_at_random_as_soon_as_a_short_one(scenario):
    for steps in 40_000, 2_000_000:
        recipe = plan_run(load_scenario(scenario), "fast", {"steps": steps}).recipe
        found = [schedule.epsilon(recipe, at) for at in (0, 1000, 2000, 9000)]
        assert found == pytest.approx([1, (1 + recipe.epsilon_end) / 2, recipe.epsilon_end, recipe.epsilon_end])


@pytest.mark.parametrize(
    ("settings", "why"),
    [({"epsilon_until": 1.5}, "whole steps"), ({"epsilon_from": 0.5, "epsilon_until": 100}, "is after")],
)
def test_an_epsilon_until_that_is_neither_a_later_share_nor_later_steps_is_refused(settings, why):
    with pytest.raises(InputError, match=why):
        plan_run(load_scenario("take_cover"), "fast", settings)


def test_more_cores_mean_more_workers_for_the_same_players():
    blueprint = plan_run(load_scenario("basic"), "fast", {"players": 8})
    shares = [share_cores(blueprint, list(range(cores))).shares for cores in (1, 2, 4, 64)]
    assert shares == [[8], [2, 6], [3, 3, 2], [1] * 8]


def test_the_learners_core_takes_more_environments_where_their_steps_are_dear():
    def taken(**settings):
        return share_cores(plan_run(load_scenario("take_cover"), "fast", settings), [0, 1]).shares[:-1]

    assert [taken(), taken(sight=False), taken(ratio="1:1")] == [[3], [2], []]


@pytest.mark.parametrize(
    ("learning", "now", "wanted"),
    [(0, [1, 7], [4, 4]), (4, [2, 6], [2, 6]), (6, [3, 5], [1, 7]), (99, [1, 7], [1, 7]), (1, [1, 4, 3], [2, 3, 3])],
)
def test_environments_move_until_neither_core_waits(learning, now, wanted):
    """Each one takes a tenth of a second, in which `learning` is counted too."""
    balance = Balance()
    for _ in range(50):
        now = balance.shares(now, (learning + now[0]) / 10, max(now[1:]) / 10)
    assert now == wanted


def test_environments_seldom_move_back_and_forth():
    balance, history = Balance(), [[2, 6]]
    for _ in range(10_000):  # whichever core has the third one is the slower
        history.append(balance.shares(history[-1], *((2, 1) if history[-1][0] > 2 else (1, 2))))
    assert 2 < sum(map(list.__ne__, history, history[1:])) < 15


def test_a_recipes_many_players_give_way_to_a_small_replay_and_the_users_do_not():
    def players(**settings):
        return plan_run(load_scenario("defend_the_center"), "c51m", settings).recipe.players

    assert [players(), players(replay=570), players(replay=569), players(replay=152)] == [30, 30, 8, 8]
    with pytest.raises(InputError, match="replay needs 570 steps"):
        players(replay=569, players=30)


def test_the_defaults_weight_decay_gives_way_to_a_users_optimizer(tmp_path):
    (tmp_path / "mine.py").write_text("import torch\n\n\nclass Mine(torch.optim.SGD):\n    pass\n")

    def decay(**settings):
        return plan_run(load_scenario("basic"), "fast", settings).recipe.weight_decay

    own = f"{tmp_path}/mine.py:Mine"
    assert decay() > 0 and (decay(optimizer=own), decay(optimizer=own, weight_decay=0.5)) == (0, 0.5)
