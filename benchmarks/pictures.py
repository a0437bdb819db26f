"""The README's pictures: each shipped agent at play, and the races from their recorded results."""

import json
import tempfile
from itertools import islice
from pathlib import Path

import av
from common import RESULTS, doomq_json
from matplotlib.figure import Figure
from PIL import Image, ImageSequence

from doomq.bundled import shipped_agents

DOCS = Path(__file__).parent.parent / "docs"
RUNNERS = ["doomq", "Stable-Baselines3 PPO", "Sample Factory"]
CLIPS = {"cig": ["--seed", 1, "--set", "time_limit=400"], "freedoom2": ["--seed", 0]}


def at_play(agent):
    with tempfile.TemporaryDirectory() as scratch:
        filmed = doomq_json("watch", agent, "--out", Path(scratch, "episode.mp4"))
        with av.open(filmed["video"]) as video:
            moment = min(video.streams.video[0].frames // 3, 150)
            return next(islice(video.decode(), moment, None)).to_ndarray(format="rgb24")[:, :640]


def clip(agent):
    """Small enough for a README: the screen alone, with half the frames."""
    with tempfile.TemporaryDirectory() as scratch:
        doomq_json("watch", agent, *CLIPS[agent], "--out", film := Path(scratch, "episode.gif"))
        frames = islice(ImageSequence.Iterator(Image.open(film)), 0, None, 2)
        first, *rest = (frame.convert("RGB").crop((0, 0, 320, 240)).resize((200, 150)).quantize(32) for frame in frames)
    first.save(DOCS / f"{agent}.gif", save_all=True, append_images=rest, duration=115, loop=0)


def agents():
    figure = Figure((10, 4.3), layout="constrained")
    for place, agent in enumerate(sorted(shipped_agents().keys() - {*CLIPS, "deathmatch"}), 1):
        axes = figure.add_subplot(2, 4, place, title=agent)
        axes.imshow(at_play(agent))
        axes.set_axis_off()
    figure.savefig(DOCS / "agents.jpg")


def races():
    results = [json.loads(file.read_text()) for file in sorted(RESULTS.glob("race-*.json"))]
    figure = Figure((10, 3.4), layout="constrained")
    for axes, result in zip(figure.subplots(1, len(results), squeeze=False)[0], results, strict=True):
        goal = result["goal"]
        for name, runner in {"doomq": result["doomq"], **result["peers"]}.items():
            for place, seed in enumerate({row["seed"] for row in runner["tried"]}):
                points = [(row["seconds"], row["score"]) for row in runner["tried"] if row["seed"] == seed]
                axes.plot(*zip(*points, strict=True), f"C{RUNNERS.index(name)}.-", label=None if place else name)
        axes.axhline(goal["target"], color="grey", linestyle=":", label="the goal")
        title = goal["scenario"] + ", renamed" * goal.get("renamed", False)
        axes.set(title=title, xlabel="seconds of training", ylabel=goal["measure"].replace("_", " "))
        axes.set(xlim=(0, None), ylim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(DOCS / "race.png")


if __name__ == "__main__":
    races()
    agents()
    for name in CLIPS:
        clip(name)
