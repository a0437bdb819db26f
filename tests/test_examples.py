"""Each example runs as it is written, but for its length."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = [path for path in sorted(Path(__file__).parent.parent.glob("examples/*.py")) if path.stem != "play_onnx"]
SHORTER = """import doomq, functools
train = doomq.train
@functools.wraps(train)
def shorter(*arguments, settings={}, **options):
    few = {"players": 2, "learning_starts": 100, "test_episodes": 1, "eval_episodes": 1, "time_limit": 200}
    return train(*arguments, settings=settings | few, report=False, **options)
doomq.train = shorter
"""


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_is_short_and_public_and_runs(example):
    text = example.read_text()
    assert text.count("\n") < 50 and not re.search(r"(from|import) doomq\.", text)
    Path(example.name).write_text(SHORTER + re.sub(r"steps=\d+_000", "steps=300", text))
    done = subprocess.run([sys.executable, example.name], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0 and re.search(r"(kills|return): -?\d", done.stdout), done.stderr
