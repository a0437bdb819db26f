"""HASARD and LevDoom by their authors' protocols, beside the scores in their plots, which are read by eye."""

import argparse
import tempfile
from pathlib import Path

from common import at_once, at_random, fresh_seeds, record, trained
from others import fetch

EPISODES = 10  # on each map
HASARD = {  # level 1: the return of PPO without a safety constraint
    "collateral_damage": 79,
    "remedy_rush": 51,
    "volcanic_venture": 52,
    "detonators_dilemma": 30,
    "armament_burden": 9.7,
}
# The measure, the maps of level 1, and those of level 2 with the best score of DQN, Rainbow and PPO.
LEVDOOM = {
    "health_gathering": (
        "tics",
        "obstacles slime lava water stimpacks supreme resized_kits short_agent poison shaded_kits",
        {"supreme_poison": 1250, "slime_obstacles": 1950, "shaded_stimpacks": 1200},
    ),
    "seek_and_slay": (
        "kills",
        "blue red obstacles resized_enemies shadows mixed_enemies invulnerable",
        {"blue_shadows": 12, "obstacles_resized_enemies": 22, "invulnerable_blue": 19},
    ),
    "defend_the_center": (
        "tics",
        "gore mossy_bricks stone_wall fuzzy_enemies resized_enemies fast_enemies flying_enemies",
        {"stone_wall_flying_enemies": 1130, "resized_fuzzy_enemies": 1300, "gore_mossy_bricks": 800},
    ),
    "dodge_projectiles": (
        "tics",
        "city flames flaming_skulls mancubus barons cacodemons resized_agent",
        {"city_resized_agent": 1930, "revenants": 1830, "barons_flaming_skulls": 1900},
    ),
}


def hasard(folder, name, seed, *arguments):
    cfg = folder / f"{name}.cfg"
    beside = {"published": HASARD[name], "random": at_random(cfg, EPISODES)["return"]}
    return trained(cfg, seed, EPISODES, *arguments) | beside


def levdoom(folder, name, seed, *arguments):
    measure, seen, published = LEVDOOM[name]
    seen, unseen = ([folder / name / f"{own}.cfg" for own in maps] for maps in (["default", *seen.split()], published))
    run = trained(seen[0], seed, EPISODES, *seen[1:], f"--set=measure={measure}", *arguments, tested_on=unseen)
    return run | {"published": published, "random": {cfg.stem: at_random(cfg, EPISODES)[measure] for cfg in unseen}}


if __name__ == "__main__":
    suites = {"hasard": (hasard, HASARD), "levdoom": (levdoom, LEVDOOM)}
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options, such as --steps, go to doomq train.")
    parser.add_argument("suite", choices=suites)
    parser.add_argument("--seeds", type=int, nargs="+", default=fresh_seeds())
    options, arguments = parser.parse_known_args()
    work, names = suites[options.suite]
    with tempfile.TemporaryDirectory() as scratch:
        folder = fetch(Path(scratch)) / options.suite
        runs = iter(at_once([(folder, name, seed, *arguments) for name in names for seed in options.seeds], work))
    record(options.suite, {"options": arguments} | {name: [next(runs) for _ in options.seeds] for name in names})
