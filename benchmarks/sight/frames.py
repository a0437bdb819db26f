"""Screens from Freedoom's levels and from random maps, each with what the engine knows to be on it."""

import contextlib
import random
import struct
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import vizdoom
from maps import generate, lumps_of, packed, surfaces

from doomq import machine
from doomq.bundled import engine_folder
from doomq.env.engine import Engine
from doomq.env.observations import ENGINE_ARGUMENTS

GAME = engine_folder() / "freedoom2.wad"
MAPS, FRAMES = 20, 48  # for each engine, and for each map
MASKS = (("Monster", "Player"), ("Ammo", "Armor", "Artifact", "Health", "Key", "Powerup", "Weapon"), ("Explosive",))
NEARNESS = (255 * (1 - np.log1p(np.arange(256) / 4) / np.log1p(40)).clip(0)).astype(np.uint8)


def truth(state):
    """Nearness and the three masks, at half the screen's size."""
    masks = np.zeros((256, 1 + len(MASKS)), np.uint8)
    for label in (label for label in state.labels if label.object_name != "BulletPuff"):
        masks[label.value, 1:] = [255 * (label.object_category in kinds) for kinds in MASKS]
    layers = masks.take(state.labels_buffer, 0)
    layers[..., 0] = cv2.LUT(state.depth_buffer, NEARNESS)
    return cv2.resize(layers, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def collect(seed):
    """One engine's screens and truths. A fifth of its maps are Freedoom's."""
    rng, frames, lumps = random.Random(seed), [], lumps_of(GAME.read_bytes())
    textures = surfaces(lumps)
    made = {f"GEN{number}": generate(rng, *textures) for number in range(MAPS * 4 // 5)}
    places = {name: own for name, (_, own) in made.items()}
    for at in rng.sample([at for at, (name, _) in enumerate(lumps) if name == "THINGS"], MAPS // 5):
        places[lumps[at - 1][0]] = [thing[:2] for thing in struct.iter_unpack("<5h", lumps[at][1])]
    cores = machine.allowed_cores()
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),
        machine.pinned([cores[seed % len(cores)]]),
    ):
        Path("made.wad").write_bytes(packed({name: text for name, (text, _) in made.items()}))
        (engine := Engine(partial(_game, seed), deadline=10)).start()
        for name, own in places.items():
            frames += _wander(engine.game, rng, name, own)
        engine.close()
    return [np.array(arrays) for arrays in zip(*frames, strict=True)]


def _game(seed):
    game = vizdoom.DoomGame()
    game.set_config({
        "doom_game_path": str(GAME), "doom_scenario_path": "made.wad", "window_visible": False, "seed": seed,
        "screen_resolution": vizdoom.RES_160X120, "screen_format": vizdoom.RGB24, "depth_buffer_enabled": True,
        "labels_buffer_enabled": True, "render_decals": False, "render_particles": False, "doom_skill": 3,
        "available_buttons": [vizdoom.TURN_LEFT_RIGHT_DELTA, vizdoom.MOVE_FORWARD, vizdoom.ATTACK],
    })  # fmt: skip
    game.add_game_args(f"{ENGINE_ARGUMENTS} +sv_cheats 1")
    return game


def _wander(game, rng, name, places):
    game.set_doom_map(name)
    game.set_render_weapon(rng.random() < 0.65)
    game.set_render_screen_flashes(rng.random() < 0.3)
    game.new_episode()
    weapon = rng.choice(["Pistol"] * 4 + ["Shotgun", "Chaingun", "RocketLauncher", "Chainsaw", "PlasmaRifle"])
    for command in ("god", "give ammo", f"give {weapon}", f"use {weapon}"):
        game.send_game_command(command)
    for frame in range(FRAMES):
        if frame % 3 == 0:
            game.send_game_command("warp {:.0f} {:.0f}".format(*rng.choice(places)))
        game.make_action([rng.uniform(10, 40), rng.random() < 0.5, rng.random() < 0.3], 3)
        if not (state := game.get_state()):
            return
        yield state.screen_buffer, truth(state)
