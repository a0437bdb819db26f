"""Everything measured or drawn in the README: its table, its plot and its pictures of the shipped agents.

Each run has one core, beside the others.
"""

import argparse
import json
import re
import tempfile
from itertools import islice
from pathlib import Path
from statistics import fmean, median

import av
import numpy as np
from common import RESULTS, at_once, doomq_json, flags, fresh_seeds, record
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from others import fetch
from PIL import Image, ImageSequence

import doomq
from doomq.bundled import shipped_agents
from doomq.env.scenario import load_scenario
from doomq.training.plan import plan_run

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
CLIPS = {"cig": ["--seed", 1, "--set", "time_limit=400"], "freedoom2": ["--seed", 0]}
# Settings beside the default's, and the best published score.
SCENARIOS = {
    "defend_the_center": ({}, "16.72"),
    "basic": ({}, "79.2"),
    "health_gathering": ({}, "2,079"),
    "health_gathering_supreme": ({"steps": 120_000}, "42"),
    "battle": ({"steps": 100_000}, "59.4, in 10,000 times the steps"),
}
EPISODES = 30


def train(arm, seeds, names):
    """The other scenarios keep their results. One whose default has no aid is not trained a second time."""
    unaided, (default, earlier) = arm == "unaided", results()
    kept = {name: (earlier if unaided else default)[name] for name in SCENARIOS if name not in names}
    kept |= {name: default[name] for name in names if unaided and not any(run["aids"] for run in default[name])}
    with tempfile.TemporaryDirectory() as scratch:
        cfgs = {"battle": fetch(Path(scratch)) / "battle.cfg"}
        jobs = [
            (cfgs.get(name, name), seed, EPISODES, *flags(settings), *["--unaided"] * unaided)
            for name, (settings, _) in SCENARIOS.items()
            for seed in seeds
            if name not in kept
        ]
        runs = iter(at_once(jobs))
    record(f"readme-{arm}", {name: kept.get(name) or [next(runs) for _ in seeds] for name in SCENARIOS})


def results():
    return [json.loads((RESULTS / f"readme-{arm}.json").read_text()) for arm in ("default", "unaided")]


def table():
    def score(runs):
        means = [run["mean"][run["measure"]] for run in runs]
        low, mean, high = (
            f"{value:,.{int(abs(fmean(means)) < 200)}f}" for value in (min(means), fmean(means), max(means))
        )
        return f"{mean} ({low} to {high})" if low != high else mean

    (default, unaided), rows = (
        results(),
        ["| Scenario | Default | Training | Unaided | Its teacher | Published |", "|---" * 6 + "|"],
    )
    for name, (_, published) in SCENARIOS.items():
        runs = default[name]
        teachers = [run["teacher"]["score"] for run in runs if run["teacher"]]
        cells = [f"{name}, {runs[0]['measure'].replace('_', ' ')}", f"**{score(runs)}**"]
        cells += [f"{median(run['seconds'] for run in runs):.0f} s", score(unaided[name])]
        rows.append(f"| {' | '.join([*cells, f'{fmean(teachers):.1f}' if teachers else 'none', published])} |")
    readme = ROOT / "README.md"
    readme.write_text(
        re.sub(r"\| Scenario \| Default .*?\n\n", "\n".join(rows) + "\n\n", readme.read_text(), flags=re.S)
    )


def plot():
    figure, shown = Figure((10, 3), layout="constrained"), ["defend_the_center", "health_gathering_supreme", "battle"]
    for axes, name in zip(figure.subplots(1, len(shown)), shown, strict=True):
        for colour, label, arm in zip(["C0", "C1"], ["default", "unaided"], results(), strict=True):
            steps = [at for at, _ in arm[name][0]["curve"]]
            curves = np.array([np.interp(steps, *np.transpose(run["curve"])) for run in arm[name]])
            axes.plot(steps, curves.mean(0), color=colour, label=label)
            axes.fill_between(steps, curves.min(0), curves.max(0), color=colour, alpha=0.2, linewidth=0)
        axes.set(
            title=name, xlabel="steps", ylabel=arm[name][0]["measure"].replace("_", " "), xlim=(0, None), ylim=(0, None)
        )
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False)
    figure.savefig(DOCS / "learning.png")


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


def default_agent():
    """For docs/agent.md: a real step, with the sizes of the default's layers."""
    planned = plan_run(load_scenario("defend_the_center"), "fast", {})
    env, agent = doomq.make_env("defend_the_center", render_mode="rgb_array"), planned.architecture
    observation, _ = env.reset(seed=3)
    for _ in range(24):
        observation, *_ = env.step(0)
    figure = Figure((10, 3.3))
    screen, picture, layers = (
        figure.add_axes(box) for box in [(0, 0.08, 0.3, 0.8), (0.34, 0.7, 0.64, 0.16), (0.33, 0, 0.66, 0.66)]
    )
    screen.imshow(env.render())
    env.close()
    top, bottom = (120 * share - 0.5 for share in planned.recipe.crop)
    screen.axhspan(top, bottom, fill=False, color="C1", linewidth=2)
    channels, height, width = agent.picture_shape
    picture.imshow(observation["picture"].transpose(1, 2, 0), aspect="auto", interpolation="nearest")
    screen.set_title("The screen, and the band that is kept", fontsize=10)
    picture.set_title(f"The picture: {width} × {height} pixels, in {channels} colours", fontsize=10)
    boxes = [
        f"Encoder\n{len(agent.convolutions)} convolutions\n{agent.features:,} features",
        f"Dense layer\n{agent.dense} units,\nnormalised",
        f"Core\nLSTM of {agent.memory}",
        f"Head\n{agent.atoms} bins for\neach action",
        f"{len(agent.spec.choices)} action\nvalues",
    ]
    arrow, box = {"arrowstyle": "->"}, {"boxstyle": "round,pad=0.5", "facecolor": "#eef2f8", "edgecolor": "C0"}
    for place, text in enumerate(boxes):
        layers.text(place, 0.6, text, ha="center", va="center", bbox=box, fontsize=9)
        layers.annotate(
            "", *([(place - 0.36, 0.6), (place - 0.6, 0.6)] if place else [(0, 0.78), (0, 1.04)]), arrowprops=arrow
        )
    layers.annotate(
        "ammunition, health, the last action", (1, 0.42), (1, 0.12), ha="center", arrowprops=arrow, fontsize=9
    )
    layers.set(xlim=(-0.5, 4.4), ylim=(0, 1))
    for axes in figure.axes:
        axes.set_axis_off()
    figure.savefig(DOCS / "agent.png")


if __name__ == "__main__":
    stages = ["default", "unaided", "table", "pictures"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=fresh_seeds())
    parser.add_argument("--only", nargs="+", choices=stages, default=stages)
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=SCENARIOS)
    options = parser.parse_args()
    for arm in (arm for arm in stages[:2] if arm in options.only):
        train(arm, options.seeds, options.scenarios)
    if "table" in options.only:
        table()
        plot()
    if "pictures" in options.only:
        agents()
        default_agent()
        for name in CLIPS:
            clip(name)
