"""A user's encoder, losses and reward terms."""

import functools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import IDEA, SMALL, as_flags, doomq_json, outcome, planned, quietly, run_doomq, write_study
from torch import nn

import doomq
from doomq.experience import PolicyInput
from doomq.network.model import build_network, export
from doomq.policy.fast import Policy
from doomq.store.checkpoint import load_checkpoint
from doomq.store.folder import RunFolder

PLAIN = {key: value for key, value in SMALL.items() if key != "convolutions"}
PARTS = {"encoder": "idea.py:Encoder", "losses": ["idea.py:Guess"], "reward": "idea.py:Restless"}
SETTINGS = PLAIN | PARTS | {"target": "periodic", "target_period": 3, "time_limit": 100}


def write_idea(folder):
    folder.mkdir(exist_ok=True)
    (folder / "idea.py").write_text(IDEA)
    (folder / "widths.py").write_text("FILTERS = 4\n")


@pytest.fixture
def idea():
    write_idea(Path())
    return Path("idea.py")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """From the command line, and then without the original files."""
    folder = tmp_path_factory.mktemp("trained")
    write_idea(folder / "mine")
    flags = [*as_flags(SETTINGS), "--steps", 240, "--out", folder / "run"]
    done = run_doomq("train", "basic", *flags, cwd=folder / "mine")
    assert done.returncode == 0 and "acting through torch" in done.stderr.splitlines()[0], done.stderr
    shutil.rmtree(folder / "mine")
    return RunFolder(folder / "run")


def test_a_run_keeps_its_code_and_logs_its_losss_curve(trained):
    assert sorted(file.name for file in (trained.path / "code").iterdir()) == ["idea.py", "widths.py"]
    scored = doomq_json("eval", trained.path, "--episodes", 3, "--trust-code")
    assert scored == trained.info()["eval"] and trained.video.exists()
    assert [row for row in trained.read_metrics() if row["kind"] == "progress"][-1]["losses"]["Guess"] > 0
    assert (trained.path / "report-files/basic-further-loss-Guess.svg").exists()
    assert load_checkpoint(trained).parts["optimizer"]["mean.losses.0.loss.head.weight"].any()


