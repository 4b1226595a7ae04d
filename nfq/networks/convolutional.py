"""The network for images: convolutions, then dense layers."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, cast

import numpy as np

from nfq.base.archive import Arrays, Json
from nfq.networks import arrays
from nfq.networks.arrays import Array
from nfq.networks.dense import Dense, DensePart
from nfq.spaces.images import Frames

if TYPE_CHECKING:
    from torch import Tensor

LayerShape = tuple[int, int, int]  # filters, the kernel's side, stride

# The longest sides that may go into the 3 x 3 convolution, and that may come out of it.
LONGEST_INPUT, LONGEST_OUTPUT = 24, 12
CELL = 3  # the side of the squares that are pooled beside the strips
_SAVED_FRAMES = "stack", "height", "width", "channels", "channels_first"


class Convolution(NamedTuple):
    """One layer, in NumPy and in torch. Maps are [N, height, width, channels]."""

    inputs: tuple[int, int, int]  # height, width, channels
    filters: int
    kernel: int
    stride: int

    @property
    def kernels(self) -> tuple[int, int, int, int]:
        """The shape of their weights, which is torch's."""
        return self.filters, self.inputs[2], self.kernel, self.kernel

    @property
    def outputs(self) -> tuple[int, int, int]:
        """The windows cover every pixel, so the last ones may hang over the edge."""
        moves = [math.ceil(max(side - self.kernel, 0) / self.stride) for side in self.inputs[:2]]
        return moves[0] + 1, moves[1] + 1, self.filters

    @property
    def padding(self) -> tuple[int, int]:
        """The zeros below the maps, and to their right."""
        covered = [(count - 1) * self.stride + self.kernel for count in self.outputs[:2]]
        return covered[0] - self.inputs[0], covered[1] - self.inputs[1]

    def apply(self, kernels: Array, bias: Array, maps: Array) -> Array:
        if isinstance(maps, np.ndarray):
            return np.tensordot(self.windows(maps), kernels, ((3, 4, 5), (1, 2, 3))) + bias
        return self._in_torch(kernels, bias, maps)

    def windows(self, maps: np.ndarray) -> np.ndarray:
        """[N, rows, columns, channels, kernel, kernel]: what the kernels meet in each place."""
        below, right = self.padding
        padded = np.pad(maps, ((0, 0), (0, below), (0, right), (0, 0)))
        windows = np.lib.stride_tricks.sliding_window_view(padded, self.kernels[2:], (1, 2))
        return windows[:, :: self.stride, :: self.stride]

    def _in_torch(self, kernels: "Tensor", bias: "Tensor", maps: "Tensor") -> "Tensor":
        from torch.nn import functional

        x = maps.permute(0, 3, 1, 2)  # a view: torch finds how the channels lie in memory
        if any(self.padding):
            x = functional.pad(x, (0, self.padding[1], 0, self.padding[0]))
        if not (self.stride == self.kernel > 1 and x.is_contiguous() and x.is_cpu):
            return functional.conv2d(x, kernels, bias, self.stride).permute(0, 2, 3, 1)
        # On the CPU, torch is twice as fast where channels lie last in memory. For patches that
        # takes no copy: the pixels in a patch's row serve as channels, and the channels as depth.
        rows = x.unflatten(3, (-1, self.kernel)).movedim(4, 1)
        sums = functional.conv3d(rows, kernels.movedim(3, 1)[..., None], bias, (1, self.stride, 1))
        return sums.squeeze(2).permute(0, 2, 3, 1)


def layers_for(frames: Frames) -> tuple[LayerShape, ...]:
    """Whatever the image's size, the arithmetic after the first layer is about the same."""
    side = max(frames.height, frames.width)
    if side <= LONGEST_OUTPUT:
        return ((16, 3, 1),)
    if side <= LONGEST_INPUT:
        return ((32, 3, 2),)
    return _on_patches(16, frames), (32, 3, 2)


def layers_for_strips(frames: Frames) -> tuple[LayerShape, ...]:
    """The last has stride 1, so that the strips give positions finely."""
    return _on_patches(8, frames), (16, 3, 1)


def _on_patches(filters: int, frames: Frames) -> LayerShape:
    patch = math.ceil(max(frames.height, frames.width) / LONGEST_INPUT)
    return filters, patch, patch


def plan(frames: Frames, layers: Sequence[LayerShape]) -> list[Convolution]:
    shape = frames.height, frames.width, frames.stack * frames.channels
    convolutions = []
    for layer in layers:
        convolutions.append(Convolution(shape, *layer))
        shape = convolutions[-1].outputs
    return convolutions


def encoded_size(last: Convolution, has_strips: bool) -> int:
    """How many numbers the convolutions hand to the dense layers."""
    rows, columns, filters = last.outputs
    if not has_strips:
        return filters * rows * columns
    return filters * (rows + columns + cells_along(rows) * cells_along(columns))


def cells_along(side: int) -> int:
    """The last may be cut short."""
    return math.ceil(side / CELL)


