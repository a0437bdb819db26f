"""An agent as one ONNX file, from the engine's own screen to the buttons."""

import io
import json
import math
import warnings
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from doomq.env.observations import ENGINE_ARGUMENTS, WAVE_HEIGHT, View
from doomq.errors import InputError
from doomq.files import write_atomically
from doomq.network.model import Player
from doomq.sight import seer
from doomq.sight.module import SightModule
from doomq.store.agent_file import StoredAgent

Taps = list[tuple[Tensor, Tensor]]  # each has a place and a weight for every row or column of the result


class _Resize:
    """OpenCV's INTER_AREA on bytes, with its own roundings: whitening magnifies an error of one grey level."""

    def __init__(self, old: tuple[int, int], new: tuple[int, int]) -> None:
        self._grows = old[0] < new[0] or old[1] < new[1]
        self._block = None if old[0] % new[0] or old[1] % new[1] else (old[0] // new[0], old[1] // new[1])
        self._rows, self._columns = map(self._taps, old, new)

    def __call__(self, pixels: Tensor) -> Tensor:
        """Of [channels, height, width]."""
        if self._block:
            sums = _total(self._rows, _total(self._columns, pixels, 2, torch.sign), 1, torch.sign)
            return ((sums + 2) / 4).floor() if self._block == (2, 2) else (sums * (1 / math.prod(self._block))).round()
        if not self._grows:
            return _total(self._rows, _total(self._columns, pixels, 2), 1).round()
        # Where either side grows, it interpolates both, in fixed point.
        wide = (_total(self._columns, pixels, 2, lambda weight: (2048 * weight).round()) / 16).floor().long()
        parts = (wide[:, places] * (2048 * weights).round().long()[:, None] // 65536 for places, weights in self._rows)
        return ((reduce(torch.add, parts) + 2) // 4).float()

    def _taps(self, old: int, new: int) -> Taps:
        """Read from what OpenCV makes of an identity matrix."""
        width = old * (2 if self._grows else 1)
        matrix = cv2.resize(np.eye(old, dtype=np.float32), (width, new), interpolation=cv2.INTER_AREA)
        matrix = matrix[:, :: width // old]
        places = np.argsort(matrix == 0, axis=1, kind="stable")[:, : np.count_nonzero(matrix, axis=1).max()]
        return list(zip(torch.tensor(places.T), torch.tensor(np.take_along_axis(matrix, places, 1).T), strict=True))


def _total(taps: Taps, pixels: Tensor, axis: int, scaled: Callable[[Tensor], Tensor] = torch.clone) -> Tensor:
    """Summed in OpenCV's order, which decides ties."""
    shape = (-1, 1) if axis == 1 else (-1,)
    return reduce(torch.add, (pixels.index_select(axis, at) * scaled(weights).view(shape) for at, weights in taps))


def _shrinker(view: View, bands: list[slice], columns: int) -> Callable[[Tensor], Tensor]:
    """As `View.shrunk`, of [channels, height, columns]."""
    width, height = view.picture_size
    heights = np.diff(np.arange(len(bands) + 1) * height // len(bands)).tolist()
    parts = [
        (band, _Resize((band.stop - band.start, columns), (rows, width)))
        for band, rows in zip(bands, heights, strict=True)
        if rows
    ]
    return lambda channels: torch.cat([resize(channels[:, band]) for band, resize in parts], 1)


class _WholeAgent(nn.Module):
    """Its state is whether an episode is under way, the last choices, the memory, and the earlier observations."""

    def __init__(self, stored: StoredAgent) -> None:
        super().__init__()
        self._view, spec, earlier = stored.view, stored.view.spec, stored.view.frame_stack - 1
        self.network = Player(stored.architecture, stored.weights)
        self.sight = SightModule(stored.view.window_of_sight) if stored.view.sight else None
        self._shrunk = _shrinker(stored.view, stored.view.bands, stored.view.screen_shape[1])
        self._shrunk_sight = _shrinker(stored.view, stored.view.bands_of_sight, seer.WIDTH // 2)
        self._choices = torch.tensor(spec.choices, dtype=torch.float32)
        sizes = [
            1,
            len(spec.choices),
            self.network.memory_size,
            earlier * np.prod(spec.picture),
            earlier * len(spec.inputs),
        ]
        self.bounds = np.cumsum([0, *sizes]).tolist()

    def forward(self, screen: Tensor, variables: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        spec = self._view.spec
        going, chose, memory, pictures, inputs = (
            state[a:b] for a, b in zip(self.bounds, self.bounds[1:], strict=False)
        )
        new = self._picture(screen), self._inputs(variables, chose)
        pictures, inputs = (
            torch.cat([torch.where(going > 0, old, one.repeat(self._view.frame_stack - 1)), one]) if len(old) else one
            for old, one in zip((pictures, inputs), new, strict=True)
        )
        values, memory = self.network(pictures.reshape(1, *self.network.picture_shape), inputs[None], memory[None])
        groups = values[0].split(spec.sizes)
        chose = torch.cat(
            [(torch.arange(size) == group.argmax()).float() for size, group in zip(spec.sizes, groups, strict=True)]
        )
        state = torch.cat([torch.ones(1), chose, memory[0], pictures[len(new[0]) :], inputs[len(new[1]) :]])
        return chose @ self._choices, values[0], state

    def _picture(self, screen: Tensor) -> Tensor:
        channels = screen.float()[None] if self._view.grey else screen.float().permute(2, 0, 1)
        layers = [self._shrunk(channels)]
        if self.sight:
            window = self._view.window_of_sight
            seen = nn.functional.pad(self.sight(screen), (0, 0, window.start // 2, 0))
            layers.append(self._shrunk_sight(seen))
        return torch.cat(layers).flatten() / 255

    def _inputs(self, numbers: Tensor, chose: Tensor) -> Tensor:
        view = self._view
        parts = [numbers if view.raw_inputs else numbers.sign() * (1 + numbers.abs()).log() / 2]
        if view.octaves and len(numbers):
            angles = parts[0][:, None] * 2.0 ** torch.arange(1, view.octaves + 1)
            parts.append(WAVE_HEIGHT * torch.stack([angles.sin(), angles.cos()], 2).flatten())
        if view.last_action == "index":
            parts += [(group * torch.arange(len(group))).sum(0, keepdim=True) for group in chose.split(view.spec.sizes)]
        return torch.cat([*parts, *[chose] * (view.last_action == "one_hot")])


def export(stored: StoredAgent, out: Path) -> dict[str, Any]:
    import onnx

    view = stored.view
    if view.buffers:
        raise InputError(
            f"an exported agent takes the screen and variables alone, and this one needs {view.buffers[0]}"
        )
    agent, written = _WholeAgent(stored), io.BytesIO()
    numbers = [*view.variables, *["tic"] * view.episode_tic]
    examples = (
        torch.zeros(view.screen_shape, dtype=torch.uint8),
        torch.zeros(len(numbers)),
        torch.zeros(agent.bounds[-1]),
    )
    with warnings.catch_warnings(action="ignore"):  # that shapes become constants, as they should
        try:
            names = {
                "input_names": ["screen", "variables", "state"],
                "output_names": ["buttons", "values", "next_state"],
            }
            torch.onnx.export(agent, examples, written, dynamo=False, opset_version=17, **names)  # type: ignore[arg-type]
        except RuntimeError as error:
            raise InputError(f"ONNX cannot hold a part of this agent: {str(error).splitlines()[0]}") from None
    facts = {
        "cfg": _cfg(view),
        "frame_skip": view.frame_skip,
        "variables": numbers,
        "state_size": agent.bounds[-1],
        "buttons": view.buttons,
        "groups": view.groups,
    }
    model = onnx.load_from_string(written.getvalue())
    onnx.helper.set_model_props(model, {"doomq": json.dumps(facts)})
    write_atomically(out, model.SerializeToString())
    return facts


def _cfg(view: View) -> str:
    """What `Agent.configure` does, as text for `DoomGame.set_config`."""
    lines = [
        f"screen_resolution = RES_{view.resolution.upper()}",
        f"screen_format = {'GRAY8' if view.grey else 'RGB24'}",
        *(f"render_{name} = {str(on).lower()}" for name, on in view.render_flags.items()),
        f"game_args += {ENGINE_ARGUMENTS}",
        f"available_buttons = {{ {' '.join(view.buttons)} }}",
        f"available_game_variables = {{ {' '.join(view.variables)} }}",
    ]
    return "\n".join(lines)
