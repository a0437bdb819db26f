"""An episode again, from its seed and actions, with every tic drawn for a person to watch."""

from collections.abc import Iterator, Sequence

import numpy as np
import vizdoom

from doomq.env.engine import Engine
from doomq.env.env import Rules
from doomq.env.observations import configure

TICS_PER_SECOND = 35


def replay(rules: Rules, seed: int, actions: Sequence[int], resolution: str) -> Iterator[tuple[int, np.ndarray, float]]:
    """For each tic: the step that it belongs to, the screen after it, and the return so far."""

    def new_game() -> vizdoom.DoomGame:
        game = rules.scenario.new_game()
        looks = {"resolution": resolution, "grey": False, "hud": True, "weapon": True, "flashes": True}
        configure(game, rules.recipe.model_copy(update=looks), rules.layout)
        game.set_episode_timeout(0)
        return game

    engine = Engine(new_game, rules.recipe.engine_deadline)
    engine.start()
    game = engine.game
    try:
        with engine.watched():
            game.set_seed(seed)
            game.new_episode()
        state = game.get_state()
        for tic in range(min(rules.time_limit, len(actions) * rules.recipe.frame_skip)):
            if game.is_episode_finished():
                break
            step = tic // rules.recipe.frame_skip
            with engine.watched():
                game.make_action(rules.layout.actions[actions[step]], 1)
            state = game.get_state() or state
            yield step, state.screen_buffer, game.get_total_reward()
    finally:
        engine.kill()
