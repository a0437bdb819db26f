import os
import shutil

import pytest
import torch
from helpers import SMALL, planned
from hypothesis import settings

import doomq
from doomq.bundled import engine_folder
from doomq.env.env import Env

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.register_profile("long", max_examples=5000, deadline=None, database=None)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def away_from_the_checkout(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))


@pytest.fixture
def cfg(tmp_path):
    """Writes a scenario file into a folder with a space and an accent, beside a copy of basic.wad as arena.wad."""
    folder = tmp_path / "mes scénarios"
    folder.mkdir()
    shutil.copy(engine_folder() / "scenarios/basic.wad", folder / "arena.wad")

    def write(text, name="mine.cfg"):
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return folder / name

    return write


@pytest.fixture(scope="session")
def small_run(tmp_path_factory):
    """A finished run, with its video and report, for tests that only read it."""
    out = tmp_path_factory.mktemp("runs") / "small"
    return doomq.train("basic", settings=SMALL, steps=600, seed=3, out=out, progress=False)


@pytest.fixture
def start():
    """Starts an environment in this process, and its episode 5."""
    envs = []

    def start(scenario, recipe="fast", taught=False, **settings):
        blueprint = planned(scenario, recipe, **settings)
        envs.append(Env(blueprint.env, taught=taught))
        envs[-1].reset(5, taught=taught)
        return envs[-1], blueprint

    yield start
    for env in envs:
        env.engine.close()
