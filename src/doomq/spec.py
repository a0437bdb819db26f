"""What an environment shows and takes. The network, the replay and the policy are all derived from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

Action = tuple[int, ...]
"""One choice from each group."""

Buttons = tuple[float, ...]
"""A value for each of the spec's buttons, as `make_action` takes them."""

ENEMY = tuple(f"ENEMY{eighth}" for eighth in range(1, 9))
"""Labels: 1 if an enemy is in that eighth of the screen, from the left."""

_SIDES = {"TURN_LEFT": "TURN_RIGHT", "MOVE_LEFT": "MOVE_RIGHT"}


@dataclass(frozen=True)
class Spec:
    picture: tuple[int, int, int]  # height, width, channels
    variables: tuple[str, ...]  # the game variables among the inputs
    inputs: tuple[str, ...]  # the name of each number beside the picture
    buttons: tuple[str, ...]
    groups: tuple[tuple[Buttons, ...], ...]  # each group's choices; no two groups press the same button
    labels: tuple[str, ...] = ()  # stored beside each observation for the losses, and never shown to the policy

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """Each group's count of choices. Action values lie end to end in this order."""
        return tuple(map(len, self.groups))

    @cached_property
    def starts(self) -> tuple[int, ...]:
        """Where each group begins among the action values."""
        return tuple(sum(self.sizes[:group]) for group in range(len(self.groups)))

    @cached_property
    def slices(self) -> tuple[slice, ...]:
        """Each group's part of the action values."""
        return tuple(slice(start, start + size) for start, size in zip(self.starts, self.sizes, strict=True))

    @property
    def choices(self) -> list[Buttons]:
        return [choice for group in self.groups for choice in group]

    @cached_property
    def firing(self) -> np.ndarray:
        """Which choices attack."""
        return np.array(self.choices, bool) @ np.array([name.endswith("ATTACK") for name in self.buttons])

    def press(self, action: Action) -> list[float]:
        if len(self.groups) == 1:
            return list(self.groups[0][action[0]])
        chosen = [group[choice] for group, choice in zip(self.groups, action, strict=True)]
        return list(map(sum, zip(*chosen, strict=True)))

    def choice_names(self) -> list[str]:
        """Such as "turn left + attack", "turn +3" or, for pressing nothing in a group, "no attack"."""
        names = []
        for group in self.groups:
            words = [
                [_word(button, v) for button, v, idle in zip(self.buttons, choice, group[0], strict=True) if v != idle]
                for choice in group
            ]
            nothing = (
                "wait" if len(self.groups) == 1 else f"no {'/'.join(dict.fromkeys(w[0].split()[0] for w in words[1:]))}"
            )
            names += [" + ".join(own) or nothing for own in words]
        return names

    def mirrored_choices(self) -> list[int]:
        """For each action value, the one that does the same in a mirrored game."""
        opposite = {left: right for left, right in _SIDES.items() if {left, right} <= set(self.buttons)}
        opposite |= {right: left for left, right in opposite.items()}
        order = [self.buttons.index(opposite.get(button, button)) for button in self.buttons]
        signs = [-1 if button.endswith("LEFT_RIGHT_DELTA") else 1 for button in self.buttons]
        return [
            start + group.index(tuple(sign * choice[index] for sign, index in zip(signs, order, strict=True)))
            for start, group in zip(self.starts, self.groups, strict=True)
            for choice in group
        ]

    def mirrored_inputs(self) -> list[int]:
        swapped = {chose(choice): chose(twin) for choice, twin in enumerate(self.mirrored_choices())}
        for left, right in [("left ear", "right ear"), ("right ear", "left ear")]:
            swapped |= {name: name.replace(left, right) for name in self.inputs if name.startswith(left)}
        return [self.inputs.index(swapped.get(name, name)) for name in self.inputs]


def _word(button: str, value: float) -> str:
    name = button.lower().removeprefix("move_").replace("_", " ")
    return f"{name.split()[0]} {value:+g}" if button.endswith("_DELTA") else name


def as_actions(choices: np.ndarray) -> list[Action]:
    """From an array [steps, groups]."""
    return list(map(tuple, choices.tolist()))


def chose(choice: int) -> str:
    """The name of the input that is 1 after this choice."""
    return f"chose {choice}"
