"""What the engine's labels say is on the screen: a truth for training, which no playing agent is shown."""

import math

import vizdoom

from doomq.spec import ENEMY

_SMALLEST = 1 / 18  # of the screen's height. A speck is hard to tell from a wall's texture, and harder to hit


def enemy_kinds(bots: int) -> tuple[str, ...]:
    """Without bots, another player is a *doll* of the player's own, which a map's spare start leaves."""
    return ("Monster", "Player") if bots else ("Monster",)


class Sight:
    def __init__(self, state: vizdoom.GameState, kinds: tuple[str, ...]) -> None:
        self._height, self._width = state.screen_buffer.shape[:2]
        labels = [(label.object_category, label) for label in state.labels or ()]
        self.enemies = [label for kind, label in labels if kind in kinds]
        self.dolls = [label for kind, label in labels if kind == "Player" and kind not in kinds]

    def bearing(self, x: float) -> float:
        """Of a column, in degrees to the left. A screen of 4:3 spans 90, and a wider one more."""
        return math.degrees(math.atan((1 - 2 * x / self._width) * max(1, 0.75 * self._width / self._height)))

    def target(self) -> vizdoom.Label | None:
        """The most central enemy."""
        large = (label for label in self.enemies if label.height >= _SMALLEST * self._height)
        return min(large, key=lambda label: abs(2 * label.x + label.width - self._width), default=None)

    def aim(self) -> float:
        """1 if a shot would go straight at an enemy, and 0 with none in view."""
        target = self.target()
        return 1 - math.sqrt(min(1, abs(self.bearing(target.x + target.width / 2)) / 45)) if target else 0.0

    def columns(self) -> dict[str, float]:
        taken = {int((label.x + label.width / 2) / self._width * len(ENEMY)) for label in self.enemies}
        return {name: float(column in taken) for column, name in enumerate(ENEMY)}
