"""Train against bots on three maps of ViZDoom's competition and on maps of our own, then play its other two."""

import argparse
import random
from pathlib import Path

from arenas import arena, retextured
from common import doomq_json, record, summary, wad_of

from doomq.bundled import engine_folder
from doomq.env.wad import Wad

SEEN, UNSEEN = ["MAP01", "MAP02", "MAP03"], ["MAP04", "MAP05"]
RETEXTURED, ARENAS = ["MAP02", "MAP03"] * 8, 30  # MAP01 has only rockets, which makes it another game


def write_scenario(folder, seed):
    """Its cfg, and the maps to train on."""
    scenarios, rng = engine_folder() / "scenarios", random.Random(seed)
    stock = Wad(scenarios / "cig_with_unknown.wad")
    texts = [stock.read(name, "TEXTMAP").decode() for name in SEEN + UNSEEN]
    texts += [retextured(texts[SEEN.index(name)], rng) for name in RETEXTURED] + [arena(rng) for _ in range(ARENAS)]
    maps, lumps = {f"MAP{number:02}": text for number, text in enumerate(texts, 1)}, []
    for name, text in maps.items():
        own = {lump: stock.read(name, lump) for lump in ("ZNODES", "BEHAVIOR")} if name in stock.maps else {}
        lumps += [(name, b""), ("TEXTMAP", text.encode()), *own.items(), ("ENDMAP", b"")]
    (folder / "unseen.wad").write_bytes(wad_of(lumps))
    (folder / "unseen.cfg").write_text((scenarios / "cig.cfg").read_text().replace("cig.wad", "unseen.wad"))
    return folder / "unseen.cfg", [name for name in maps if name not in UNSEEN]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to doomq train.")
    parser.add_argument("--seed", type=int, required=True, help="of the maps that we make, and of the run")
    parser.add_argument("--matches", type=int, default=30, help="on each map")
    parser.add_argument("--out", type=Path, default=Path("runs/unseen"), help="a new folder for the maps and the run")
    options, arguments = parser.parse_known_args()
    options.out.mkdir(parents=True)
    (cfg, maps), run = write_scenario(options.out, options.seed), options.out / "run"
    game = "--set=bots=7", "--set=time_limit=4200", f"--set=maps=[{','.join(maps)}]"
    game += "--set=test_episodes=0", f"--set=eval_episodes={options.matches}"
    doomq_json("train", cfg, "--seed", options.seed, "--out", run, "--no-report", *game, *arguments)
    means = {
        name: doomq_json("eval", run, "--episodes", options.matches, f"--set=maps={name}")["mean"] for name in UNSEEN
    }
    record("unseen", {"options": arguments, "trained on": maps, **summary(run), "unseen": means})
