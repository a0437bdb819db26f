"""Agents of several networks: Schulze's ensemble of snapshots, and Arnold's navigator."""

import numpy as np
import pytest
import torch
from helpers import SMALL, outcome, planned, quietly
from test_compiled import noise_in

import doomq
from doomq.experience import PolicyInput, members
from doomq.learning.learner import Learner
from doomq.network.model import build_network, export
from doomq.policy.fast import Policy
from doomq.recipe import schedule
from doomq.store.agent_file import open_agent

TINY = SMALL | {"resolution": "160x120", "dense": 0, "test_episodes": 0, "eval_episodes": 2, "time_limit": 200}


def answers(architecture, weights, count=6):
    """To random pictures: the fast policy's action values, and the plain module's."""
    rng, policy = np.random.default_rng(0), Policy(architecture).load(weights)
    pictures = rng.integers(256, size=(count, 1, *architecture.spec.picture), dtype=np.uint8)
    inputs = np.ones((count, len(architecture.spec.inputs)), np.float32)
    memory = np.full((count, policy.memory_size), 0.5, np.float32)
    fast = policy(PolicyInput(architecture.fold(pictures), inputs, memory))
    seen = torch.from_numpy(pictures[:, 0]).permute(0, 3, 1, 2) / 255
    plain = policy.module()(seen, torch.from_numpy(inputs), torch.from_numpy(memory))
    assert np.hstack(fast) == pytest.approx(torch.cat(plain, 1).detach().numpy(), abs=1e-4)
    return fast[0]


def test_the_rate_falls_along_a_cosine_in_each_cycle():
    recipe = planned("basic", "schulze", steps=700, learning_rate=1).recipe
    assert [schedule.learning_rate(recipe, steps) for steps in (0, 50, 100, 625, 700)] == pytest.approx(
        [1, 0.5, 1, 0.8536, 0], abs=1e-4
    )


def test_an_ensemble_is_the_cycles_ends_plays_their_mean_and_resumes_exactly():
    options = {"recipe": "schulze", "settings": TINY | {"learning_rate_cycles": 4}, "steps": 320}
    run = quietly("basic", **options)
    stopped = quietly("basic", **options, callback=lambda row: row["steps"] >= 240)
    agent = open_agent(run)
    latest, third, second = members(agent.weights)
    assert all(np.array_equal(third[name], members(open_agent(stopped).weights)[0][name]) for name in third)
    alone = [answers(agent.architecture, own) for own in (latest, third, second)]
    assert answers(agent.architecture, agent.weights) == pytest.approx(np.mean(alone, 0), abs=1e-5)
    assert not np.allclose(alone[0], alone[2]) and doomq.evaluate(run, episodes=2) == run.eval
    assert outcome(doomq.resume(stopped, steps=320, report=False).run) == outcome(run.run)


def test_the_navigator_acts_while_no_enemy_is_spotted_and_never_fires():
    architecture = planned("deadly_corridor", "arnold", **TINY).architecture
    weights = export(build_network(architecture))

    def chosen(spotted, navigators_bias):
        changed = {"spotter.bias": np.float32([spotted]), "navigator.advantage.bias": np.float32(navigators_bias)}
        return answers(architecture, weights | changed).argmax(1).tolist()

    firing, count = architecture.spec.firing, len(architecture.spec.choices)
    wish = np.flatnonzero(~firing)[5]
    assert chosen(-99, 99 * firing + 50 * (np.arange(count) == wish)) == [wish] * 6
    assert chosen(99, 50 * (np.arange(count) == wish)) == chosen(99, np.zeros(count))


def test_the_navigator_is_paid_for_distance_and_pickups_and_the_spotter_scored_on_enemies():
    blueprint, rng = planned("deadly_corridor", "arnold", **TINY | {"target": "none"}), np.random.default_rng(0)
    network, labels = build_network(blueprint.architecture), blueprint.architecture.spec.labels
    for name, parameter in network.named_parameters():
        parameter.data *= not name.startswith(("navigator.advantage", "navigator.value", "spotter"))
    network.spotter.bias.data += 1
    batch = noise_in(blueprint, rng).sample(rng)
    steps = len(batch.rewards)
    batch.labels[:], batch.terminal[:], batch.weights[:] = 0, False, 1
    for name, change in {"POSITION_X": 30, "POSITION_Y": 40, "PICKUPS": 1}.items():
        batch.labels[..., labels.index(name)] = change * np.arange(steps)[:, None]
    batch.labels[0, :, labels.index("ENEMY3")] = 1
    learner = Learner(network, blueprint.learner, torch.device("cpu"))
    losses = dict(zip(learner.further_losses, learner.differentiate(batch, 0).losses[1:].tolist(), strict=True))
    assert losses["navigation"] == pytest.approx((50 * 0.005 + 1) ** 2 * (steps - 1) / steps)
    assert losses["spotting"] == pytest.approx(np.log(1 + np.e) - 1 / steps)


def test_arnold_trains_both_networks_and_its_spotter_and_resumes_exactly():
    options = {"recipe": "arnold", "settings": TINY | {"ratio": "1:2", "learning_rate": 0.003}, "steps": 300}
    run = quietly("deadly_corridor", **options)
    stopped = quietly("deadly_corridor", **options, callback=lambda row: row["steps"] > 150)
    for name in ("advantage.weight", "navigator.dense.weight", "spotter.weight"):
        assert not np.array_equal(*(open_agent(own).weights[name] for own in (run, stopped)))
    assert outcome(doomq.resume(stopped, steps=300, report=False).run) == outcome(run.run)
