"""What a network is, and the parameters of a stack of them, one for each seed."""

from typing import NamedTuple, Protocol

import numpy as np

from nfq.networks.arrays import Array

ROWS_AT_ONCE = 4096


class Network(Protocol):
    """A shape with no state. Its weights are one flat vector, which the optimizers work on."""

    @property
    def size(self) -> int:
        """The number of weights."""

    @property
    def units(self) -> int:
        """The activations for one row, which decide how many rows fit in memory at once."""

    def initial_weights(self, rng: np.random.Generator) -> np.ndarray:
        """[size] float32."""

    def apply(self, weights: Array, obs: Array) -> Array:
        """[P, size] and scaled [P, N, features] -> [P, N, outputs], in NumPy or in torch."""


class Params(NamedTuple):
    """Weights with the scaling that belongs to them. Q = value_offset + value_scale * output."""

    weights: np.ndarray  # [P, size]
    obs_mean: np.ndarray  # [P, features]
    obs_gain: np.ndarray  # [P, features]
    value_offset: np.ndarray  # [P]
    value_scale: np.ndarray  # [P]
    value_bounds: np.ndarray  # [P, 2], the least and most that the rewards allow; may be infinite

    def take(self, positions: np.ndarray | int) -> "Params":
        """A copy of some seeds; or, for one position, views without the seed axis."""
        return Params(*(array[positions] for array in self))

    def put(self, positions: np.ndarray, source: "Params") -> None:
        """Copy some seeds from a stack of the same size."""
        for mine, theirs in zip(self, source, strict=True):
            mine[positions] = theirs[positions]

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
