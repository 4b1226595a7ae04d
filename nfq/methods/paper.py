"""NFQ as Riedmiller (2005) has it: Q-learning, with another network that is trained anew."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from nfq.base.archive import Arrays, Json
from nfq.config import Config
from nfq.methods.q_learning import QLearning
from nfq.networks.arrays import Array
from nfq.networks.build import build_dense
from nfq.networks.dense import Dense, DenseLayer, DensePart, shrunk, with_shrinking
from nfq.networks.module_source import Trust
from nfq.spaces.observations import Spaces


@dataclass(frozen=True)
class ActionAsInput:
    """One sigmoid output, and a pass for each action."""

    body: Dense  # its last input is the action, as a number from -1 to 1
    outputs: int
    shrink: float = 1.0

    constants: ClassVar[Arrays] = {}

    @property
    def size(self) -> int:
        return self.body.size

    @property
    def units(self) -> int:
        return self.body.units

    def initial_weights(self, rng: np.random.Generator) -> np.ndarray:
        return self.body.initial_weights(rng)

    def apply(self, weights: Array, obs: Array) -> Array:
        values = self.body.apply(weights, _with_each_level(obs, self.outputs))
        return shrunk(values.reshape(len(values), obs.shape[1], self.outputs), self.shrink)

    def describe(self) -> Json:
        own = {"features": self.body.inputs - 1, "actions": self.outputs, "shrink": self.shrink}
        return self.body.describe() | own | {"paper": True}

    def net_keys(self) -> Json:
        return self.body.net_keys()

    def plain_layers(self, weights: np.ndarray) -> list[Any]:
        """A copy of the network for each action, whose input becomes part of the first bias."""
        copies: list[DenseLayer] = []
        count = self.outputs
        for matrix, bias, activation, groups in self.body.plain_layers(weights):
            if copies:
                matrix, bias = np.kron(np.eye(count), matrix), np.tile(bias, count)
            else:
                biases = bias + np.linspace(-1, 1, count)[:, None] * matrix[:, -1]
                matrix, bias = np.tile(matrix[:, :-1], (count, 1)), biases.ravel()
            copies.append(DenseLayer(matrix, bias, activation, groups * count))
        return with_shrinking(copies, self.shrink)

    def dense_parts(self) -> list[DensePart]:
        return [DensePart(self.body, has_output_for_each_action=False)]


class PaperNfq(QLearning):
    # One that trains on under Rprop reaches weights of 100,000, and its sigmoids stick.
    restarts = True
    fixed_value_offset = -1.0  # a sigmoid stands for minus a cost between 0 and 1

    @classmethod
    def build(cls, config: Config, spaces: Spaces) -> Self:
        body = build_dense(replace(config.net, shrink=1), spaces.features + 1, 1, "fixed")
        return cls(ActionAsInput(body, spaces.head.width, config.net.shrink), config.fit.advantage)

    @classmethod
    def read_from(cls, layout: Json, advantage: float, trust: Trust) -> Self:
        body = layout | {"features": layout["features"] + 1, "actions": 1, "shrink": 1}
        network = ActionAsInput(Dense.read_from(body), layout["actions"], layout["shrink"])
        return cls(network, advantage)


def _with_each_level(x: Array, count: int) -> Array:
    """[P, N, in] -> [P, N * count, in + 1]: each row followed by each of `count` levels in ±1."""
    if isinstance(x, np.ndarray):
        levels = np.tile(np.linspace(-1, 1, count, dtype=np.float32), x.shape[:2])
        return np.concatenate([x.repeat(count, 1), levels[..., None]], 2)
    import torch

    steps = torch.linspace(-1, 1, count, dtype=x.dtype, device=x.device).repeat(x.shape[:2])
    return torch.cat([x.repeat_interleave(count, 1), steps[..., None]], 2)
