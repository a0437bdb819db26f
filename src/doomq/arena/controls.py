"""From keys and the mouse to a scenario's buttons. A person gets no button that an agent would not."""

from collections.abc import Collection, Sequence

from doomq.recordings.redraw import AXES

_TURN = "TURN_LEFT_RIGHT_DELTA"
_DEGREES_A_PIXEL = 1 / 8  # a power of two, which a recording keeps exactly
_MOST_OWED = 20  # degrees: a player who turns by keys stops soon after the mouse does
# By pygame's names, in the order in which they are shown.
_KEYS = {
    "MOVE_FORWARD": ["w", "up"], "MOVE_BACKWARD": ["s", "down"], "MOVE_LEFT": ["a"], "MOVE_RIGHT": ["d"],
    "TURN_LEFT": ["left"], "TURN_RIGHT": ["right"], "ATTACK": ["space", "click"], "USE": ["e"],
    "SPEED": ["left shift"], "STRAFE": ["left alt"], "LOOK_UP": ["page up"], "LOOK_DOWN": ["page down"],
    "ALTATTACK": ["right click"], "RELOAD": ["r"], "ZOOM": ["z"], "TURN180": ["x"], "JUMP": ["j"], "CROUCH": ["c"],
    "MOVE_UP": ["home"], "MOVE_DOWN": ["end"], "LAND": ["l"], "SELECT_NEXT_WEAPON": ["n"], "SELECT_PREV_WEAPON": ["b"],
    "DROP_SELECTED_WEAPON": ["g"], "ACTIVATE_SELECTED_ITEM": ["return"], "SELECT_NEXT_ITEM": ["i"],
    "SELECT_PREV_ITEM": ["u"], "DROP_SELECTED_ITEM": ["o"], **{f"SELECT_WEAPON{n}": [str(n)] for n in range(10)},
}  # fmt: skip


class Controls:
    def __init__(self, buttons: Sequence[str]) -> None:
        self._buttons, self._owed = buttons, 0.0
        offered = {*buttons, *(name for axis in AXES.keys() & buttons for name in AXES[axis][:2])}
        self._keys = {name: list(keys) for name, keys in _KEYS.items() if name in offered}
        for pair in (("MOVE_LEFT", "TURN_LEFT"), ("MOVE_RIGHT", "TURN_RIGHT")):
            if len(only := [name for name in pair if name in offered]) == 1:  # and so it gets the keys of both
                self._keys[only[0]] = [key for name in pair for key in _KEYS[name]]

    def legend(self) -> list[tuple[str, str]]:
        """What can be done, and with which keys."""
        weapons = [name for name in self._keys if name[-1].isdigit() and name.startswith("SELECT")]
        rows = [(name.lower().replace("_", " "), keys) for name, keys in self._keys.items() if name not in weapons]
        rows += [("turn", ["mouse"])] * ("TURN_LEFT" in self._keys)
        rows += [("weapon", [" ".join(name[-1] for name in weapons)])] * bool(weapons)
        return [(action.removeprefix("select "), ", ".join(keys)) for action, keys in rows]

    def press(self, keys: Collection[str], sideways: int) -> list[float]:
        """For one tic, in which these keys were down and the mouse moved so many pixels to the right."""
        pressed = {name: float(any(key in keys for key in own)) for name, own in self._keys.items()}
        for axis, (back, forth, speed) in AXES.items():
            analog = [pressed.get(name, 0) * (name not in self._buttons) for name in (back, forth)]
            pressed[axis] = speed * (analog[1] - analog[0])
        pressed[_TURN] += sideways * _DEGREES_A_PIXEL
        if _TURN not in self._buttons:  # the mouse then holds a turning key for as long as it takes
            left, right, speed = AXES[_TURN]
            self._owed = max(-_MOST_OWED, min(_MOST_OWED, self._owed + sideways * _DEGREES_A_PIXEL))
            if abs(self._owed) > speed / 2:
                pressed[right if self._owed > 0 else left] = 1
                self._owed -= speed if self._owed > 0 else -speed
        return [pressed.get(name, 0.0) for name in self._buttons]
