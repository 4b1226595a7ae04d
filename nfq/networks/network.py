"""What a network is, and the parameters of a stack of them, one for each seed."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from nfq.base.archive import Arrays, Json
from nfq.networks.arrays import Array
from nfq.networks.convolutional import ConvLayers
from nfq.networks.dense import DenseLayer, DensePart
from nfq.networks.module_source import ModuleLayer

ROWS_AT_ONCE = 4096
_SAVED_NAMES = "weights", "obs_mean", "obs_gain", "value_offset", "value_scale", "value_bounds"


Layer = DenseLayer | ConvLayers | ModuleLayer
# (owners [N], obs [N, features], mask) -> the best actions. Owner s acts by network s // width.
Greedy = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class Network(Protocol):
    """A shape with no state. Its weights are one flat vector, which the optimizers work on."""

    @property
    def size(self) -> int:
        """The number of weights."""

    @property
    def units(self) -> int:
        """The activations for one row, which decide how many rows fit in memory at once."""

    @property
    def constants(self) -> Arrays:
        """What it needs beside its weights. All seeds share them, and they are saved."""

    def initial_weights(self, rng: np.random.Generator) -> np.ndarray:
        """[size] float32."""

    def apply(self, weights: Array, obs: Array) -> Array:
        """[P, size] and scaled [P, N, features] -> [P, N, outputs], in NumPy or in torch."""

    def describe(self) -> Json:
        """Its shape, for a policy's file."""

    def net_keys(self) -> Json:
        """The keys under `net` that would build it."""

    def plain_layers(self, weights: np.ndarray) -> list[Layer]:
        """From one network's [size], what an export needs to compute `apply`."""

    def dense_parts(self) -> list[DensePart]:
        """All its weights in order, the part that acts first. Empty unless all are dense."""


class Params(NamedTuple):
    """Weights with the scaling that belongs to them. Q = value_offset + value_scale * output."""

    weights: np.ndarray  # [P, size]
    obs_mean: np.ndarray  # [P, features]
    obs_gain: np.ndarray  # [P, features]
    value_offset: np.ndarray  # [P]
    value_scale: np.ndarray  # [P]
    value_bounds: np.ndarray  # [P, 2], the least and most that the rewards allow; may be infinite

    def named(self, prefix: str = "") -> Arrays:
        """By their names in files."""
        return {prefix + name: array for name, array in zip(_SAVED_NAMES, self, strict=True)}

    @classmethod
    def read_from(cls, arrays: Mapping[str, np.ndarray], prefix: str, size: int) -> "Params":
        params = cls(*(arrays[prefix + name] for name in _SAVED_NAMES))
        if params.weights.shape != (1, size):
            raise ValueError("its weights do not fit its network")
        return params

    def take(self, positions: np.ndarray | int) -> "Params":
        """A copy of some seeds; or, for one position, views without the seed axis."""
        return Params(*(array[positions] for array in self))

    def put(self, positions: np.ndarray, source: "Params") -> None:
        """Copy some seeds from a stack of the same size."""
        for mine, theirs in zip(self, source, strict=True):
            mine[positions] = theirs[positions]

    def unbounded(self) -> "Params":
        """Where actions can be barred, a barred one's value may be the highest, and anything."""
        return self._replace(value_bounds=unbounded(len(self.weights)))

    def scale(self, obs: np.ndarray) -> np.ndarray:
        """[P, N, features]."""
        return (obs - self.obs_mean[:, None]) * self.obs_gain[:, None]

    def to_returns(self, outputs: np.ndarray) -> np.ndarray:
        """[P, N] in the network's units -> in the rewards' units."""
        return self.value_offset[:, None] + self.value_scale[:, None] * outputs

    def to_outputs(self, returns: np.ndarray) -> np.ndarray:
        return (returns - self.value_offset[:, None]) / self.value_scale[:, None]


def unbounded(count: int) -> np.ndarray:
    return np.tile(np.array([-np.inf, np.inf], np.float32), (count, 1))


def forward(network: Network, params: Params, obs: np.ndarray) -> np.ndarray:
    """Unscaled [P, N, features] -> [P, N, outputs], in the network's units."""
    return network.apply(params.weights, params.scale(obs))


def forward_one(network: Network, params: Params, obs: np.ndarray) -> np.ndarray:
    """`forward` for a stack of one network, on [N, features] of any length."""
    starts = range(0, max(len(obs), 1), ROWS_AT_ONCE)
    parts = [forward(network, params, obs[None, at : at + ROWS_AT_ONCE])[0] for at in starts]
    return np.concatenate(parts)
