"""The network for images: convolutions, then dense layers."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from nfq.networks import arrays
from nfq.networks.arrays import Array
from nfq.networks.convolution import Convolution
from nfq.networks.dense import Dense

Layer = tuple[int, int, int]  # filters, the kernel's side, stride

# The longest sides that may go into the 3 x 3 convolution, and that may come out of it.
LONGEST_INPUT, LONGEST_OUTPUT = 24, 12


class Frames(NamedTuple):
    """How a state's flat pixels lie."""

    stack: int
    height: int
    width: int
    channels: int
    channels_first: bool

    @classmethod
    def of(cls, shape: Sequence[int], stack: int) -> "Frames":
        """Two equal sides are the image's. Otherwise the channels are at the shorter end."""
        if len(shape) == 2:
            return cls(stack, shape[0], shape[1], 1, channels_first=True)
        first, middle, last = shape
        if first != middle and (middle == last or first < last):
            return cls(stack, middle, last, first, channels_first=True)
        return cls(stack, first, middle, last, channels_first=False)

    def as_maps(self, obs: Array) -> Array:
        """[N, features] -> [N, height, width, stack * channels]. A view, where it can be."""
        pixels: Array
        if self.channels_first:
            pixels = obs.reshape(len(obs), -1, self.height * self.width)
        else:
            pixels = obs.reshape(len(obs), self.stack, -1, self.channels)
        return pixels.swapaxes(1, 2).reshape(len(obs), self.height, self.width, -1)


def layers_for(frames: Frames) -> tuple[Layer, ...]:
    """Whatever the image's size, the arithmetic after the first layer is about the same."""
    side = max(frames.height, frames.width)
    if side <= LONGEST_OUTPUT:
        return ((16, 3, 1),)
    if side <= LONGEST_INPUT:
        return ((32, 3, 2),)
    patch = math.ceil(side / LONGEST_INPUT)
    return (16, patch, patch), (32, 3, 2)


def plan(frames: Frames, layers: Sequence[Layer]) -> list[Convolution]:
    shape = frames.height, frames.width, frames.stack * frames.channels
    convolutions = []
    for layer in layers:
        convolutions.append(Convolution(shape, *layer))
        shape = convolutions[-1].outputs
    return convolutions


@dataclass(frozen=True)
class Convolutional:
    """The flat weights are each convolution's kernels and biases, then the dense layers'."""

    frames: Frames
    layers: tuple[Layer, ...]
    dense: Dense  # its activation and its normalisation follow each convolution too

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
        return arrays.for_each_seed(self._apply_one, weights, obs)

    def _apply_one(self, weights: Array, obs: Array) -> Array:
        layers, dense_weights = self.parts(weights)
        x = self.frames.as_maps(obs)
        for convolution, (kernels, bias) in zip(self.convolutions, layers, strict=True):
            x = convolution.apply(kernels, bias, x)
            if self.dense.layer_norm:
                x = arrays.layer_norm(x, axes=3)
            x = arrays.activate(self.dense.activation, x)
        return self.dense.apply(dense_weights[None], x.reshape(1, len(x), -1))[0]
