"""What the game variables are worth in the long run."""

import numpy as np
import pytest
from helpers import SMALL, break_off, outcome, planned, quietly

import doomq
from doomq.learning.potential import HORIZON, Potential
from doomq.store.checkpoint import read_arrays
from doomq.store.folder import RunFolder

SPEC = planned("defend_the_center", variables=["AMMO2"], last_action="none", octaves=0).architecture.spec
FAR = 1 - 1 / HORIZON


def as_inputs(amounts):
    return (np.log1p(amounts) / 2).astype(np.float32)[..., None]


def shooting(pay, is_over):
    """Episodes in which a fifth of the steps spend one of 20 bullets."""
    rng, rows, ammo, index = np.random.default_rng(0), [], 20, 0
    for _ in range(20_000):
        shot = ammo > 0 and rng.random() < 0.2
        rows.append((pay(shot), over := is_over(ammo - shot, index), index, ammo))
        ammo, index = (20, 0) if over else (ammo - shot, index + 1)
    reward, terminal, index, ammo = (np.array(column)[:, None] for column in zip(*rows, strict=True))
    return {"reward": reward, "terminal": terminal, "acted": index >= 0, "index": index, "inputs": as_inputs(ammo)}


def price_of_a_bullet(records, weight=1.0):
    potential = Potential(weight, 0.9, 1, SPEC)
    potential.fit(records, 2000)
    return price_in(potential)


def price_in(potential):
    kept, spent = potential.pay(as_inputs(np.array([[10, 10], [10, 9]])), np.zeros((1, 2), bool))[0]
    return kept - spent


@pytest.mark.parametrize("weight", [1.0, 0.5])
def test_a_bullet_costs_what_it_would_have_earned(weight):
    records = shooting(lambda shot: 3.0 * shot, lambda ammo, _: ammo == 0)
    assert price_of_a_bullet(records, weight) == pytest.approx(3 * weight, rel=0.12)


def test_what_merely_runs_down_with_the_time_costs_nothing():
    """Without the clock among the regressors, a bullet would cost the five steps that it stands for."""
    assert abs(price_of_a_bullet(shooting(lambda _: 1.0, lambda _, index: index == 80))) < 0.3


def test_a_count_of_what_was_collected_is_no_fine_on_collecting():
    records = shooting(lambda shot: 3.0 * shot, lambda ammo, _: ammo == 0)
    collected = 20 - np.expm1(2 * records["inputs"][..., 0]).round()
    assert price_of_a_bullet(records | {"inputs": as_inputs(collected)}) == 0


@pytest.mark.parametrize(("steps", "kept"), [(2000, (0, 0.1)), (800_000, (0.9, 1))])
def test_a_price_follows_a_beginner_at_once_and_outlasts_a_spell_of_plenty_later(steps, kept):
    potential = Potential(1.0, 0.9, 1, SPEC)
    potential.fit(shooting(lambda shot: 3.0 * shot, lambda ammo, _: ammo == 0), steps)
    before = price_in(potential)
    assert potential.is_due(steps + 20_000) and not potential.is_due(steps + 1000)
    potential.fit(shooting(lambda _: 0.0, lambda _, index: index == 80), steps + 5000)
    assert kept[0] < price_in(potential) / before < kept[1]


def test_every_way_to_the_end_is_paid_the_same():
    potential, rng = Potential(0.7, 0.9, 1, SPEC), np.random.default_rng(1)
    potential.fit(shooting(lambda shot: 3.0 * shot, lambda ammo, _: ammo == 0), 2000)
    totals = []
    for steps in (1, 7, 40):
        pay = potential.pay(as_inputs(np.r_[15, rng.integers(21, size=steps)]), np.arange(steps) == steps - 1)
        totals.append(pay @ FAR ** np.arange(steps))
    assert totals == pytest.approx([totals[0]] * 3, rel=1e-4) and totals[0] < -20


def test_a_stack_is_priced_by_its_newest_step_and_nothing_beyond_what_was_seen():
    potential, going = Potential(1.0, 0.9, 1, SPEC), np.zeros(1, bool)
    potential.fit(shooting(lambda shot: 3.0 * shot, lambda ammo, _: ammo == 0), 2000)
    alone = potential.pay(as_inputs(np.array([10, 20])), going)
    assert potential.pay(as_inputs(np.array([[3, 10], [10, 20]]))[..., 0], going) == alone
    assert potential.pay(as_inputs(np.array([10, 5000])), going) == alone


def test_it_changes_what_is_learnt_but_not_what_is_stored_and_resumes_exactly(monkeypatch):
    monkeypatch.setattr("doomq.learning.potential._FITS", 300)
    settings = SMALL | {"unaided": True, "steps": 640, "replay": 700, "checkpoint_seconds": 0, "epsilon_end": 1}
    runs = [quietly("health_gathering", settings=settings | {"potential": own}, out=f"{own}").run for own in (0, 0.7)]
    plain, priced = (read_arrays(RunFolder(run).checkpoint(640))[1] for run in runs)
    assert np.array_equal(plain["replay/reward"], priced["replay/reward"])
    assert np.ptp(priced["network/support"]) == pytest.approx(np.ptp(plain["network/support"]) * 2.2 / 1.2)
    assert not np.array_equal(plain["network/value.weight"], priced["network/value.weight"])

    break_off(monkeypatch, 400, "health_gathering", settings=settings | {"potential": 0.7}, out="broken")
    assert outcome(doomq.resume("broken", progress=False, report=False).run) == outcome(runs[1])
    followed = [RunFolder(run).info()["diagnosis"]["followed"][-1] for run in runs]
    assert followed[0] != followed[1]


def test_it_gives_way_to_shaping_unless_it_was_chosen():
    def weight(scenario, **settings):
        return planned(scenario, **settings).recipe.potential

    assert weight("defend_the_line") == weight("cig", unaided=True) == 0.75
    assert weight("defend_the_line", death_reward=-1) == weight("cig") == 0
    assert weight("cig", potential=0.3) == 0.3
