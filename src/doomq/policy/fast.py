"""The network's forward pass for one step of play: in the compiled kernels if they can, and otherwise in NumPy.

Playing needs no gradients, and torch would cost every worker seconds to import and several times as long a call.
tests/test_network.py holds this pass equal to `Network`'s for every recipe.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from doomq.env.observations import Observer
from doomq.experience import PolicyInput, Weights, members, within
from doomq.network.architecture import DETERMINISTIC, Architecture, StochasticMode
from doomq.network.compiled.library import run
from doomq.network.compiled.passes import Passes, can_be_compiled
from doomq.policy.fast_encoder import FastEncoder

if TYPE_CHECKING:
    from doomq.network.model import Player
    from doomq.network.plugged import Acting

_KEPT_PASSES = 8  # each holds a copy of the weights


def policy_input(architecture: Architecture, observers: Sequence[Observer], memory: np.ndarray) -> PolicyInput:
    frames = architecture.fold(np.array([list(observer.pictures) for observer in observers]))
    inputs = np.array([list(observer.inputs) for observer in observers]).reshape(len(observers), -1)
    return PolicyInput(frames, inputs, memory)


class Policy:
    """One network, or an ensemble whose members' action values are averaged. Their memories lie end to end."""

    def __init__(self, architecture: Architecture) -> None:
        self.architecture = architecture
        self._kind: type[_Member | _Compiled] = _Compiled if can_be_compiled(architecture) else _Member
        self._members = [self._kind(architecture)]

    @property
    def memory_size(self) -> int:
        return self.architecture.state_size * len(self._members)

    def load(self, weights: Weights) -> Self:
        self._weights, own = weights, members(weights)
        self._members = [*self._members, *(self._kind(self.architecture) for _ in own[len(self._members) :])][
            : len(own)
        ]
        for member, part in zip(self._members, own, strict=True):
            member.load(part)
        return self

    def module(self) -> "Player":
        from doomq.network.model import Player  # and with it torch

        return Player(self.architecture, self._weights)

    def __call__(self, seen: PolicyInput, mode: StochasticMode = DETERMINISTIC) -> tuple[np.ndarray, np.ndarray]:
        """Action values [B, choices] and the next memory."""
        if len(self._members) == 1:
            return self._members[0](seen, mode)
        shares = zip(self._members, np.hsplit(seen.memory, len(self._members)), strict=True)
        values, memories = zip(*(member(seen._replace(memory=own), mode) for member, own in shares), strict=True)
        return np.mean(values, 0), np.hstack(memories)


class _Compiled:
    def __init__(self, architecture: Architecture) -> None:
        self._architecture, self._weights = architecture, Weights()
        self._passes: dict[int, Passes] = {}  # by their count of rows
        self._prepared: set[int] = set()

    def load(self, weights: Weights) -> None:
        for name, array in weights.items():
            shape = self._architecture.shapes.get(name, array.shape if name != "support" else self._architecture.atoms)
            self._weights.setdefault(name, np.empty(shape, np.float32))[...] = array
        self._prepared.clear()

    def __call__(self, seen: PolicyInput, _: StochasticMode) -> tuple[np.ndarray, np.ndarray]:
        count = len(seen.frames)
        if count not in self._passes:
            if len(self._passes) >= _KEPT_PASSES:
                self._passes.clear()
                self._prepared.clear()
            self._passes[count] = Passes(self._architecture, self._weights, 1, count)
        passes = self._passes[count]
        if count not in self._prepared:
            run(passes.prepare)
            self._prepared.add(count)
        passes.see(seen.frames, seen.inputs, seen.memory)
        run(passes.forward)
        return passes.values.copy(), passes.state.copy()


