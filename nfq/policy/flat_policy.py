"""All that a policy has learned. It works on flat rows of features, and has no state."""

from dataclasses import dataclass

import numpy as np

from nfq.methods.actor_critic import ActorCritic
from nfq.networks.network import Network, Params, forward_one
from nfq.policy.guard import Guard
from nfq.policy.plant.controller import Controller
from nfq.replay.rows import NO_MASK
from nfq.spaces.observations import Spaces


@dataclass(eq=False, repr=False)
class FlatPolicy:
    spaces: Spaces
    network: Network
    params: Params  # a stack of one
    gamma: float
    advantage: float = 0.0
    guard: Guard | None = None
    controller: Controller | None = None  # a plant's
    verdict: str | None = None  # on a plant's policy, where its run has judged it

    def choose(self, states: np.ndarray, mask: np.ndarray = NO_MASK) -> np.ndarray:
        """[N, features] -> the best actions, in the form that rows hold them."""
        if self.guard:
            mask = self.guard.allowed(states, mask)
        return self.spaces.head.best(forward_one(self.network, self.params, states), mask)

    def values(self, states: np.ndarray) -> np.ndarray:
        """[N, features] -> [N, actions] discounted returns."""
        q = forward_one(self.network, self.params, states)
        allowed = self.guard.allowed(states) if self.guard else True
        best = q.max(1, keepdims=True, where=allowed, initial=-np.inf)
        # A value that has drifted past what the rewards allow is brought back, gaps intact.
        value = self.params.to_returns(best).clip(*self.params.value_bounds[0])
        return value + self.gap_scale * (q - best)

    def value_of(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """[N]: the discounted return of one action in each state, as rows hold it."""
        if not isinstance(self.network, ActorCritic):
            return self.values(states)[np.arange(len(states)), actions]
        _, *critics = self.network.parts(self.params.weights)
        scaled = self.params.scale(states[None])
        values = [self.network.value(weights, scaled, actions[None]) for weights in critics]
        return self.params.to_returns(np.mean(values, 0))[0].clip(*self.params.value_bounds[0])

    @property
    def gap_scale(self) -> np.float32:
        """Advantage learning widened each gap below the best action by 1 / (1 - advantage)."""
        return np.float32(self.params.value_scale[0] * (1 - self.advantage))
