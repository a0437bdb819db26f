"""A part behaves in a worker as it does in its user's own process, or is refused."""

import functools
import importlib
import sys
from pathlib import Path

import pytest
from helpers import SMALL, planned, quietly

import doomq
from doomq.plugins.capture import capture
from doomq.plugins.code import Code
from doomq.plugins.part import Part
from doomq.store.checkpoint import load_checkpoint
from doomq.store.folder import RunFolder

KNOBS = """import dataclasses, enum, logging, random, threading
import torch

WEIGHT, TABLE, DRAWN = 1.0, {"kill": [1.0]}, random.random()
UNUSED, LOCK, log = torch.nn.Linear(200, 200), threading.Lock(), logging.getLogger("knobs")


class Side(enum.Enum):
    LEFT = 1


@dataclasses.dataclass(frozen=True)
class Config:
    scale: float = 1.0


CONFIG = Config()


def helper(*, by=1.0):
    with LOCK:
        log.debug("called")
    return by * Side.LEFT.value


def made(by):
    return lambda: by


MADE = made(1.0)
"""
BONUS = """import math

import knobs
from knobs import WEIGHT

OFFSET = 0.0


class Base:
    inherited = 1.0


class Bonus(Base):
    weight = 1.0

    def __call__(self, step, *, extra=1.0):
        own = self.weight, self.inherited, self.static(), extra, OFFSET, WEIGHT, getattr(self, "added", 0)
        return *own, knobs.WEIGHT, knobs.TABLE, knobs.DRAWN, knobs.CONFIG.scale, knobs.helper(), knobs.MADE()

    @staticmethod
    def static(by=1.0):
        return by
"""


@pytest.fixture
def modules(away_from_the_checkout, monkeypatch):
    Path("knobs.py").write_text(KNOBS)
    Path("bonus.py").write_text(BONUS)
    monkeypatch.syspath_prepend(Path.cwd())
    yield {name: importlib.import_module(name) for name in ("knobs", "bonus")}
    for name in ("knobs", "bonus"):
        sys.modules.pop(name, None)


def in_a_worker(given):
    """Made anew from the text that a run keeps."""
    settings, code = capture({"reward": given})
    return Part("reward", settings["reward"][0], Code(code.files, {name: f"run/{name}" for name in code.files})).make()


@pytest.mark.parametrize("given", ["bonus.Bonus", "'bonus:Bonus'"])
@pytest.mark.parametrize(
    "change",
    [
        "pass",
        "bonus.Bonus.weight = 5.0",
        "bonus.Bonus.added = 5",
        "bonus.Base.inherited = 5.0",
        "bonus.Bonus.__call__.__kwdefaults__['extra'] = 5.0",
        "bonus.Bonus.static.__defaults__ = (5.0,)",
        "bonus.OFFSET = 5.0",
        "knobs.WEIGHT = 5.0",  # which leaves bonus.WEIGHT as it was
        "knobs.TABLE['kill'].append(5.0)",
        "knobs.CONFIG = knobs.Config(5.0)",
        "knobs.helper.__kwdefaults__ = {'by': 5.0}",
        "knobs.MADE = knobs.made(5.0)",
    ],
)
def test_what_was_set_after_the_import_is_copied(modules, change, given):
    exec(change, modules)
    assert in_a_worker(eval(given, modules))(None) == modules["bonus"].Bonus()(None)


def test_a_module_that_is_not_imported_yet_gets_the_live_values_of_those_that_are(modules):
    del sys.modules["bonus"]
    modules["knobs"].WEIGHT = 5.0
    assert in_a_worker("bonus:Bonus")(None) == importlib.import_module("bonus").Bonus()(None)


def test_defaults_and_attributes_of_a_function_are_as_they_are_now():
    terms = []
    for weight in (2, 3):

        def term(step, *, by=weight):
            return by

        terms.append(term)
    assert [in_a_worker(term)(None) for term in terms] == [2, 3]
    for loss in (term, functools.partial(term)):
        loss.labels = ["ARMOR"]
        assert planned("basic", losses=loss).architecture.spec.labels == ("ARMOR",)


def test_a_replaced_method_is_copied():
    class Patched:
        def __call__(self, step):
            return 1

    def call(self, step):
        return 5

    Patched.__call__ = call
    assert in_a_worker(Patched)(None) == 5


def test_what_cannot_be_copied_is_refused(modules):
    modules["bonus"].Bonus.weight = sys.stdin
    with pytest.raises(doomq.InputError, match=r"Bonus\.weight, a .*cannot be written as code"):
        in_a_worker(modules["bonus"].Bonus)


def test_a_file_that_was_edited_since_its_import_is_refused(modules):
    Path("knobs.py").write_text(KNOBS.replace("return by * Side", "return 2 * by * Side"))
    with pytest.raises(doomq.InputError, match="the source of helper was edited after it was imported"):
        in_a_worker("bonus:Bonus")


def test_a_file_that_differs_from_its_imported_module_is_refused(modules):
    Path("knobs.py").write_text(KNOBS.replace("random.random()", "0.5"))
    importlib.reload(modules["knobs"])
    assert in_a_worker("bonus.py:Bonus")(None) == modules["bonus"].Bonus()(None)
    modules["bonus"].Bonus.weight = 5.0
    with pytest.raises(doomq.InputError, match=r"Bonus\.weight in .*bonus\.py is not as in the module"):
        in_a_worker("bonus.py:Bonus")


def test_a_loop_over_weights_trains_on_each():
    class Bonus:
        weight = 0.0

        def __call__(self, step):
            return self.weight

    for Bonus.weight in (1.0, 5.0):
        folder = RunFolder(quietly("basic", settings=SMALL | {"reward": Bonus}, steps=16).run)
        assert load_checkpoint(folder).parts["replay"]["reward"].max() == Bonus.weight
