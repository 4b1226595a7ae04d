"""The fully connected networks."""

import itertools
from dataclasses import dataclass, field

import numpy as np

from nfq.config.settings import Initialisation
from nfq.networks import arrays
from nfq.networks.arrays import Array

# Scaled values start near their baseline, but not on it, where every action would tie.
SMALL_OUTPUT = 0.05
FIXED_BOUND = 0.5  # from Riedmiller (2005)


@dataclass(frozen=True)
class Dense:
    """Each layer lies in the flat weights as a matrix [out, in], then a bias [out]."""

    inputs: int
    hidden: tuple[int, ...]
    outputs: int
    activation: str = "tanh"
    shrink: float = 1.0
    sigmoid_output: bool = False
    layer_norm: bool = False  # before each hidden layer's activation
    initialisation: Initialisation = field(default="fan_in", compare=False, repr=False)

    @property
    def widths(self) -> tuple[int, ...]:
        return (self.inputs, *self.hidden, self.outputs)

    @property
    def size(self) -> int:
        return sum((fan_in + 1) * fan_out for fan_in, fan_out in itertools.pairwise(self.widths))

    @property
    def units(self) -> int:
        return sum(self.hidden)

    def layers(self, weights: Array) -> list[tuple[Array, Array]]:
        """Views of [P, size]: for each layer a matrix [P, out, in] and a bias [P, 1, out]."""
        shapes = []
        for fan_in, fan_out in itertools.pairwise(self.widths):
            shapes += [(fan_out, fan_in), (1, fan_out)]
        parts = arrays.split(weights, [rows * columns for rows, columns in shapes])
        views = [part.reshape(-1, *shape) for part, shape in zip(parts, shapes, strict=True)]
        return list(zip(views[::2], views[1::2], strict=True))

    def initial_weights(self, rng: np.random.Generator) -> np.ndarray:
        """Uniform in ±1/sqrt(fan-in), like torch's Linear, unless the bound is fixed."""
        weights = 2 * rng.random((1, self.size), np.float32) - 1
        layers = self.layers(weights)
        for matrix, bias in layers:
            bound = FIXED_BOUND if self.initialisation == "fixed" else matrix.shape[2] ** -0.5
            matrix *= bound
            bias *= bound
        if self.initialisation == "small_output":
            for view in layers[-1]:
                view *= SMALL_OUTPUT
        return weights[0]

    def apply(self, weights: Array, obs: Array) -> Array:
        layers: list[tuple[Array, Array]] = self.layers(weights)
        x = obs
        for layer in layers[:-1]:
            x = arrays.linear(x, *layer)
            if self.layer_norm:
                x = arrays.layer_norm(x)
            x = arrays.activate(self.activation, x)
        x = arrays.linear(x, *layers[-1])
        if self.sigmoid_output:
            x = arrays.activate("sigmoid", x)
        return shrunk(x, self.shrink)


@dataclass(frozen=True)
class ActionAsInput:
    """The network of Riedmiller (2005): one output, and a pass for each action."""

    body: Dense  # its last input is the action, as a number from -1 to 1
    outputs: int
    shrink: float = 1.0

    @property
    def size(self) -> int:
        return self.body.size

    @property
    def units(self) -> int:
        return self.body.units

    def initial_weights(self, rng: np.random.Generator) -> np.ndarray:
        return self.body.initial_weights(rng)

    def apply(self, weights: Array, obs: Array) -> Array:
        values = self.body.apply(weights, arrays.with_each_level(obs, self.outputs))
        return shrunk(values.reshape(len(values), obs.shape[1], self.outputs), self.shrink)


def shrunk(values: Array, factor: float) -> Array:
    """The actions' values, pulled towards their mean."""
    if factor == 1:
        return values
    mean = arrays.mean(values)
    return mean + factor * (values - mean)
