"""An episode again, from its seed and actions, with every tic drawn for a person to watch."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from doomq.env.config import EnvConfig
from doomq.env.engine import Engine
from doomq.env.levels import level_of
from doomq.spec import Action

TICS_PER_SECOND = 35


def replay(
    config: EnvConfig, seed: int, actions: Sequence[Action], resolution: str
) -> Iterator[tuple[int, np.ndarray]]:
    """For each tic: the step that it belongs to, and the screen after it."""
    view = replace(
        config.view, resolution=resolution, grey=False, hud=True, weapon=True, flashes=True, buffers=[], labels=()
    )
    engine = Engine(partial(replace(config, view=view).new_game, seed), config.engine_deadline)
    engine.start()
    game = engine.game
    try:
        with engine.watched():
            level_of(config.stages, seed).begin(game, seed)
        state = game.get_state()
        for tic in range(min(config.time_limit, len(actions) * config.frame_skip)):
            if game.is_episode_finished():
                break
            step = tic // config.frame_skip
            with engine.watched():
                game.make_action(view.spec.press(actions[step]), 1)
            state = game.get_state() or state
            yield step, state.screen_buffer
    finally:
        engine.close()
