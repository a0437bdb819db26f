"""The tutorial's commands run, and the manual's links and names lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
from helpers import planned, run_doomq

from doomq.recipe.loading import parse_overrides
from doomq.recipe.settings import Recipe

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SHORTER = {
    "train": "--steps 600 --set players=2 --set test_episodes=1 --set eval_episodes=2 --set time_limit=100",
    "watch": "--set time_limit=40",
    "compare": "--episodes 2",
    "sweep": "--set seeds=[0] --set steps=600 --set players=2 --set eval_episodes=2 --set time_limit=100",
}


def test_the_tutorials_commands_run_at_a_small_size():
    text = (ROOT / "docs/tutorial.md").read_text()
    Path("mine.cfg").write_text(re.search(r"```cfg\n(.*?)```", text, re.S)[1])
    Path("horizon.toml").write_text(re.search(r"```toml\n(.*?)```", text, re.S)[1])
    commands = [
        shlex.split(line)[1:] for block in re.findall(r"```sh\n(.*?)```", text, re.S) for line in block.splitlines()
    ]
    for command in commands:
        done = run_doomq(*command, *SHORTER.get(command[0], "").split())
        assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
    assert {file.name for file in Path().iterdir()} == {
        "shipped.mp4",
        "runs",
        "studies",
        "horizon.toml",
        "mine.cfg",
        "mine.mp4",
    }
    for advice in re.findall(r"`--set '?([^`']+)'?`", text):
        assert not planned("mine.cfg", **parse_overrides([advice])).notes


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_tests_exist(page):
    for target, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())):
        linked = page.parent / (target or page.name)
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    tests = "".join(file.read_text() for file in ROOT.glob("tests/test_*.py"))
    assert all(
        f"def {name}(" in tests for name in set(re.findall(r"`(test_\w+)`", page.read_text())) - {*Recipe.model_fields}
    )


def test_every_setting_is_in_the_manual():
    assert set(Recipe.model_fields) <= set(re.findall(r"`(\w+)`", (ROOT / "docs/recipes.md").read_text()))