class _Member:
    def __init__(self, architecture: Architecture) -> None:
        self.architecture = architecture
        self._navigator = _Member(architecture.navigation) if architecture.navigation else None
        self._plugged: dict[str, Acting] = {}
        if architecture.plugged:
            from doomq.network import plugged  # and with it torch, which only a user's layers need

            self._plugged = {own.part.role: plugged.Acting(own.part, architecture) for own in architecture.plugged}
        self._encoder = self._plugged.get("encoder") or FastEncoder(architecture)

    def load(self, weights: Weights) -> None:
        self._weights = weights
        for layer in {self._encoder, *self._plugged.values()}:
            layer.load(weights)
        if self._navigator:
            self._navigator.load(within(weights, "navigator."))

    def __call__(self, seen: PolicyInput, mode: StochasticMode) -> tuple[np.ndarray, np.ndarray]:
        architecture, (frames, inputs, memory) = self.architecture, seen
        features = self._encoder(frames)
        fighting = self._linear("spotter", features, DETERMINISTIC) > 0 if self._navigator else True
        if architecture.dropout and mode.dropout:
            draws = np.array([rng.random(features.shape[1]) for rng in mode.generator])
            features *= (draws >= architecture.dropout) / (1 - architecture.dropout)
        x = np.concatenate([features, inputs], 1)
        known = []
        if architecture.dense:
            known.append(self._dense(x, mode))
            x = np.concatenate([known[0], inputs], 1)
        if architecture.core:
            output, memory = np.hsplit(self._plugged["core"](x, memory), [architecture.core.features])
            known.append(output)
        elif architecture.memory:
            memory = self._remember(x, memory)
            known.append(memory[:, : architecture.memory])
        values = self._values(np.concatenate(known, 1) if known else x, mode)
        if self._navigator:
            roaming, _ = self._navigator(seen, mode)
            peaceful = np.where(architecture.spec.firing, roaming.min(1, keepdims=True) - 1, roaming)
            values = np.where(fighting, values, peaceful)
        return values, memory

    def _dense(self, x: np.ndarray, mode: StochasticMode) -> np.ndarray:
        x = self._linear("dense", x, mode)
        if self.architecture.layer_norm:
            x -= x.sum(1, keepdims=True) / x.shape[1]
            x /= np.sqrt(np.vecdot(x, x)[:, None] / x.shape[1] + 1e-5)
            x = x * self._weights["norm.weight"] + self._weights["norm.bias"]
        return np.maximum(x, 0 if self.architecture.activation == "relu" else 0.01 * x)

    def _remember(self, x: np.ndarray, memory: np.ndarray) -> np.ndarray:
        weights, width = self._weights, self.architecture.memory
        driven = _apply(weights["memory.input.weight"], x) + _apply(
            weights["memory.recurrent.weight"], memory[:, :width]
        )
        driven += weights["memory.input.bias"]
        gates = 0.5 + 0.5 * np.tanh(0.5 * driven[:, : 3 * width])  # a sigmoid that cannot overflow
        cell = gates[:, width:-width] * memory[:, width:] + gates[:, :width] * np.tanh(driven[:, -width:])
        return np.concatenate([gates[:, -width:] * np.tanh(cell), cell], 1)

    def _values(self, x: np.ndarray, mode: StochasticMode) -> np.ndarray:
        support, head = self._weights["support"], self._plugged.get("head")
        outputs = head(x) if head else self._linear("advantage", x, mode).reshape(len(x), -1, len(support))
        if len(self.architecture.spec.groups) > 1:
            outputs = self.architecture.centring @ outputs
            outputs += self._linear("value", x, mode)[:, None] if self.architecture.dueling else 0
        elif self.architecture.dueling:
            outputs += (self._linear("value", x, mode) - outputs.sum(1) / outputs.shape[1])[:, None]
        if head:
            return head(outputs, method="values")
        if self.architecture.head == "scalar":
            return outputs[..., 0]
        masses = np.exp(outputs - outputs.max(2, keepdims=True))
        return masses @ support / masses.sum(2)

    def _linear(self, name: str, x: np.ndarray, mode: StochasticMode) -> np.ndarray:
        weight = self._weights[f"{name}.weight"]
        y = _apply(weight, x) + self._weights[f"{name}.bias"]
        if self.architecture.noisy and mode.noise:
            noise = np.array([rng.standard_normal(sum(weight.shape), np.float32) for rng in mode.generator])
            out, into = np.hsplit(np.sign(noise) * np.sqrt(np.abs(noise)), [len(weight)])
            y += (_apply(self._weights[f"{name}.weight_noise"], x * into) + self._weights[f"{name}.bias_noise"]) * out
        return y


def _apply(weight: np.ndarray, x: np.ndarray) -> np.ndarray:
    """A row at a time. One product for the whole batch would round each row by how many others there are."""
    return (x[:, None] @ weight.T)[:, 0]
