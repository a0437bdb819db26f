"""Where enemies are on the screen: a truth for losses to learn from, which no playing agent is shown."""

import vizdoom

from doomq.spec import ENEMY


def enemies(state: vizdoom.GameState) -> dict[str, float]:
    width = state.screen_buffer.shape[1]
    seen = [label for label in state.labels or () if label.object_category in ("Monster", "Player")]
    columns = {(2 * label.x + label.width) * len(ENEMY) // (2 * width) for label in seen}
    return {name: float(column in columns) for column, name in enumerate(ENEMY)}
