"""Keeps a policy learned from a log to the actions that the log tried in similar states.

This is the rule of discrete batch-constrained Q-learning (Fujimoto et al., 2019). It reaches the
engines as an ordinary action mask, and leaves the values of the allowed actions unbiased.
"""

from dataclasses import dataclass

import numpy as np

from nfq.network import Actor, Layout, Nets, forward_one


@dataclass
class Guard:
    layout: Layout
    nets: Nets  # one network, whose outputs are the chance of each action in the log
    support: float  # the least allowed chance, as a share of the likeliest action's

    def chances(self, states: np.ndarray) -> np.ndarray:
        return forward_one(self.layout, self.nets, states)

    def allowed(self, states: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """[N, actions]. The likeliest action that the mask allows always passes."""
        chances = self.chances(states)
        if mask.size:
            chances = np.where(mask, chances, -np.inf)
        most = chances.max(1, keepdims=True)
        return chances >= np.minimum(most, self.support * most)

    def restrict(self, actor: Actor) -> Actor:
        def guarded(rows: np.ndarray, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
            return actor(rows, obs, self.allowed(obs, mask))

        return guarded