@pytest.mark.parametrize(
    "command",
    [
        "eval RUN",
        "watch RUN",
        "resume RUN",
        "export RUN --out a.onnx",
        "compare basic RUN",
        "train basic --init RUN",
        "report RUN",
    ],
)
def test_stored_code_never_runs_without_trust(trained, tmp_path, command):
    run = shutil.copytree(trained.path, tmp_path / "run")
    (run / "code/widths.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    done = run_doomq(*command.replace("RUN", str(run)).split())
    refused = done.returncode == 2 and f"{run}/code/idea.py" in done.stderr and "--trust-code" in done.stderr
    assert (done.returncode == 0 if command.startswith("report") else refused) and not (tmp_path / "ran").exists()


def test_a_run_with_parts_resumes_exactly(trained, idea):
    with pytest.raises(
        doomq.RunError, match=r"the callback failed at .*test_parts.py, line \d+: Zero.*saved at step 1"
    ):
        quietly("basic", settings=SETTINGS, steps=240, out="run", callback=lambda row: row["steps"] > 130 and 1 / 0)
    idea.unlink()
    torch.manual_seed(99)
    assert outcome(doomq.resume("run", report=False, trust_code=True).run) == outcome(trained.path)


def test_a_runs_recipe_names_its_own_copy(trained):
    assert outcome(quietly("basic", recipe=trained.path / "recipe.toml").run) == outcome(trained.path)


@pytest.mark.parametrize("settings", [{}, {"frame_stack": 2, "grey": True}])
def test_the_acting_path_equals_the_torch_module(idea, settings):
    architecture = planned("basic", encoder="idea.py:Encoder", **settings).architecture
    network, rng = build_network(architecture, 5), np.random.default_rng(0)
    pictures = rng.integers(256, size=(3, architecture.frame_stack, *architecture.spec.picture), dtype=np.uint8)
    inputs = rng.random((3, architecture.frame_stack * len(architecture.spec.inputs)), np.float32)
    seen = PolicyInput(architecture.fold(pictures), inputs, rng.random((3, 128), np.float32))
    given = []
    network.encoder.module.register_forward_pre_hook(lambda _, arguments: given.append(arguments[0]))
    sequence = [torch.from_numpy(x) for x in (seen.frames[None], inputs[None], np.zeros((1, 3), bool), seen.memory)]
    network(*sequence)  # in training, which moves the BatchNorm's statistics
    wanted = network.action_values(network.eval()(*sequence)[0][0]).detach().numpy()
    assert Policy(architecture).load(export(network))(seen)[0] == pytest.approx(wanted, abs=1e-6)
    assert given[0].numpy() == pytest.approx(np.concatenate(pictures.transpose(1, 0, 4, 2, 3), 1) / 255)


@pytest.mark.parametrize("pixels", ["whitened", "unit"])
def test_whitening_centres_a_users_features_and_the_module_follows(idea, pixels):
    architecture = planned("basic", encoder="idea.py:Encoder", pixels=pixels).architecture
    network, frames = build_network(architecture), torch.randint(256, (50, 1, *architecture.frame_shape)).byte()
    features = network.encoder(frames)
    assert (features.mean(0).abs().max() < 1e-4 and abs(features.std() - 1) < 0.01) == (pixels == "whitened")
    module = Policy(architecture).load(export(network)).module()
    assert torch.allclose(
        module.encoder(frames[:, 0].permute(0, 3, 1, 2) / 255), network.eval().encoder(frames), atol=1e-5
    )


def test_an_agent_with_an_encoder_exports(trained):
    assert run_doomq("export", trained.path, "--out", "a.onnx", "--trust-code").returncode == 0
    assert onnxruntime.InferenceSession("a.onnx").get_outputs()[0].shape == [3]


def test_a_loss_sees_the_pictures_and_the_labels_and_its_gradient_reaches_the_encoder():
    class Checks:
        labels = ("AMMO2",)

        def __call__(self, batch, features):
            assert batch.pictures.shape == (8, 4, 3, 8, 32) and 0 < batch.pictures.max() <= 1
            assert torch.allclose(batch.labels["AMMO2"].log1p() / 2, batch.inputs[..., 0])
            assert batch.values.shape == (8, 4, 6) and batch.actions.shape == (8, 4, 1)
            return features.square().mean()

    def nothing(batch, features):
        return 0 * features.sum()

    in_torch = SMALL | {"target": "soft"}  # as a run with a part is; the compiled kernels round otherwise
    plain, idle, pulled = (
        outcome(quietly("basic", settings=in_torch | {"losses": losses}, steps=96).run)[0]
        for losses in ([], nothing, Checks)
    )
    assert plain == idle and plain["encoder.convolutions.0.weight"] != pulled["encoder.convolutions.0.weight"]


def test_a_reward_term_gets_the_recipes_reward_and_every_variable(start):
    weight, table = 0.5, np.array([1.0, 2.0])

    def bonus(step, scale=weight):
        return step.reward + scale * (step.after["POSITION_Y"] != step.before["POSITION_Y"]) + table[1]

    env, _ = start("basic", reward=[bonus, functools.partial(lambda step, by: step.reward * by, by=10)])
    assert [env.step((0,)), env.step((2,))] == [(-3 + 2) * 10, (-3 + 0.5 + 2) * 10]
    assert env.episode()["return"] == -6


def test_two_ideas_of_one_name_do_not_meet(tmp_path):
    for filters in (4, 8):
        write_idea(tmp_path / str(filters))
        (tmp_path / f"{filters}/widths.py").write_text(f"FILTERS = {filters}")
    features = [planned("basic", encoder=f"{tmp_path}/{n}/idea.py:Encoder").architecture.features for n in (4, 8, 4)]
    assert features == [320, 640, 320]


def test_a_packages_module_is_copied_and_an_installed_one_is_named():
    write_idea(Path("ideas"))
    Path("ideas/idea.py").write_text(IDEA.replace("import widths", "from . import widths"))
    blueprint = planned("basic", encoder="ideas.idea:Encoder")
    assert blueprint.recipe.encoder == "code/ideas/idea.py:Encoder" and "ideas/widths.py" in blueprint.code.files
    assert planned("basic", losses="torch.nn:Identity").recipe.losses == ["torch.nn:Identity"]


def test_parts_come_from_a_notebook():
    cells = [
        "import doomq, torch\nfrom torch import nn\nWIDTH = 6",
        "class Base(nn.Module):\n    def forward(self, x):\n        return self.layer(x.flatten(1)).tanh()",
        "class Mine(Base):\n    def __init__(self, shape):\n        super().__init__()\n"
        "        self.layer = nn.LazyLinear(WIDTH)",
        f"run = doomq.train('basic', settings={PLAIN} | dict(encoder=Mine, reward=lambda s: 1), steps=64)",
    ]
    shell = "from IPython.core.interactiveshell import InteractiveShell as S"
    code = f"{shell}\nfor cell in {cells!r}: S.instance().run_cell(cell, store_history=True).raise_error()"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=300)
    (run,) = Path("runs").iterdir()
    assert doomq.evaluate(run, episodes=3, trust_code=True) == RunFolder(run).info()["eval"]


