"""Sampled sequences with what the networks make of them: all that a loss or a transform gets."""

from collections.abc import Mapping
from functools import cached_property

import torch
from torch import Tensor

from doomq.learning.config import LearnerConfig
from doomq.network.architecture import StochasticMode
from doomq.network.encoder import as_frames, as_pictures
from doomq.network.model import Network

CHANGEABLE = ("pictures", "rewards", "actions", "terminal", "continues", "weights")


class Sample:
    """Sequences before the networks see them. Tensors are [T, B, ...]: the T trained steps, without their burn-in."""

    def __init__(self, data: Mapping[str, Tensor], network: Network, config: LearnerConfig) -> None:
        self._data, self.network, self.config, self.discount = data, network, config, config.discount
        self.actions, self.rewards, self.terminal = data["actions"], data["rewards"], data["terminal"]
        self.continues, self.weights = data["continues"], data["weights"]

    @cached_property
    def pictures(self) -> Tensor:
        """Floats from 0 to 1, [S, B, channels, height, width], of every step: with the burn-in, and one at the end."""
        return self._pictures(slice(None))

    @property
    def next_pictures(self) -> Tensor:
        return self.pictures[self.config.burn_in + 1 :]

    @property
    def inputs(self) -> Tensor:
        return self._data["inputs"][self.config.burn_in : -1]

    @property
    def labels(self) -> dict[str, Tensor]:
        """Those that the parts have asked for, as they were when each step's picture was seen."""
        return dict(zip(self.network.architecture.spec.labels, self._data["labels"].unbind(2), strict=True))

    @property
    def advice(self) -> Tensor:
        return self._data["advice"]

    def layout(self) -> dict[str, tuple[tuple[int, ...], torch.dtype]]:
        """The shape and type of each thing that a transform may change."""
        (steps, count, stack, rows, columns, depth), patch = self._data["frames"].shape, self.network.architecture.patch
        pictures = (steps, count, stack * depth // patch**2, rows * patch, columns * patch), torch.float32
        return {"pictures": pictures} | {
            name: (self._data[name].shape, self._data[name].dtype) for name in CHANGEABLE[1:]
        }

    def changed(self) -> dict[str, Tensor]:
        """The batch as the transforms have left it."""
        data = {**self._data, **{name: getattr(self, name) for name in CHANGEABLE[1:]}}
        if "pictures" in vars(self):
            frames = as_frames(255 * self.pictures.flatten(0, 1), self.network.architecture)
            data["frames"] = frames.unflatten(0, self.pictures.shape[:2])
        return data

    def _pictures(self, steps: slice) -> Tensor:
        frames = self._data["frames"][steps]
        return as_pictures(frames.flatten(0, 1), self.network.architecture.patch).unflatten(0, frames.shape[:2]) / 255


class Minibatch(Sample):
    features: Tensor  # the encoder's, with gradients
    outputs: Tensor  # [T, B, choices, K], with gradients

    def __init__(
        self,
        data: Mapping[str, Tensor],
        network: Network,
        target: Network | None,
        config: LearnerConfig,
        mode: StochasticMode,
        bf16: bool,
    ) -> None:
        super().__init__(data, network, config)
        self.target, self._mode, self._bf16 = target, mode, bf16
        self._unroll()

    @cached_property
    def pictures(self) -> Tensor:
        """Of the trained steps alone."""
        return self._pictures(slice(self.config.burn_in, -1))

    @property
    def next_pictures(self) -> Tensor:
        return self._pictures(slice(self.config.burn_in + 1, None))

    @cached_property
    def values(self) -> Tensor:
        """Action values [T, B, choices], with gradients."""
        return self.network.action_values(self.outputs)

    @cached_property
    @torch.no_grad()
    def next_outputs(self) -> Tensor:
        """The online network's for the steps that follow."""
        network = self.network
        last = self._encode(network, self._data["frames"][-1:])
        if network.architecture.dropout:  # which has to stay out of the targets
            features, mode = torch.cat([*self._burnt_in, self.features, last]), self._mode._replace(dropout=False)
            return self._to_the_end(network, features, self._data["state"], mode)[-len(self.rewards) :]
        return torch.cat([self.outputs[1:], self._to_the_end(network, last, self._state, self._mode)])

    @cached_property
    @torch.no_grad()
    def next_target_outputs(self) -> Tensor:
        """The target network's for the steps that follow or, if there is none, the online network's."""
        if self.target is None:
            return self.next_outputs
        features = self._encode(self.target, self._data["frames"][0 if self.network.architecture.state_size else 1 :])
        outputs = self._to_the_end(self.target, features, self._data["state"], self._mode._replace(dropout=False))
        return outputs[-len(self.rewards) :]

    @cached_property
    @torch.no_grad()
    def target_outputs(self) -> Tensor:
        """The same for the trained steps themselves."""
        if self.target is None:
            return self.outputs.detach()
        frames, inputs, first = (self._data[name][:-1] for name in ("frames", "inputs", "first"))
        features, mode = self._encode(self.target, frames), self._mode._replace(dropout=False)
        return self.target.decide(features, inputs, first, self._data["state"], mode)[0][-len(self.rewards) :]

    def outputs_of(self, other: Network) -> Tensor:
        """Those of a network without memory, for the trained steps."""
        frames, inputs, first = (self._data[name][self.config.burn_in : -1] for name in ("frames", "inputs", "first"))
        return other.decide(self._encode(other, frames), inputs, first, self._data["state"])[0]

    def _to_the_end(self, network: Network, features: Tensor, state: Tensor, mode: StochasticMode) -> Tensor:
        """Outputs for features that end with the last frame's, which takes its memory from the replay if that has it.

        No loss reaches the memory that a whole sequence leads to. Values that bootstrapped from it could run away.
        """
        inputs, first = (self._data[name][-len(features) :] for name in ("inputs", "first"))
        if not (stored := self._data["last_state"]).numel():
            return network.decide(features, inputs, first, state, mode)[0]
        earlier = []
        if len(features) > 1:
            earlier.append(network.decide(features[:-1], inputs[:-1], first[:-1], state, mode)[0])
        last, _ = network.decide(features[-1:], inputs[-1:], first[-1:], stored, mode)
        return torch.cat([*earlier, last])

    def _encode(self, network: Network, frames: Tensor) -> Tensor:
        with torch.autocast(frames.device.type, torch.bfloat16, enabled=self._bf16):
            return network.encode(frames)

    def _unroll(self) -> None:
        network, start, mode, dropout = self.network, self.config.burn_in, self._mode, self.network.architecture.dropout
        frames, inputs, first, state = (self._data[name] for name in ("frames", "inputs", "first", "state"))
        self._burnt_in = []
        if start:
            with torch.no_grad():
                self._burnt_in = [self._encode(network, frames[:start])]
                _, state = network.decide(self._burnt_in[0], inputs[:start], first[:start], state, mode)
        needs_next = self.config.double_q or self.target is None or not self.config.temporal_difference
        # On a long sequence, a second call for the last frame costs more than that frame's needless backward pass.
        if needs_next and not dropout and len(self.rewards) >= 8:
            features = self._encode(network, frames[start:])
            self.features = network.encoder.held_centred(trained := features[:-1])
            features = features if self.features is trained else torch.cat([self.features, features[-1:]])
            outputs = self._to_the_end(network, features, state, mode)
            self.outputs, self.next_outputs = outputs[:-1], outputs[1:].detach()
        else:
            self.features = network.encoder.held_centred(self._encode(network, frames[start:-1]))
            self.outputs, self._state = network.decide(self.features, inputs[start:-1], first[start:-1], state, mode)
