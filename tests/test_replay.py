from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from helpers import toy, toy_recipe, toy_replay, toy_steps
from hypothesis import given
from hypothesis import strategies as st

from doomq.experience import Steps
from doomq.learning.replay import Replay

episodes_of_a_player = st.lists(st.tuples(st.integers(1, 9), st.booleans()), min_size=3, max_size=25)


def stamped(recipe, player, episodes):
    """A player's whole history, with (player + 1, episode, step) in each frame."""
    rows = [
        (episode, step, step < length, died and step == length - 1)
        for episode, (length, died) in enumerate(episodes)
        for step in range(length + (not died))
    ]
    records, frames = np.zeros(len(rows), toy(recipe).replay.record), np.zeros((len(rows), 1, 8, 1), np.uint8)
    records["seed"], records["index"], records["acted"], records["terminal"] = zip(*rows, strict=True)
    records["action"][:, 0] = records["reward"] = 10 * records["seed"] + records["index"]
    frames[:, 0, :3, 0] = [(player + 1, *row[:2]) for row in rows]
    return Steps(frames, records)


def filled(recipe, players):
    replay, histories = (
        Replay(replace(toy(recipe).replay, longest_episode=9)),
        [stamped(recipe, n, episodes) for n, episodes in enumerate(players)],
    )
    for player, (frames, records) in enumerate(histories):
        for start in range(0, len(records), 2):
            replay.add(Steps(frames[start : start + 2], records[start : start + 2]), player)
    return replay, histories


@given(
    st.lists(episodes_of_a_player, min_size=2, max_size=2),
    st.integers(1, 3),
    st.integers(0, 2),
    st.booleans(),
    st.booleans(),
)
def test_sequences_equal_a_plain_lists_however_often_the_ring_wraps(players, stack, burn_in, span, prioritized):
    recipe = toy_recipe(
        players=2, replay=26, sequence=3, burn_in=burn_in, memory=2, frame_stack=stack,
        span_episodes=span, prioritized=prioritized,
    )  # fmt: skip
    replay, histories = filled(recipe, players)
    batch = replay.sample(np.random.default_rng(0))
    stamps = batch.frames[..., 0, :3, 0].astype(int)
    for b in range(recipe.batch):
        player, episode, step = stamps[-2, b, -1]
        frames, records = histories[player - 1]
        end = np.flatnonzero((records["seed"] == episode) & (records["index"] == step))[0]
        assert records["acted"][end] and end >= len(records) - 13
        for t, at in enumerate(range(end - burn_in - 2, end + 2)):
            if at >= 0:
                _, e, s = frames[at, 0, :3, 0].tolist()
                assert stamps[t, b].tolist() == [[player, e, max(0, s - back)] for back in reversed(range(stack))]
                assert batch.first[t, b] == (s == 0)
            if 0 <= (k := t - burn_in) < 3:
                counts = at >= 0 and records["acted"][at] and (span or records["seed"][at] == episode)
                assert batch.weights[k, b] == counts
                if counts:
                    assert batch.actions[k, b, 0] == batch.rewards[k, b] == 10 * e + s
                    assert batch.terminal[k, b] == records["terminal"][at]
                    assert batch.continues[k, b] == (
                        k < 2 and records["acted"][at + 1] and records["seed"][at + 1] == e
                    )


@given(st.lists(episodes_of_a_player, min_size=2, max_size=2), st.booleans())
def test_seeds_and_actions_restore_the_replay(players, prioritized):
    recipe = toy_recipe(players=2, replay=14, sequence=2, prioritized=prioritized)
    replay, _ = filled(recipe, players)
    twin = Replay(replace(toy(recipe).replay, longest_episode=9))
    twin.restore(replay.export())
    for player, slots, seed, actions in twin.fragments():
        assert actions == [(10 * seed + step,) for step in range(len(actions))]
        twin.frames[player, slots, 0, :3, 0] = [(player + 1, seed, s) for s in range(len(actions) + 1)][-len(slots) :]
    for ours, theirs in zip(*(r.sample(np.random.default_rng(1)) for r in (replay, twin)), strict=True):
        assert np.array_equal(ours, theirs)


def test_first_steps_and_two_step_episodes_are_trained_on():
    recipe = toy_recipe(memory=2, burn_in=4, sequence=6, batch=200)
    batch = toy_replay(recipe, [toy_steps(recipe, [(0, 0, 1), (1, 0, 2)])] * 3).sample(np.random.default_rng(0))
    assert set(batch.rewards[batch.weights > 0]) == {1, 2}
    assert not (batch.terminal & (batch.weights > 0))[:-1].any()


@pytest.mark.parametrize("prioritized", [False, True])
def test_without_padding_only_whole_sequences_are_drawn(prioritized):
    recipe = toy_recipe(memory=2, burn_in=1, sequence=2, batch=200, padding=False, prioritized=prioritized)
    short, long = (toy_steps(recipe, [(0, 0, reward) for reward in rewards]) for rewards in ([1, 2], [3, 4, 5, 6]))
    assert not toy_replay(recipe, [short] * 3).can_sample()
    replay = toy_replay(recipe, [short, long, short, short])
    assert replay.can_sample()
    batch = replay.sample(np.random.default_rng(0))
    assert set(batch.rewards[batch.weights > 0]) == {4, 5, 6}


def test_frequencies_follow_the_priority_to_the_exponent_once():
    recipe = toy_recipe(prioritized=True, priority_exponent=0.5, batch=8000)
    replay = toy_replay(recipe, [toy_steps(recipe, [(0, 0, n) for n in range(3)], last_state=0)])
    replay.set_priorities(np.array([[0, 0, 0], [0, 1, 2]]), np.array([1.0, 4, 25]))
    batch = replay.sample(np.random.default_rng(0), importance_exponent=1)
    counts = Counter(batch.rewards[0])
    assert [counts[n] / 8000 for n in range(3)] == pytest.approx([1 / 8, 2 / 8, 5 / 8], abs=0.02)
    weights = dict(zip(batch.rewards[0], batch.weights[0], strict=True))
    assert [weights[n] for n in range(3)] == pytest.approx([1, 1 / 2, 1 / 5], abs=0.01)


def test_priorities_of_overwritten_steps_are_ignored():
    recipe = toy_recipe(prioritized=True, replay=8)
    replay = toy_replay(recipe, [toy_steps(recipe, [(0, 0, 0)] * 2)] * 6)
    before = replay.export()
    replay.set_priorities(np.array([[0], [1]]), np.array([1000.0]))
    assert all(np.array_equal(before[name], replay.export()[name]) for name in ("masses", "top_mass"))
