"""What an agent sees: how the game is drawn for it, and how a game state becomes a frame and inputs."""

import math
from collections import deque

import cv2
import numpy as np
import vizdoom

from doomq.experience import Layout
from doomq.recipe.settings import Recipe

Game = vizdoom.DoomGame
WAVE_HEIGHT = 3  # at 1, the many picture features drown the waves out
GameState = vizdoom.GameState


def configure(game: Game, recipe: Recipe, layout: Layout) -> None:
    """Set the picture, buttons and variables. Every render flag is set: scenario files disagree on them."""
    game.set_screen_resolution(getattr(vizdoom.ScreenResolution, f"RES_{recipe.resolution.upper()}"))
    game.set_screen_format(vizdoom.ScreenFormat.GRAY8 if recipe.grey else vizdoom.ScreenFormat.RGB24)
    game.set_render_hud(recipe.hud)
    game.set_render_weapon(recipe.weapon)
    game.set_render_screen_flashes(recipe.flashes)
    game.set_render_minimal_hud(False)
    game.set_render_crosshair(False)
    game.set_render_decals(False)
    game.set_render_particles(False)
    game.set_render_messages(False)
    game.set_render_all_frames(False)
    game.set_render_effects_sprites(True)
    game.set_render_corpses(True)
    game.set_available_buttons([getattr(vizdoom.Button, name) for name in layout.buttons])
    game.set_available_game_variables([getattr(vizdoom.GameVariable, name) for name in layout.variables])


def fold_patches(picture: np.ndarray, patch: int) -> np.ndarray:
    """[H, W, C] to [H/p, W/p, p·p·C]. Edge pixels that fill no patch are ones the convolution would never reach."""
    rows, columns = picture.shape[0] // patch, picture.shape[1] // patch
    strips = picture[: rows * patch, : columns * patch].reshape(rows, patch, columns, -1)
    # Moving each strip of a patch as one item is several times faster than moving its bytes.
    items = strips.view(f"V{strips.shape[3]}")[..., 0]
    return np.ascontiguousarray(items.transpose(0, 2, 1)).view(np.uint8)


class Observer:
    """One player's latest frames and inputs, oldest first. An episode's first frame fills the whole stack."""

    def __init__(self, recipe: Recipe, layout: Layout) -> None:
        self._recipe, self._layout = recipe, layout
        self._size, self._patch = recipe.picture_size, recipe.patch
        self.frames: deque[np.ndarray] = deque(maxlen=recipe.frame_stack)
        self.inputs: deque[np.ndarray] = deque(maxlen=recipe.frame_stack)

    def observe(self, state: GameState, last_action: int | None) -> None:
        """Take in a state. `last_action` is None at an episode's start."""
        frame, inputs = self._frame(state.screen_buffer), self._inputs(state, last_action)
        for _ in range(self._recipe.frame_stack if last_action is None else 1):
            self.frames.append(frame)
            self.inputs.append(inputs)

    def _frame(self, screen: np.ndarray) -> np.ndarray:
        top, bottom = self._recipe.crop
        picture = screen[round(top * len(screen)) : round(bottom * len(screen))]
        if picture.shape[1::-1] != self._size:
            picture = cv2.resize(picture, self._size, interpolation=cv2.INTER_AREA)
        return fold_patches(picture, self._patch)

    def _inputs(self, state: GameState, last_action: int | None) -> np.ndarray:
        recipe = self._recipe
        numbers = [] if state.game_variables is None else state.game_variables.tolist()
        if recipe.episode_tic:
            numbers.append(state.tic)
        if not recipe.raw_inputs:
            # A logarithm suits ammunition in tens and scores in thousands alike.
            numbers = [math.copysign(math.log1p(abs(number)), number) / 2 for number in numbers]
        angles = [number * 2**octave for number in numbers for octave in range(1, recipe.octaves + 1)]
        numbers += [WAVE_HEIGHT * wave(angle) for angle in angles for wave in (math.sin, math.cos)]
        if recipe.last_action == "index":
            numbers.append(last_action or 0)
        inputs = np.zeros(self._layout.inputs, np.float32)
        inputs[: len(numbers)] = numbers
        if recipe.last_action == "one_hot" and last_action is not None:
            inputs[len(numbers) + last_action] = 1
        return inputs
