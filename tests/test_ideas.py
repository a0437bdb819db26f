"""A user's core, head, optimizer, exploration, transforms and after_update."""

import functools
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import (
    SMALL,
    TOY,
    dry,
    outcome,
    planned,
    quietly,
    run_doomq,
    some_batch,
    toy_recipe,
    toy_replay,
    toy_steps,
    toy_values,
    write_study,
)

import doomq
from doomq.build import build
from doomq.evaluation.export import export as export_onnx
from doomq.experience import PolicyInput
from doomq.learning.learner import Learner
from doomq.learning.state import pack, unpack
from doomq.network.model import build_network, export
from doomq.plugins.capture import capture
from doomq.policy.exploration import plugged
from doomq.policy.fast import Policy
from doomq.store.agent_file import open_agent
from doomq.store.checkpoint import load_checkpoint
from doomq.store.folder import RunFolder

IDEAS = """import copy
import random

import numpy as np
import torch
from torch import nn


class Core(nn.Module):
    state_size = 5

    def __init__(self, inputs):
        super().__init__()
        self.cell, self.out = nn.GRUCell(inputs, 5), nn.Linear(5, 7)

    def forward(self, x, state):
        state = self.cell(x, state)
        return self.out(state), state


class Head(nn.Module):
    def __init__(self, inputs, choices):
        super().__init__()
        self.layers = nn.Sequential(nn.Dropout(0.1), nn.Linear(inputs, choices * 3))

    def forward(self, x):
        return self.layers(x).unflatten(-1, (-1, 3))

    def values(self, outputs):
        return outputs.mean(-1)


class Averaged(nn.Module):
    def __init__(self, features):
        super().__init__()
        self.average, self.guess = None, nn.Linear(features, features)

    def forward(self, batch, features):
        if self.average is None:
            self.average = copy.deepcopy(batch.network.encoder).requires_grad_(False)
        wanted = self.average(batch.next_pictures.flatten(0, 1)).view_as(features)
        return (self.guess(features) - wanted).square().mean(2)

    def after_update(self, network):
        for own, online in zip(self.average.parameters(), network.encoder.parameters()):
            own.lerp_(online, 0.1)


class Jitter:
    calls = 0

    def __call__(self, batch):
        self.calls += 1
        batch.pictures *= np.random.uniform(0.5, 1)
        batch.rewards += random.random() + self.calls

    def state_dict(self):
        return {"counts": {"calls": self.calls}}

    def load_state_dict(self, state):
        self.calls = state["counts"]["calls"]


def shake(network):
    network.dense.weight += 0.01 * torch.randn_like(network.dense.weight)


def explore(values, rng, progress):
    return values.argmax() if rng.random() < progress else len(values) - 1
"""
NETWORK = {"core": "ideas.py:Core", "head": "ideas.py:Head"}
EVERYTHING = NETWORK | {
    "losses": "ideas.py:Averaged",
    "transforms": "ideas.py:Jitter",
    "after_update": "ideas.py:shake",
    "exploration": "ideas.py:explore",
    "optimizer": functools.partial(torch.optim.AdamW, weight_decay=0.1, amsgrad=True),
}
BESIDE_A_CORE = {key: value for key, value in SMALL.items() if key != "memory"}


@pytest.fixture(autouse=True)
def ideas(away_from_the_checkout):
    Path("ideas.py").write_text(IDEAS)
    return Path("ideas.py")


def learner_with(**settings):
    """On the toy task, with a batch for it."""
    settings, code = capture(settings)
    blueprint = build(TOY, toy_recipe(**settings), code)
    plain = {key: value for key, value in settings.items() if key in ("sequence", "batch")}
    batch = some_batch(
        toy_recipe(**plain, **{"memory": 1, "burn_in": settings["burn_in"]} if "burn_in" in settings else {})
    )
    state = np.zeros((len(batch.state), blueprint.architecture.state_size), np.float32)
    return Learner(build_network(blueprint.architecture), blueprint.learner, torch.device("cpu")), batch._replace(
        state=state
    )