def test_a_study_varies_a_part_and_refuses_an_edit(tmp_path):
    write_idea(tmp_path)
    study = write_study(tmp_path, {"steps": 64}, grid={"encoder": ["", "idea.py:Encoder"]}, tests={"a": {"tics": 8}})
    assert [run["cell"]["encoder"] for run in doomq_json("sweep", study)["runs"]] == ["", "code/idea.py:Encoder"]
    (tmp_path / "widths.py").write_text("FILTERS = 8")
    assert "widths.py was edited" in run_doomq("sweep", study, "--set", "seeds=[1]").stderr


@pytest.mark.parametrize(
    ("old", "new", "error", "message"),
    [
        (
            "(pictures).flatten(1)",
            "(pictures)",
            doomq.InputError,
            r"Encoder at .*idea.py, line 13, gave the shape \[2, 4,",
        ),
        ("(pictures).flatten(1)", "(pictures).flatten(1) / 0", doomq.InputError, "Encoder at .*line 13, .*NaN"),
        ("(pictures).flatten(1)", "(pictures).flatten(1).detach()", doomq.InputError, "no gradient can pass"),
        ("shape[0]", "7", doomq.InputError, "encoder Encoder failed at .*idea.py, line 14: RuntimeError"),
        ("import widths", "import widts", doomq.InputError, "idea.py, line 4: ModuleNotFoundError"),
        ("import widths", "import (", doomq.InputError, "idea.py, line 4: SyntaxError"),
        ("import widths", "import doomq; doomq.train('basic')", doomq.InputError, "starts a run when it is imported"),
        ("class Guess", "class Gues", doomq.InputError, "the loss Guess is not in .*idea.py"),
        (".square()\n", ".square()[0]\n", doomq.RunError, r"loss Guess at .*line 24, gave the shape \[4\]"),
        (".square()\n", ".square() / 0\n", doomq.RunError, "loss Guess at .*line 24, .*NaN"),
        (".square()\n", ".mul(0).abs().sqrt()\n", doomq.RunError, "loss Guess at .*gradient that is NaN"),
        ('after["AMMO2"]', 'after["AMO"]', doomq.RunError, "reward Restless failed at .*line 33: KeyError: 'AMO'"),
        ("return step.reward", "return None and step.reward", doomq.RunError, "Restless at .*line 31, gave None"),
    ],
)
def test_a_faulty_part_is_named_with_its_line(idea, old, new, error, message):
    idea.write_text(IDEA.replace(old, new))
    with pytest.raises(error, match=message):
        quietly("basic", settings=SETTINGS, steps=96, out="run")
    assert Path("run").exists() == (error is doomq.RunError)


def test_a_faulty_object_is_named_with_the_line_of_its_script():
    def faulty(step):
        return step.nothing

    line = faulty.__code__.co_firstlineno + 1
    with pytest.raises(doomq.RunError, match=f"faulty failed at test_parts.py, line {line}: AttributeError"):
        quietly("basic", settings=SMALL | {"reward": faulty}, steps=16)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"encoder": "idea"}, "write it as"),
        ({"encoder": "nowhere.py:Encoder"}, "no such file"),
        ({"encoder": "nowhere:Encoder"}, "No module named"),
        ({"encoder": nn.Flatten()}, "give a class"),
        ({"encoder": "idea.py:Restless"}, "must be a torch.nn.Module"),
        ({"encoder": "idea.py:Encoder", "mirror": True}, "mirror=false"),
        ({"reward": functools.partial(json.dumps, cls=object())}, "cannot be written as code"),
    ],
)
def test_a_part_that_cannot_be_used_is_refused(idea, settings, message):
    with pytest.raises(doomq.InputError, match=message):
        planned("basic", **settings)
