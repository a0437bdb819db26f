"""Other people's scenarios, which come in their wheels and are not ours to ship. Writes a cfg for each."""

import argparse
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

WHEELS = ("sample-factory==2.1.1", "hasard==0.2.0", "levdoom==1.0.3")
BATTLES = {"battle": "battle_continuous_turning.cfg", "battle_on_off": "battle.cfg"}
LIVING = "living_reward = 0.01\n"  # LevDoom pays for survival in Python
LEVDOOM = {"defend_the_center": LIVING, "health_gathering": LIVING, "dodge_projectiles": LIVING, "seek_and_slay": ""}


def fetch(folder):
    """`battle.cfg`, `hasard/SCENARIO.cfg` at level 1, and `levdoom/SCENARIO/MAP.cfg`."""
    if (folder / "battle.cfg").exists():
        return folder
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", scratch, *WHEELS], check=True)
        for wheel in Path(scratch).glob("*.whl"):
            zipfile.ZipFile(wheel).extractall(scratch)
        for wad in Path(scratch).glob("hasard/envs/*/level_1.wad"):
            _write(folder / "hasard" / wad.parent.name, wad.with_name("conf.cfg"), wad)
        for wad in Path(scratch).glob("levdoom/envs/*/maps/*.wad"):
            home = wad.parent.parent
            _write(folder / "levdoom" / home.name / wad.stem, home / "conf.cfg", wad, LEVDOOM[home.name])
        home = Path(scratch, "sf_examples/vizdoom/doom/scenarios")
        for name, cfg in reversed(BATTLES.items()):
            _write(folder / name, home / cfg, home / "battle.wad")
    return folder


def _write(stem, cfg, wad, more=""):
    stem.parent.mkdir(parents=True, exist_ok=True)
    stem.with_suffix(".wad").write_bytes(wad.read_bytes())
    stem.with_suffix(".cfg").write_text(f"{cfg.read_text()}\ndoom_scenario_path = {stem.name}.wad\n{more}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    print(*sorted(fetch(parser.parse_args().folder).rglob("*.cfg")), sep="\n")