@pytest.mark.parametrize("parts", [["core"], ["head"], ["core", "head"]], ids="+".join)
@pytest.mark.parametrize(("scenario", "recipe"), [("basic", "fast"), ("deathmatch", "fast"), ("basic", "drqn")])
def test_acting_and_the_module_equal_the_network_that_learns(scenario, recipe, parts):
    architecture = planned(scenario, recipe, **{part: NETWORK[part] for part in parts}).architecture
    network, rng = build_network(architecture, 5).eval(), np.random.default_rng(0)
    pictures = rng.integers(256, size=(4, 3, 1, *architecture.spec.picture), dtype=np.uint8)
    frames, inputs = architecture.fold(pictures), rng.random((4, 3, len(architecture.spec.inputs)), np.float32)
    first, memory = np.zeros((4, 3), bool), rng.random((3, architecture.state_size), np.float32)
    first[2, 1] = True
    outputs, last = network(*map(torch.from_numpy, (frames, inputs, first, memory)))
    policy = Policy(architecture).load(export(network))
    module = policy.module()
    for step, wanted in enumerate(network.action_values(outputs).detach().numpy()):
        memory = memory * ~first[step, :, None]
        seen = torch.from_numpy(pictures[step, :, 0]).permute(0, 3, 1, 2) / 255
        shown = module(seen, torch.from_numpy(inputs[step]), torch.from_numpy(memory))[0].detach().numpy()
        values, memory = policy(PolicyInput(frames[step], inputs[step], memory))
        assert values == pytest.approx(wanted, abs=1e-4) and shown == pytest.approx(wanted, abs=1e-4)
    assert memory == pytest.approx(last.detach().numpy(), abs=1e-4)


def test_a_head_that_draws_numbers_in_play_draws_them_whatever_the_other_rows(ideas):
    ideas.write_text(IDEAS.replace("self.layers(x)", "self.layers(x + torch.rand_like(x))"))
    architecture = planned("basic", head=NETWORK["head"]).architecture
    policy, rng = Policy(architecture).load(export(build_network(architecture))), np.random.default_rng(0)
    frames = rng.integers(256, size=(3, 1, *architecture.frame_shape), dtype=np.uint8)
    seen = PolicyInput(frames, *(rng.random((3, n), np.float32) for n in (len(architecture.spec.inputs), 128)))
    assert np.array_equal(policy(seen)[0][2:], policy(PolicyInput(*(x[2:] for x in seen)))[0])


def test_the_usual_loss_trains_a_users_core_and_head_to_recall_a_cue():
    settings = {"sequence": 3, "discount": 0, "pixels": "centred", "dense": 0}
    learner, _ = learner_with(**NETWORK, **settings)
    recipe, rng = toy_recipe(**settings), np.random.default_rng(0)
    episodes = [[(cue, 0, 0), (2, 0, 0), (3, answer, float(answer == cue))] for cue in (0, 1) for answer in (0, 1)]
    replay = toy_replay(recipe, [toy_steps(recipe, episode) for episode in episodes] * 10)
    for update in range(200):
        learner.update(replay.sample(rng)._replace(state=np.zeros((32, 5), "f4")), 1e-2 * (1 - update / 200), update)
    answers = np.array([toy_values(learner.network.eval(), [cue, 2, 3])[-1] for cue in (0, 1)])
    assert answers == pytest.approx(np.eye(2), abs=0.2)


@pytest.mark.parametrize("settings", [{}, {"double_q": True, "memory": 4, "burn_in": 2, "sequence": 3}])
def test_a_transform_runs_once_and_reaches_the_online_network_and_the_target(settings):
    class Negative:
        def __init__(self):
            self.calls = []

        def __call__(self, batch):
            self.calls.append(batch.pictures.shape)
            batch.pictures, batch.rewards = 1 - batch.pictures, 2 * batch.rewards

    (learner, batch), (plain, _) = learner_with(transforms=Negative, **settings), learner_with(**settings)
    found = learner.differentiate(batch, 0)
    wanted = plain.differentiate(batch._replace(frames=255 - batch.frames, rewards=2 * batch.rewards), 0)
    assert learner._further.transforms[0].made.calls == [(len(batch.frames), 32, 1, 1, 8)]
    assert torch.equal(found.losses, wanted.losses) and all(map(torch.equal, found.gradients, wanted.gradients))


