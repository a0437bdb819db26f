"""A teacher that is wrong on purpose, for aids.py."""


def teacher(state):
    """It turns away from the nearest monster, and fires only when there is none in view."""
    seen = [label for label in state.labels if label.object_category == "Monster"]
    if not seen:
        return {"ATTACK": 1}
    nearest = max(seen, key=lambda label: label.height)
    on_the_left = 2 * nearest.x + nearest.width < state.screen_buffer.shape[1]
    return {"TURN_LEFT": not on_the_left, "TURN_RIGHT": on_the_left, "ATTACK": 0}
