"""Each kind of scenario that sets the horizon, the frame skip or the rows, with and without its section of `fast`."""

import argparse
import tempfile
from pathlib import Path
from statistics import fmean

import tomli_w
from common import at_once, fresh_seeds, record, untuned_cfg
from others import fetch

from doomq.env.scenario import load_scenario
from doomq.recipe.loading import merge, read_layers, validate

STEPS, EPISODES = 30_000, 20
TRIALS = {
    "gallery": ("defend_the_line", "predict_position", "hasard/collateral_damage"),
    "unarmed": ("health_gathering_supreme", "hasard/remedy_rush", "hasard/volcanic_venture"),
    "dodging": ("take_cover", "levdoom/dodge_projectiles/default", "levdoom/dodge_projectiles/mancubus"),
}


def without(kind, cfg):
    """A recipe, beside the cfg, that undoes a kind's section."""
    sections = load_scenario(cfg).sections()
    whole, rest = (
        validate(merge(read_layers("fast", own))[0]).model_dump()
        for own in (sections, [section for section in sections if section != kind])
    )
    undone = {name: value for name, value in rest.items() if value != whole[name]}
    (recipe := cfg.with_suffix(".toml")).write_text(tomli_w.dumps({"base": "fast"} | undone))
    return recipe


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=fresh_seeds())
    parser.add_argument("--only", nargs="+", choices=TRIALS, default=TRIALS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = fetch(Path(scratch))
        for kind in options.only:
            returns, seconds = {}, {}
            for name in TRIALS[kind]:
                cfg = untuned_cfg(name, folder)
                arms = {"with": "fast", "without": without(kind, cfg)}
                jobs = [
                    (cfg, seed, EPISODES, f"--steps={STEPS}", f"--recipe={own}")
                    for own in arms.values()
                    for seed in options.seeds
                ]
                done = iter(at_once(jobs))
                runs = {arm: [next(done) for _ in options.seeds] for arm in arms}
                returns[name] = {arm: [run["mean"]["return"] for run in own] for arm, own in runs.items()}
                seconds[name] = {arm: round(fmean(run["seconds"] for run in own)) for arm, own in runs.items()}
            size = {"seeds": options.seeds, "steps": STEPS, "episodes": EPISODES}
            record(f"kind-{kind}", size | {"returns": returns, "seconds": seconds})
