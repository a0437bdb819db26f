"""A recording played again, as a pupil with its own picture, buttons and frame skip would have seen and played it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from doomq.env.engine import Engine
from doomq.env.observations import Observer
from doomq.errors import RunError
from doomq.recordings.files import Recording, ending_of
from doomq.spec import Spec, as_actions
from doomq.workers.workspace import Workspace

# An analog button, the two keys that do the same backwards and forwards, and what a key is worth in its units.
AXES = {
    "TURN_LEFT_RIGHT_DELTA": ("TURN_LEFT", "TURN_RIGHT", 3.5),
    "LOOK_UP_DOWN_DELTA": ("LOOK_DOWN", "LOOK_UP", 2.5),
    "MOVE_LEFT_RIGHT_DELTA": ("MOVE_LEFT", "MOVE_RIGHT", 40),
    "MOVE_FORWARD_BACKWARD_DELTA": ("MOVE_BACKWARD", "MOVE_FORWARD", 50),
    "MOVE_UP_DOWN_DELTA": ("MOVE_DOWN", "MOVE_UP", 25),
}


class Demonstration(NamedTuple):
    pictures: np.ndarray  # [T, height, width, channels], each seen before its step
    inputs: np.ndarray  # [T, inputs]
    actions: np.ndarray  # [T, groups]


def redraw(workspace: Workspace, recording: Recording) -> Demonstration:
    """A worker's job. The engine gets the recorded presses, and only the result has the pupil's choices."""
    config, skip = workspace.config, workspace.config.frame_skip
    actions = nearest_actions(config.view.spec, recording.buttons, recording.presses, skip)
    observer, pictures, inputs = Observer(config.view), [], []
    played = replace(config, view=replace(config.view, buttons=recording.buttons, labels=()))
    engine = Engine(partial(played.new_game, recording.seed, recording.level), config.engine_deadline)
    try:
        engine.start()
        game = engine.game
        with engine.watched():
            recording.level.begin(game, recording.seed)
        for step, before in enumerate([None, *as_actions(actions[:-1])]):
            if (state := game.get_state()) is None:
                break
            observer.observe(state, before)
            pictures.append(observer.pictures[-1])
            inputs.append(observer.inputs[-1])
            presses = recording.presses[step * skip :][:skip].tolist()
            with engine.watched():
                for tic, buttons in enumerate(presses, 1):
                    game.set_action(buttons)
                    game.advance_action(1, tic == len(presses))  # only the last is drawn
        if len(pictures) < len(actions) or ending_of(game) != recording.ending:
            raise RunError(f"{recording.file} no longer plays as it was recorded; has ViZDoom's version changed?")
    finally:
        engine.close()
    return Demonstration(np.array(pictures), np.array(inputs), actions)


def nearest_actions(spec: Spec, buttons: Sequence[str], presses: np.ndarray, frame_skip: int) -> np.ndarray:
    """For each `frame_skip` tics, the choices [steps, groups] that come nearest to doing what was done."""
    starts = np.arange(0, len(presses), frame_skip)
    mean = np.add.reduceat(presses, starts) / np.diff(starts, append=len(presses))[:, None]
    moves = {name for axis, (back, forth, _) in AXES.items() for name in (axis, back, forth)}
    # Movement is averaged, but one tic's tap fires a gun or opens a door.
    held = np.where([name in moves for name in buttons], mean, np.maximum.reduceat(presses, starts))
    done = _effects(dict(zip(buttons, held.T, strict=True)), spec.buttons, len(held))
    offered = _effects(dict(zip(spec.buttons, np.array(spec.choices).T, strict=True)), spec.buttons, len(spec.choices))
    distances = np.square(done[:, None] - offered).sum(2)
    return np.stack([distances[:, own].argmin(1) for own in spec.slices], 1)


def _effects(pressed: dict[str, np.ndarray], names: Sequence[str], count: int) -> np.ndarray:
    """The speed along each axis, and then the buttons themselves, whose small weight leaves the axes the say."""
    own = defaultdict(lambda: np.zeros(count), pressed)
    speeds = [own[axis] / key + own[forth] - own[back] for axis, (back, forth, key) in AXES.items()]
    return np.stack([*speeds, *(own[name] / 100 for name in names if name not in AXES)], 1)