@pytest.mark.parametrize("head", ["gaussian", "scalar"])
def test_an_automatic_support_makes_room_for_a_transforms_rewards(head):
    def generous(batch):
        batch.rewards = torch.full_like(batch.rewards, 50)

    learner, batch = learner_with(transforms=generous, head=head, discount=0)
    for update in range(120):
        learner.set_support(-1, 1)  # as the played rewards would have it
        learner.update(batch, 0.03 * (1 - update / 120), update)
    assert toy_values(learner.network, [0, 1]) == pytest.approx(np.full((2, 2), 50), abs=2)


def test_a_transform_that_only_looks_changes_no_bit_of_a_run():
    def look(batch):
        assert batch.pictures.shape == (9, 4, 3, 8, 32) and torch.equal(batch.next_pictures, batch.pictures[1:])
        return batch

    looked, plain = (
        outcome(quietly("basic", settings=SMALL | {"transforms": own, "target": "soft"}, steps=96).run)
        for own in (look, [])
    )
    assert looked[0] == plain[0]


@pytest.mark.parametrize("settings", [{}, {"target": "none"}, {"dropout": 0.5}, {"sequence": 8, "double_q": True}])
def test_a_loss_gets_each_networks_outputs_at_the_right_steps(settings):
    class Keeps:
        def __call__(self, batch, features):
            self.batch = batch
            return 0 * batch.values.sum()

    learner, batch = learner_with(**{"losses": Keeps, "memory": 4, "burn_in": 1, "sequence": 3} | settings)
    learner.update(batch, 0.1, 0)  # so that the two networks differ
    learner.differentiate(batch, 0)
    got = learner._further.losses[0].made.batch
    online, target = (
        own(*map(torch.from_numpy, batch[:4]))[0] for own in (learner.network, learner.target or got.network)
    )
    assert got.outputs.requires_grad and ("dropout" in settings or torch.allclose(got.outputs, online[1:-1], atol=1e-6))
    for found, wanted in [
        (got.next_outputs, online[2:]),
        (got.next_target_outputs, target[2:]),
        (got.target_outputs, target[1:-1]),
    ]:
        assert torch.allclose(found, wanted, atol=1e-6) and not found.requires_grad


def test_a_run_with_every_kind_of_part_resumes_to_the_same_weights(ideas):
    options = {"settings": BESIDE_A_CORE | EVERYTHING | {"target": "soft"}, "steps": 240}
    whole = quietly("basic", **options)
    stopped = quietly("basic", **options, callback=lambda row: row["steps"] > 100)
    assert 0 < stopped.updates < whole.updates
    assert "0.loss.average.convolutions.0.weight" in load_checkpoint(RunFolder(stopped.run)).parts["losses"]
    ideas.unlink()
    with pytest.raises(doomq.InputError, match="--trust-code"):
        doomq.resume(stopped, steps=240)
    assert outcome(doomq.resume(stopped, steps=240, report=False, trust_code=True).run) == outcome(whole.run)


def test_an_agent_with_a_core_and_a_head_is_scored_exported_and_filmed_only_with_trust(ideas):
    run = quietly("basic", settings=BESIDE_A_CORE | NETWORK, steps=64)
    ideas.unlink()
    with pytest.raises(doomq.InputError, match=r"code/ideas\.py.*--trust-code"):
        doomq.load(run)
    assert doomq.evaluate(run, episodes=3, trust_code=True) == run.eval
    export_onnx(open_agent(run, trust_code=True), Path("a.onnx"))
    session, module = onnxruntime.InferenceSession("a.onnx"), doomq.load(run, trust_code=True).module()
    given = {own.name: np.zeros(own.shape, np.uint8 if own.name == "screen" else "f4") for own in session.get_inputs()}
    _, values, state = session.run(None, given)
    wanted, memory = (own[0].detach().numpy() for own in module(torch.zeros(1, *module.picture_shape)))
    assert values == pytest.approx(wanted, abs=1e-4) and state[-5:] == pytest.approx(memory, abs=1e-4)
    done = run_doomq("watch", run.run, "--trust-code", "--saliency", "--set", "time_limit=9", "--out", "a.mp4")
    assert done.returncode == 0 and Path("a.mp4").stat().st_size, done.stderr


