"""Keeps a policy learned from a log to the actions that the log supports in similar states.

The rule is that of discrete batch-constrained Q-learning (Fujimoto et al., 2019). It reaches the
engines as an ordinary action mask, and leaves the values of the allowed actions unbiased.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nfq.base.archive import Json
from nfq.networks.dense import Dense
from nfq.networks.network import Greedy, Network, Params, forward_one
from nfq.replay.rows import NO_MASK


@dataclass
class Guard:
    network: Network
    params: Params  # one network, which gives each action's chance in the log, or 1 for the best
    support: float  # the least allowed chance, as a share of the likeliest action's
    enough: float  # a chance that passes in any case, since it makes for many examples; 1 is none

    def describe(self) -> Json:
        return {"layout": self.network.describe(), "support": self.support, "enough": self.enough}

    @classmethod
    def read_from(cls, saved: Json, arrays: Mapping[str, np.ndarray]) -> "Guard":
        network = Dense.read_from(saved["layout"])
        params = Params.read_from(arrays, "guard/", network.size)
        return cls(network, params, saved["support"], saved.get("enough", 1.0))

    def allowed(self, states: np.ndarray, mask: np.ndarray = NO_MASK) -> np.ndarray:
        """[N, actions]. The likeliest action that the mask allows always passes."""
        chances = forward_one(self.network, self.params, states)
        if mask.size:
            chances = np.where(mask, chances, -np.inf)
        most = chances.max(1, keepdims=True)
        return chances >= np.minimum(np.minimum(most, self.support * most), self.enough)

    def restrict(self, greedy: Greedy) -> Greedy:
        def guarded(slots: np.ndarray, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
            return greedy(slots, obs, self.allowed(obs, mask))

        return guarded
