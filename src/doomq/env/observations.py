"""What an agent sees: how the game is drawn for it, and how a game state becomes a picture and inputs."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
import vizdoom

from doomq.env import audio
from doomq.sight import seer
from doomq.spec import Action, Buttons, Spec, chose

Game = vizdoom.DoomGame
GameState = vizdoom.GameState
ENGINE_ARGUMENTS = "+r_drawfuzz 2"  # spectres as shadows: their fuzz depends on all that was drawn before
WAVE_HEIGHT = 3  # at 1, the many picture features drown the waves out


@dataclass(frozen=True)
class View:
    """An agent's side of any game: what it is shown, and what it presses."""

    resolution: str
    crop: list[float]
    picture_size: tuple[int, int]
    grey: bool
    hud: bool
    weapon: bool
    flashes: bool
    buffers: list[str]
    sight: bool
    frame_skip: int
    frame_stack: int
    variables: tuple[str, ...]
    episode_tic: bool
    last_action: str
    raw_inputs: bool
    octaves: int
    buttons: tuple[str, ...]
    groups: tuple[tuple[Buttons, ...], ...]
    labels: tuple[str, ...] = ()

    @cached_property
    def spec(self) -> Spec:
        numbers = [*self.variables, *["tic"] * self.episode_tic]
        waves = [f"{name} {wave} {n + 1}" for name in numbers for n in range(self.octaves) for wave in ("sin", "cos")]
        last_action = {
            "none": [],
            "index": [f"choice in group {group}" for group in range(len(self.groups))],
            "one_hot": [chose(choice) for choice in range(sum(map(len, self.groups)))],
        }[self.last_action]
        colours = 1 if self.grey else 3
        channels = colours * (1 + ("automap" in self.buffers)) + ("depth" in self.buffers) + ("labels" in self.buffers)
        picture = (self.picture_size[1], self.picture_size[0], channels + len(seer.CHANNELS) * self.sight)
        sounds = audio.NAMES if "audio" in self.buffers else ()
        return Spec(
            picture, self.variables, (*numbers, *waves, *sounds, *last_action), self.buttons, self.groups, self.labels
        )

    @cached_property
    def screen_shape(self) -> tuple[int, ...]:
        width, height = map(int, self.resolution.split("x"))
        return (height, width) if self.grey else (height, width, 3)

    @cached_property
    def bands(self) -> list[slice]:
        """The rows of the screen that are kept. Each band fills an equal share of the picture."""
        return [slice(*rows) for rows in pairwise(round(share * self.screen_shape[0]) for share in self.crop)]

    @cached_property
    def bands_of_sight(self) -> list[slice]:
        """It is half the screen's size."""
        return [slice(band.start // 2, band.stop // 2) for band in self.bands]

    @cached_property
    def window_of_sight(self) -> slice:
        return seer.window_around(self.bands[0].start, self.bands[-1].stop)

    def shrunk(self, screen: np.ndarray, bands: list[slice] | None = None) -> np.ndarray:
        (width, height), bands = self.picture_size, bands or self.bands
        picture = np.empty((height, width, *screen.shape[2:]), screen.dtype)
        for number, band in enumerate(bands):
            if len(rows := picture[number * height // len(bands) : (number + 1) * height // len(bands)]):
                cv2.resize(screen[band], (width, len(rows)), rows, interpolation=cv2.INTER_AREA)
        return picture

    @cached_property
    def encoded(self) -> Callable[[tuple[float, ...], tuple[float, ...], Action | None], np.ndarray]:
        """The inputs for these variables, sounds and last action. Most have come up before, so they are remembered."""
        return lru_cache(4096)(self._encode)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "encoded"}

    def _encode(self, raw: tuple[float, ...], sounds: tuple[float, ...], last_action: Action | None) -> np.ndarray:
        # A logarithm suits ammunition in tens and scores in thousands alike.
        numbers = [x if self.raw_inputs else math.copysign(math.log1p(abs(x)), x) / 2 for x in raw]
        angles = [number * 2**octave for number in numbers for octave in range(1, self.octaves + 1)]
        numbers += [*(WAVE_HEIGHT * wave(angle) for angle in angles for wave in (math.sin, math.cos)), *sounds]
        if self.last_action == "index":
            numbers.extend(last_action or ())
        inputs = np.zeros(len(self.spec.inputs), np.float32)
        inputs[: len(numbers)] = numbers
        if self.last_action == "one_hot":
            for start, choice in zip(self.spec.starts, last_action or (), strict=False):
                inputs[len(numbers) + start + choice] = 1
        return inputs

    @property
    def render_flags(self) -> dict[str, bool]:
        off = dict.fromkeys(["minimal_hud", "crosshair", "decals", "particles", "messages", "all_frames"], False)
        own = {"hud": self.hud, "weapon": self.weapon, "screen_flashes": self.flashes}
        return {**own, **off, "effects_sprites": True, "corpses": True}

    def configure(self, game: Game) -> None:
        """Set the picture, buttons and variables. Every render flag is set: scenario files disagree on them."""
        game.set_screen_resolution(getattr(vizdoom.ScreenResolution, f"RES_{self.resolution.upper()}"))
        game.set_screen_format(vizdoom.ScreenFormat.GRAY8 if self.grey else vizdoom.ScreenFormat.RGB24)
        for name, on in self.render_flags.items():
            getattr(game, f"set_render_{name}")(on)
        game.add_game_args(ENGINE_ARGUMENTS)
        # Buffers are only ever turned on: a user's own game may want others.
        if "depth" in self.buffers:
            game.set_depth_buffer_enabled(True)
        if "labels" in self.buffers:
            game.set_labels_buffer_enabled(True)
        if "automap" in self.buffers:
            game.set_automap_buffer_enabled(True)
            game.set_automap_mode(vizdoom.AutomapMode.NORMAL)  # what a person's automap shows
            game.set_automap_rotate(True)
        if "audio" in self.buffers:
            audio.configure(game, self.frame_skip)
        game.set_available_buttons([getattr(vizdoom.Button, name) for name in self.buttons])
        game.set_available_game_variables([getattr(vizdoom.GameVariable, name) for name in self.variables])


class Observer:
    """One game's latest pictures and inputs, oldest first. An episode's first observation fills the whole stack."""

    def __init__(self, view: View) -> None:
        self._view = view
        self.pictures: deque[np.ndarray] = deque(maxlen=view.frame_stack)
        self.inputs: deque[np.ndarray] = deque(maxlen=view.frame_stack)

    def observe(self, state: GameState, last_action: Action | None) -> None:
        """Take in a state. `last_action` is None at an episode's start."""
        picture, inputs = self._picture(state), self._inputs(state, last_action)
        for _ in range(self._view.frame_stack if last_action is None else 1):
            self.pictures.append(picture)
            self.inputs.append(inputs)

    def _picture(self, state: Any) -> np.ndarray:
        """The screen's channels, then those of any depth, labels, automap and sight."""
        view = self._view
        layers = [view.shrunk(state.screen_buffer)]
        if "depth" in view.buffers:
            layers.append(view.shrunk(state.depth_buffer))
        if "labels" in view.buffers:  # an object's number there is arbitrary, and 0 and 1 are the map itself
            layers.append(view.shrunk((state.labels_buffer > 1) * np.uint8(255)))
        if "automap" in view.buffers:
            layers.append(view.shrunk(state.automap_buffer, [slice(None)]))
        if view.sight:
            layers.append(view.shrunk(seer.see(state.screen_buffer, view.window_of_sight), view.bands_of_sight))
        return cv2.merge(layers) if layers[1:] else layers[0].reshape(view.spec.picture)

    def _inputs(self, state: GameState, last_action: Action | None) -> np.ndarray:
        view = self._view
        numbers = [] if state.game_variables is None else state.game_variables.tolist()
        if view.episode_tic:
            numbers.append(state.tic)
        sounds = audio.loudness(state, first=last_action is None) if "audio" in view.buffers else ()
        return view.encoded(tuple(numbers), tuple(sounds), last_action)