def test_a_warm_start_takes_a_core_and_a_head_and_an_edit_that_no_longer_fits_is_refused():
    run = quietly("basic", settings=BESIDE_A_CORE | NETWORK, steps=64)
    source = open_agent(run, trust_code=True).weights
    for scenario in ("basic", "simpler_basic"):
        warm = quietly(scenario, init=run, trust_code=True, settings={"players": 2, "eval_episodes": 1}, steps=8)
        weights = open_agent(warm, trust_code=True).weights
        assert all(np.array_equal(weights[name], source[name]) for name in source if name != "support")
    (run.run / "code/ideas.py").write_text(IDEAS.replace("nn.Dropout(0.1), ", ""))
    with pytest.raises(doomq.InputError, match=r"the head Head .*no longer fits"):
        doomq.load(run, trust_code=True)


def test_a_study_varies_parts_beside_our_own_names(tmp_path):
    (tmp_path / "mine.py").write_text(IDEAS)
    grid = {"head": ["scalar", "mine.py:Head"], "exploration": ["epsilon", "mine.py:explore"]}
    runs = dry(write_study(tmp_path, {"optimizer": "torch.optim:AdamW"}, grid=grid))
    assert {(run["cell"]["head"], run["cell"]["exploration"]) for run in runs} == {
        (head, exploration)
        for head in ("scalar", "code/mine.py:Head")
        for exploration in ("epsilon", "code/mine.py:explore")
    }


def test_a_users_exploration_picks_every_action_in_training():
    run = quietly(
        "basic", settings=SMALL | {"exploration": lambda values, rng, progress: 2 + (progress >= 0.5)}, steps=64
    )
    replay = load_checkpoint(RunFolder(run.run)).parts["replay"]
    assert np.bincount(replay["action"][replay["acted"]][:, 0]).tolist() == [0, 0, 32, 32]


def test_any_state_of_plain_values_comes_back_as_it_was():
    part = planned("basic", transforms="ideas.py:Jitter").learner.transforms[0]
    state = {"a": torch.ones(2), "b": torch.ones(1).bfloat16(), "c": {0: (1.5, None, np.float32(2)), "d": [np.eye(2)]}}
    assert repr(unpack(pack(part, state), torch.device("cpu"))) == repr(state)
    with pytest.raises(doomq.RunError, match="has a set in its state_dict"):
        pack(part, {"a": {1}})


def test_a_users_optimizer_follows_the_schedule_with_each_groups_share():
    def sgd(parameters, lr):
        return torch.optim.SGD([{"params": parameters[:1], "lr": lr / 10}, {"params": parameters[1:]}], lr=lr)

    learner, batch = learner_with(optimizer=sgd)
    before = [parameter.clone() for parameter in learner.network.parameters()]
    gradients = learner.update(batch, 0.5, 0).gradients
    for n, (old, new) in enumerate(zip(before, learner.network.parameters(), strict=True)):
        assert gradients[n].any() and torch.allclose(new, old - (0.5 if n else 0.05) * gradients[n], atol=1e-6)


def test_mirrored_weights_stay_tied_whatever_after_update_does():
    learner, batch = learner_with(after_update="ideas.py:shake", mirror=True)
    plain, _ = learner_with(mirror=True)
    learner.update(batch, 0, 0)
    values, reversed_values = (toy_values(learner.network, states) for states in ([0, 1, 2], [7, 6, 5]))
    assert values == pytest.approx(reversed_values, abs=1e-6) and not np.allclose(
        values, toy_values(plain.network, [0, 1, 2])
    )


def test_a_users_exploration_gets_each_groups_values_and_its_environments_generator():
    blueprint = planned("deathmatch", exploration="ideas.py:explore")
    part, spec = blueprint.collector.exploration, blueprint.architecture.spec
    values, rngs = np.random.default_rng(0).random((2, sum(spec.sizes))), [np.random.default_rng(n) for n in range(2)]
    assert plugged(part, values, spec, rngs, 0.0).tolist() == [[size - 1 for size in spec.sizes]] * 2
    assert plugged(part, values, spec, rngs, 1.0).tolist() == [
        [row[own].argmax() for own in spec.slices] for row in values
    ]


