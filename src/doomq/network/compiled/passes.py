"""The network as lists of calls to the kernels, on memory that is laid out once."""

from functools import partial

import numpy as np

from doomq.experience import Weights
from doomq.network.architecture import Architecture
from doomq.network.compiled.library import LANES, Head, Step, bound, library, matrix, packed, zeros

_WINDOWS = 96  # that a convolution takes at once


def can_be_compiled(architecture: Architecture) -> bool:
    """Whether it is the default's kind of network, at any size."""
    a = architecture
    if a.plugged or a.navigator or a.dropout or a.noisy or a.frame_stack > 1 or a.activation != "relu":
        return False
    if not (a.layer_norm and a.memory and a.dueling and a.atoms > 1) or any(layer.pool for layer in a.convolutions):
        return False
    return all(side * shape[2] % LANES == 0 for shape, side, _ in _geometry(a)) and library() is not None


def _geometry(architecture: Architecture) -> list[tuple[tuple[int, int, int], int, int]]:
    """Each convolution's input, kernel and stride. The first one's are in patches."""
    shapes, patches = [architecture.frame_shape, *architecture.feature_maps], [architecture.patch, *[1] * 16]
    layers = zip(shapes, architecture.convolutions, patches, strict=False)
    return [(shape, layer.kernel // patch, layer.stride // patch) for shape, layer, patch in layers]


class Passes:
    """Over `steps` × `count` rows. With `gradients`, all steps but the last are also gone through backwards.

    Call `see`, run `prepare` if the weights have changed, and run `forward`. It leaves the last memory in `state`.
    Then fill `by_outputs`, the loss's gradient by the outputs, and `by_features`, and run `backward`.
    """

    def __init__(
        self, architecture: Architecture, weights: Weights, steps: int, count: int, gradients: Weights | None = None
    ) -> None:
        self._weights, self._gradients = weights, gradients or {}
        self.prepare: list[Step] = []
        self.forward: list[Step] = []
        self.backward: list[Step] = []
        rows, spec = steps * count, architecture.spec
        self._rows, self._trained = rows, (rows - count) * bool(gradients)
        self._frames = np.zeros((rows, *architecture.frame_shape), np.uint8)
        self._inputs, self._first = matrix(rows, len(spec.inputs)), np.zeros(rows, bool)
        self.state = matrix(count, architecture.state_size)
        self.features, self.by_features = self._encoder(architecture)
        dense, by_dense = self._dense(architecture.dense)
        hidden, by_hidden = self._memory(dense, by_dense)
        self._sizes = np.array(spec.sizes, np.int64)
        self.head = Head(len(spec.sizes), self._sizes.ctypes.data, architecture.atoms, weights["support"].ctypes.data)
        self.outputs, self.by_outputs = self._linear("advantage", (dense, by_dense), (hidden, by_hidden))
        value, by_value = self._linear("value", (dense, by_dense), (hidden, by_hidden))
        self.masses, self.values = matrix(*self.outputs.shape), zeros(rows, sum(spec.sizes))
        self.forward += [
            bound("duel", self.head, self.outputs, value, 0),
            bound("action_values", self.head, self.outputs, self.masses, self.values),
        ]
        self._before_that(
            partial(by_dense.fill, 0),
            partial(by_hidden.fill, 0),
            bound("duel", self.head, self.by_outputs, by_value, 1),
        )

    def see(
        self,
        frames: np.ndarray,
        inputs: np.ndarray,
        state: np.ndarray,
        first: np.ndarray | None = None,
        last_state: np.ndarray | None = None,
    ) -> None:
        """`first` and `last_state` are as in a `Batch`."""
        self._last_state = last_state
        self._frames[:] = np.asarray(frames).reshape(self._frames.shape)
        self._inputs[:], self.state[:] = inputs.reshape(self._inputs.shape), state
        self._first[:] = False if first is None else first.ravel()

    def _before_that(self, *steps: Step) -> None:
        """A layer's backward steps come before those of the layers under it."""
        self.backward[:0] = steps

    def _encoder(self, architecture: Architecture) -> tuple[np.ndarray, np.ndarray]:
        weights, (dark, spread), depth = self._weights, architecture.pixel_scale, architecture.frame_shape[2]
        plain: Weights = {
            "pixel_mean": np.full(depth, dark, np.float32),
            "pixel_basis": np.eye(depth, dtype=np.float32) / spread,
            "feature_mean": zeros(1),
            "feature_scale": np.ones(1, np.float32),
        }
        self._whitening = {name: weights.get(f"encoder.whitening.{name}", array) for name, array in plain.items()}
        x, by_x, scale = self._frames, None, zeros(1)
        for layer, (_, side, stride) in enumerate(geometry := _geometry(architecture)):
            x, by_x = self._convolution(layer, x, by_x, side, stride, scale if layer == len(geometry) - 1 else None)
        assert by_x is not None
        mean, features = zeros(*x.shape[1:]), matrix(self._rows, architecture.features)
        self.prepare.append(partial(np.copyto, mean, self._whitening["feature_mean"]))
        self.prepare.append(partial(np.copyto, scale, self._whitening["feature_scale"]))
        self.forward.append(bound("standardise", features, x.reshape(features.shape), mean.ravel(), scale))
        if self._trained and architecture.pixels == "whitened":  # as `Whitening.held_centred` does
            self._before_that(bound("centre", by_x.ravel(), *by_x.shape))
        return features, by_x.reshape(self._trained, architecture.features)

    def _convolution(
        self, layer: int, x: np.ndarray, by_x: np.ndarray | None, side: int, stride: int, scale: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        name, (_, height, width, channels) = f"encoder.convolutions.{layer}", x.shape
        filters, _, taps, _ = self._weights[f"{name}.weight"].shape

        def as_windows_are(arrays: Weights) -> np.ndarray:
            weight = arrays[f"{name}.weight"].reshape(filters, -1, side, taps // side, side, taps // side)
            return weight.transpose(2, 4, 3, 5, 1, 0)

        corners = np.ix_(range(len(x)), range(0, height - side + 1, stride), range(0, width - side + 1, stride))
        starts = np.ravel_multi_index(corners, x.shape[:3]) * channels
        y, by_y = zeros(*starts.shape, filters), zeros(self._trained, *starts.shape[1:], filters)
        weight, size = as_windows_are(self._weights), side * side * channels
        kernel, by_kernel, raw = (zeros(side * side, channels, filters) for _ in range(3))
        mean, basis = zeros(side * side, channels), self._whitening["pixel_basis"]
        self.prepare.append(partial(np.copyto, (kernel if layer else raw).reshape(weight.shape), weight))
        if not layer:  # the kernel takes in the whitening: far fewer numbers than the pixels
            self.prepare.append(partial(np.matmul, basis, raw, kernel))
            self.prepare.append(partial(np.copyto, mean, self._whitening["pixel_mean"]))
        windows = (
            y.reshape(-1, filters), x.ravel(), None if layer else mean.ravel(), starts.ravel(),
            side, width * channels, matrix(_WINDOWS, size),
        )  # fmt: skip
        bias = _repeated(self._weights[f"{name}.bias"])
        self.forward.append(bound("convolve", *windows, self._packed(kernel.reshape(size, filters)), bias))
        if self._trained:
            by_weight = as_windows_are(self._gradients)
            self._before_that(
                *[] if by_x is None else [partial(by_x.fill, 0)],
                bound(
                    "convolve_back", *windows, self._packed(kernel.reshape(size, filters).T), by_y.reshape(-1, filters),
                    np.ones(1, np.float32) if scale is None else scale, packed(zeros(_WINDOWS, filters))[0],
                    by_kernel.reshape(size, filters), self._gradients[f"{name}.bias"],
                    None if by_x is None else by_x.ravel(),
                ),
                *[] if layer else [partial(np.matmul, basis.T, by_kernel, raw)],
                partial(np.copyto, by_weight, (by_kernel if layer else raw).reshape(weight.shape)),
            )  # fmt: skip
        return y, by_y

    def _dense(self, width: int) -> tuple[np.ndarray, np.ndarray]:
        sums, by = self._linear("dense", (self.features, self.by_features), (self._inputs, None))
        y, scales, weight = matrix(self._rows, width), zeros(self._rows), self._weights["norm.weight"]
        self.forward.append(bound("normalise", y, sums, scales, weight, self._weights["norm.bias"]))
        if self._trained:
            by_weights = self._gradients["norm.weight"], self._gradients["norm.bias"]
            self._before_that(bound("normalise_back", y, sums, scales, weight, by, *by_weights))
        return y, by

    def _memory(self, dense: np.ndarray, by_dense: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gates, by_gates = self._linear("memory.input", (dense, by_dense), (self._inputs, None))
        recurrent = self._weights["memory.recurrent.weight"]
        width = recurrent.shape[1]
        hidden, by_hidden, before = (
            matrix(self._rows, width),
            matrix(self._trained, width),
            matrix(self._rows, 2 * width),
        )
        history = gates, before, matrix(self._rows, width), self._first
        factor = self._packed(recurrent.T)

        def remember(rows: slice) -> Step:
            return bound("remember", *(own[rows] for own in (hidden, *history)), self.state, factor)

        self.forward += [remember(slice(self._trained)), self._recall] if self._trained else []
        self.forward.append(remember(slice(self._trained, None)))
        if self._trained:
            self._before_that(
                bound(
                    "remember_back", by_hidden, *history, matrix(*self.state.shape), self._packed(recurrent), by_gates
                ),
                *self._by_weight(self._gradients["memory.recurrent.weight"], before[:, :width], by_gates),
            )
        return hidden, by_hidden

    def _recall(self) -> None:
        if self._last_state is not None and self._last_state.size:
            self.state[:] = self._last_state

    def _linear(self, name: str, *sources: tuple[np.ndarray, np.ndarray | None]) -> tuple[np.ndarray, np.ndarray]:
        """Each source is a stretch of the layer's inputs, with the gradient by it, which is added to."""
        weight, start, at = self._weights[f"{name}.weight"], _repeated(self._weights[f"{name}.bias"]), 0
        y, by_y = matrix(self._rows, len(weight)), matrix(self._trained, len(weight))
        for x, by_x in sources:
            own = slice(at, at := at + x.shape[1])
            self.forward.append(bound("product", y, x, self._packed(weight[:, own].T), start))
            start = y
            if self._trained:
                self._before_that(*self._by_weight(self._gradients[f"{name}.weight"][:, own], x, by_y))
            if self._trained and by_x is not None:
                self._before_that(bound("product", by_x, by_y, self._packed(weight[:, own]), by_x))
        if self._trained:
            self._before_that(bound("sum_rows", self._gradients[f"{name}.bias"], by_y))
        return y, by_y

    def _by_weight(self, gradient: np.ndarray, x: np.ndarray, by_y: np.ndarray) -> list[Step]:
        factor, fill = packed(x[: self._trained])
        return [fill, bound("product", gradient, by_y.T, factor, None)]

    def _packed(self, weight: np.ndarray) -> np.ndarray:
        factor, fill = packed(weight)
        self.prepare.append(fill)
        return factor


def _repeated(bias: np.ndarray) -> np.ndarray:
    """As a matrix all of whose rows it is."""
    return np.broadcast_to(bias, (2, len(bias)))
