"""The fully connected network."""

import itertools
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from nfq.base.archive import Arrays, Json
from nfq.networks import arrays
from nfq.networks.arrays import Array

# Scaled values start near their baseline, but not on it, where every action would tie.
SMALL_OUTPUT = 0.05
FIXED_BOUND = 0.5  # from Riedmiller (2005)

Initialisation = Literal["fan_in", "small_output", "fixed"]


class DenseLayer(NamedTuple):
    matrix: np.ndarray  # [out, in]
    bias: np.ndarray
    activation: str | None
    norm_groups: int = 0  # equal runs of units, each of which is normalised before the activation


class DensePart(NamedTuple):
    """Dense layers whose first inputs are the state's, and what the others and the outputs are."""

    shape: "Dense"
    takes_actuators: bool = False
    has_output_for_each_action: bool = True
    gives_values: bool = True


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

    constants: ClassVar[Arrays] = {}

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

    def describe(self) -> Json:
        sizes = {"features": self.inputs, "actions": self.outputs, "paper": False}
        return sizes | self.net_keys() | {"shrink": self.shrink}

    @classmethod
    def read_from(cls, saved: Json) -> "Dense":
        sizes = saved["features"], tuple(saved["hidden"]), saved["actions"]
        options = saved["activation"], saved["shrink"]
        return cls(*sizes, *options, sigmoid_output=saved["paper"], layer_norm=saved["layer_norm"])

    def net_keys(self) -> Json:
        """Not `shrink`, since a warm start can restate the weights for another."""
        hidden = list(self.hidden)
        return {"hidden": hidden, "activation": self.activation, "layer_norm": self.layer_norm}

    def plain_layers(self, weights: np.ndarray) -> list[Any]:
        *hidden, last = [(matrix[0], bias[0, 0]) for matrix, bias in self.layers(weights[None])]
        layers = [DenseLayer(*x, self.activation, int(self.layer_norm)) for x in hidden]
        layers.append(DenseLayer(*last, "sigmoid" if self.sigmoid_output else None))
        return with_shrinking(layers, self.shrink)

    def dense_parts(self) -> list[DensePart]:
        return [DensePart(self)]


def shrunk(values: Array, factor: float) -> Array:
    """The actions' values, pulled towards their mean."""
    if factor == 1:
        return values
    mean = arrays.mean(values)
    return mean + factor * (values - mean)


def with_shrinking(layers: list[DenseLayer], factor: float) -> list[DenseLayer]:
    """`shrunk`, folded into a last layer that is linear."""
    if factor == 1:
        return layers
    if layers[-1].activation:
        outputs = len(layers[-1].bias)
        layers = [*layers, DenseLayer(np.eye(outputs), np.zeros(outputs), None)]

    def folded(x: np.ndarray) -> np.ndarray:
        mean = x.mean(0, dtype=float)
        return (mean + factor * (x - mean)).astype(np.float32)

    return [*layers[:-1], DenseLayer(folded(layers[-1].matrix), folded(layers[-1].bias), None)]