def test_a_named_recipes_values_give_way_to_a_part_and_the_users_own_do_not():
    assert planned("take_cover").recipe.mirror and planned("basic", "rainbow").recipe.prioritized
    assert not any(planned("take_cover", **{name: part}).recipe.mirror for name, part in NETWORK.items())
    assert not planned("basic", "rainbow", losses="ideas.py:Averaged", temporal_difference=False).recipe.prioritized
    with pytest.raises(doomq.InputError, match="set mirror=false"):
        planned("basic", **NETWORK, mirror=True)
    assert planned("basic", **NETWORK, memory=8, dueling=True).notes == [
        "dueling has no effect, because the head is your own",
        "memory has no effect, because the core is your own",
    ]


@pytest.mark.parametrize(("reaches", "warned"), [("features", True), ("values", False)])
def test_a_replacement_loss_that_never_reaches_the_action_values_is_reported(reaches, warned, caplog):
    def loss(batch, features):
        return getattr(batch, reaches).square().mean()

    learner, batch = learner_with(losses=loss, temporal_difference=False)
    learner.update(batch, 0.1, 0)
    assert ("the reward will not change what the agent does" in caplog.text) == warned


def test_one_label_needs_no_list():
    class Health:
        labels = "HEALTH"

    for part in (Health, functools.partial(Health)):
        assert planned("basic", losses=part).architecture.spec.labels == ("HEALTH",)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("    state_size = 5\n", "", "core Core at .*needs a state_size"),
        ("return self.out(state), state", "return state", "must give its output and its next state"),
        (
            "self.out(state), state",
            "state, self.out(state)",
            r"gave the shape \[2, 7\] for its state, and must give \[2, 5",
        ),
        (".unflatten(-1, (-1, 3))", "", r"head Head at .*line 26, gave the shape \[2, 1, 18\] for its outputs"),
        ("outputs.mean(-1)", "outputs.mean(-2)", "for its values"),
        ("def values", "def value", "needs a method values"),
        ("len(values) - 1", "len(values)", "gave 6, and must give a whole number from 0 to 5"),
        ("    return values.argmax()", "    explore.last = progress\n    return values.argmax()", "keeps something"),
        ("class Jitter:", "class Jitter:\n    labels = 7", "must be the names of game variables"),
    ],
)
def test_a_faulty_part_is_refused_before_the_run(ideas, old, new, message):
    ideas.write_text(IDEAS.replace(old, new))
    with pytest.raises(doomq.InputError, match=message):
        planned("basic", **EVERYTHING)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"optimizer": functools.partial(torch.optim.AdamW, decay=1)}, "unexpected keyword argument 'decay'"),
        ({"optimizer": functools.partial(torch.optim.AdamW, lr=1)}, "set learning_rate instead"),
        ({"optimizer": "adamw"}, "should be 'adam' or 'rmsprop', or your own"),
        ({"core": "gru"}, "write it as"),
        ({"core": ["ideas.py:Core", "ideas.py:Head"]}, "give one core"),
    ],
)
def test_a_setting_that_names_no_usable_part_is_refused(settings, message):
    with pytest.raises(doomq.InputError, match=message):
        planned("basic", **settings)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("batch.pictures *=", "batch.picture =", "set batch.picture, and may change only pictures, rewards"),
        (
            "batch.pictures *= np.random.uniform(0.5, 1)",
            "batch.pictures = batch.pictures[1:]",
            r"shape \[2, 32, 1, 1, 8",
        ),
        ("+= random.random() + self.calls", "/= 0", "left NaN or infinity in batch.rewards"),
        ("def load_state_dict", "def load", "needs both state_dict and load_state_dict"),
        (".requires_grad_(False)", "", "made weights after its constructor"),
        ("network.dense.weight +=", "network.dens.weight +=", "after_update shake failed at .*ideas.py, line 65"),
    ],
)
def test_a_part_that_fails_in_an_update_is_named(ideas, old, new, message):
    ideas.write_text(IDEAS.replace(old, new))
    with pytest.raises(doomq.RunError, match=message):
        learner, batch = learner_with(**EVERYTHING)
        learner.update(batch, 0.1, 0)
