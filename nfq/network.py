"""A stack of Q-networks, one for each seed: their flat weights, and the forward pass for acting."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nfq.config import NetConfig

ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "relu": lambda x: np.maximum(x, 0, out=x),
    "tanh": lambda x: np.tanh(x, out=x),
    "sigmoid": lambda x: 0.5 + 0.5 * np.tanh(0.5 * x),  # this form cannot overflow
}

# tanh(x) = x * P(x^2) / Q(x^2) within the limit: a minimax fit, as close as float32's rounding.
# Highest power first. For the compiled engine and the C export, which have no library to call.
TANH_LIMIT = 7.9
TANH_FIT = (
    (1.54896355e-08, 2.20669428e-05, 0.00358164327, 0.134528587, 1.0),
    (8.62371929e-07, 0.000342798425, 0.0262023386, 0.467861884, 1.0),
)


@dataclass(frozen=True)
class Layout:
    """The shape of one network. Each layer lies in the flat weights as [out, in], then [out]."""

    features: int
    hidden: tuple[int, ...]
    actions: int
    activation: str = "tanh"
    shrink: float = 1.0
    paper: bool = False

    @classmethod
    def of(cls, net: NetConfig, features: int, actions: int) -> "Layout":
        assert net.shrink is not None
        return cls(features, tuple(net.hidden), actions, net.activation, net.shrink, net.paper)

    @property
    def widths(self) -> tuple[int, ...]:
        if self.paper:
            return (self.features + 1, *self.hidden, 1)
        return (self.features, *self.hidden, self.actions)

    @property
    def size(self) -> int:
        return sum((fan_in + 1) * fan_out for fan_in, fan_out in itertools.pairwise(self.widths))

    def layers(self, weights: Any) -> list[tuple[Any, Any]]:
        """Views of an array or tensor [P, size]: a matrix [P, out, in] and a bias [P, 1, out]."""
        views, at = [], 0
        for fan_in, fan_out in itertools.pairwise(self.widths):
            end = at + fan_in * fan_out
            matrix = weights[:, at:end].reshape(-1, fan_out, fan_in)
            views.append((matrix, weights[:, None, end : end + fan_out]))
            at = end + fan_out
        return views

    def initial_weights(self, rng: np.random.Generator) -> np.ndarray:
        """Uniform in +-1/sqrt(fan-in), like torch's Linear, or in +-0.5, like the paper."""
        weights = 2 * rng.random((1, self.size), np.float32) - 1
        for matrix, bias in self.layers(weights):
            bound = 0.5 if self.paper else matrix.shape[2] ** -0.5
            matrix *= bound
            bias *= bound
        return weights[0]


class Nets(NamedTuple):
    """Weights with the scaling that belongs to them. Q = value_offset + value_scale * output."""

    weights: np.ndarray  # [P, size]
    obs_mean: np.ndarray  # [P, features]
    obs_gain: np.ndarray  # [P, features]
    value_offset: np.ndarray  # [P]
    value_scale: np.ndarray  # [P]
    value_bounds: np.ndarray  # [P, 2], the least and most that the rewards allow; may be infinite

    def take(self, seeds: np.ndarray) -> "Nets":
        return Nets(*(array[seeds] for array in self))

    def put(self, seeds: np.ndarray, source: "Nets") -> None:
        """Copy the given seeds from a stack of the same size."""
        for mine, theirs in zip(self, source, strict=True):
            mine[seeds] = theirs[seeds]


def unbounded(count: int) -> np.ndarray:
    return np.tile(np.array([-np.inf, np.inf], np.float32), (count, 1))


def forward(layout: Layout, nets: Nets, obs: np.ndarray) -> np.ndarray:
    """[P, N, features] -> [P, N, actions], in the network's own units."""
    x = (obs - nets.obs_mean[:, None]) * nets.obs_gain[:, None]
    if layout.paper:
        levels = np.tile(np.linspace(-1, 1, layout.actions, dtype=np.float32), obs.shape[:2])
        x = np.concatenate([x.repeat(layout.actions, 1), levels[..., None]], 2)
    for depth, (matrix, bias) in enumerate(layout.layers(nets.weights)):
        x = (ACTIVATIONS[layout.activation](x) if depth else x) @ matrix.mT
        x += bias
    if layout.paper:
        x = ACTIVATIONS["sigmoid"](x).reshape(*obs.shape[:2], layout.actions)
    if layout.shrink == 1:
        return x
    mean = x.mean(2, keepdims=True)
    return mean + layout.shrink * (x - mean)


def forward_one(layout: Layout, net: Nets, obs: np.ndarray) -> np.ndarray:
    """`forward` for a stack of one network, on [N, features] of any length."""
    parts = range(0, max(len(obs), 1), 4096)
    return np.concatenate([forward(layout, net, obs[None, at : at + 4096])[0] for at in parts])


# (rows [N], obs [N, features], mask) -> the best actions [N]. Row r belongs to network r // width.
Actor = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
MakeActor = Callable[[Layout, Nets, int], Actor]


def make_actor(layout: Layout, nets: Nets, width: int) -> Actor:
    padded = np.zeros((len(nets.weights) * width, layout.features), np.float32)

    def actor(rows: np.ndarray, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        padded[rows] = obs
        values = forward(layout, nets, padded.reshape(-1, width, layout.features))
        return greedy(values.reshape(-1, layout.actions)[rows], mask)

    return actor


def greedy(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The best allowed action. An empty mask allows all."""
    return (np.where(mask, values, -np.inf) if mask.size else values).argmax(-1)