def strips(maps: Array) -> Array:
    """[N, rows, columns, filters] -> each filter's highest in each row, column and cell."""
    by_row = arrays.highest(maps, axis=2).reshape(len(maps), -1)
    by_column = arrays.highest(maps, axis=1).reshape(len(maps), -1)
    by_cell = _highest_in_cells(maps).reshape(len(maps), -1)
    return arrays.join(arrays.join(by_row, by_column), by_cell)


def _highest_in_cells(maps: Array) -> Array:
    if isinstance(maps, np.ndarray):
        _, rows, columns, _ = maps.shape
        bands = np.maximum.reduceat(maps, np.arange(0, rows, CELL), axis=1)
        return np.maximum.reduceat(bands, np.arange(0, columns, CELL), axis=2)
    from torch.nn import functional

    cells = functional.max_pool2d(maps.permute(0, 3, 1, 2), CELL, ceil_mode=True)
    return cells.permute(0, 2, 3, 1)


@dataclass(frozen=True)
class Convolutional:
    """The flat weights are each convolution's kernels and biases, then the dense layers'."""

    frames: Frames
    layers: tuple[LayerShape, ...]
    dense: Dense  # its activation and its normalisation follow each convolution too
    has_strips: bool = False  # whether the last maps are pooled

    constants: ClassVar[Arrays] = {}

    @property
    def readings(self) -> int:
        """The features after the pixels, which join the convolutions' outputs."""
        return self.dense.inputs - encoded_size(self.convolutions[-1], self.has_strips)

    @functools.cached_property
    def convolutions(self) -> list[Convolution]:
        return plan(self.frames, self.layers)

    @functools.cached_property
    def _sizes(self) -> list[int]:
        sizes = []
        for convolution in self.convolutions:
            sizes += [math.prod(convolution.kernels), convolution.filters]
        return [*sizes, self.dense.size]

    @property
    def size(self) -> int:
        return sum(self._sizes)

    @property
    def outputs(self) -> int:
        return self.dense.outputs

    @property
    def units(self) -> int:
        return sum(math.prod(x.outputs) for x in self.convolutions) + self.dense.units

    def parts(self, weights: Array) -> tuple[list[tuple[Array, Array]], Array]:
        """Views of one network's [size]: each layer's kernels and biases, and the dense part."""
        *parts, dense_weights = arrays.split(weights, self._sizes)
        layers = []
        for at, convolution in enumerate(self.convolutions):
            kernels, bias = parts[2 * at : 2 * at + 2]
            layers.append((kernels.reshape(convolution.kernels), bias))
        return cast(list[tuple[Array, Array]], layers), dense_weights

    def initial_weights(self, rng: np.random.Generator) -> np.ndarray:
        """Uniform in ±1/sqrt(fan-in), like torch's Conv2d."""
        weights = 2 * rng.random(self.size, np.float32) - 1
        layers, dense_weights = self.parts(weights)
        for kernels, bias in layers:
            bound = kernels[0].size ** -0.5
            kernels *= bound
            bias *= bound
        dense_weights[:] = self.dense.initial_weights(rng)
        return weights

    def apply(self, weights: Array, obs: Array) -> Array:
        if isinstance(weights, np.ndarray) or weights.is_cpu or len(weights) == 1:
            return arrays.for_each_seed(self._apply_one, weights, obs)
        import torch

        return torch.vmap(self._apply_one)(weights, obs)  # a GPU takes all seeds in one launch

    def _apply_one(self, weights: Array, obs: Array) -> Array:
        layers, dense_weights = self.parts(weights)
        x = self.frames.as_maps(obs[:, : self.frames.pixels])
        for convolution, (kernels, bias) in zip(self.convolutions, layers, strict=True):
            x = convolution.apply(kernels, bias, x)
            if self.dense.layer_norm:
                x = arrays.layer_norm(x, axes=3)
            x = arrays.activate(self.dense.activation, x)
        x = strips(x) if self.has_strips else x.reshape(len(x), -1)
        if self.readings:
            x = arrays.join(x, obs[:, self.frames.pixels :])
        return self.dense.apply(dense_weights[None], x[None])[0]

    def describe(self) -> Json:
        frames = dict(zip(_SAVED_FRAMES, self.frames, strict=True))
        dense = self.dense.describe()
        return {"frames": frames, "conv": self.layers, "dense": dense, "strips": self.has_strips}

    @classmethod
    def read_from(cls, saved: Json) -> "Convolutional":
        frames = Frames(*(saved["frames"][name] for name in _SAVED_FRAMES))
        layers, dense = tuple(map(tuple, saved["conv"])), Dense.read_from(saved["dense"])
        return cls(frames, layers, dense, saved.get("strips", False))

    def net_keys(self) -> Json:
        ending = ["strips"] if self.has_strips else []
        conv = [*map(list, self.layers), *ending]
        return {"conv": conv, "shrink": self.dense.shrink} | self.dense.net_keys()

    def plain_layers(self, weights: np.ndarray) -> list[Any]:
        layers, dense_weights = self.parts(weights)
        return [ConvLayers(self, layers), *self.dense.plain_layers(dense_weights)]

    def dense_parts(self) -> list[DensePart]:
        return []


class ConvLayers(NamedTuple):
    """From flat frames to the flat inputs of the dense layers."""

    network: Convolutional
    weights: list[tuple[np.ndarray, np.ndarray]]  # each layer's kernels and biases
