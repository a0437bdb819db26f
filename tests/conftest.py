import shutil

import pytest
import torch
from helpers import SMALL
from hypothesis import settings

import doomq
from doomq.bundled import engine_folder

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")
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
