"""A factored policy as one that chooses from a list: for a log, or a task with other actions."""

import dataclasses
from dataclasses import dataclass
from typing import cast

import numpy as np

from nfq.base.errors import InputError
from nfq.methods.q_learning import QLearning
from nfq.networks.autoregressive import Autoregressive
from nfq.networks.dense import Dense
from nfq.policy.policy import Policy
from nfq.replay.rows import NO_MASK
from nfq.spaces.actions import Head
from nfq.spaces.factored import Factored

ROWS_AT_ONCE = 32  # under a mask, each of them values every combination


@dataclass(eq=False, repr=False, kw_only=True)
class _Listed(Policy):
    factored: Policy

    def choose(self, states: np.ndarray, mask: np.ndarray = NO_MASK) -> np.ndarray:
        if not mask.all():
            spans = (slice(at, at + ROWS_AT_ONCE) for at in range(0, len(states), ROWS_AT_ONCE))
            parts = np.vstack([self.factored.best_combination(states[x], mask[x]) for x in spans])
        else:
            parts = self.factored.choose(states)
        return cast(Factored, self.factored.spaces.head).listed_places(parts)


def needs_listing(policy: Policy, head: Head) -> bool:
    """Whether it could serve a task with that head only as a list."""
    is_factored = isinstance(policy.spaces.head, Factored)
    return is_factored and head != policy.spaces.head and bool(policy.spaces.listing)


def as_listed(policy: Policy) -> Policy:
    """It only chooses."""
    if not policy.spaces.listing:
        raise InputError("This policy's actions cannot be listed, as a log's are. Use nfq eval.")
    spaces = dataclasses.replace(policy.spaces, head=policy.spaces.listing)
    return _Listed(spaces, policy.method, policy.params, policy.gamma, factored=policy)


def as_dense(policy: Policy) -> Policy:
    """A start for a list's network. It keeps the hidden layers, and how each part scores alone."""
    network, head = cast(Autoregressive, policy.network), cast(Factored, policy.spaces.head)
    if not isinstance(network.trunk, Dense):
        raise InputError("With factored actions and images or a module, the actions must stay.")
    weights, every_action = policy.params.weights[0], head.every_action().astype(int)
    value, scorers, _ = network.later_layers(weights)
    last = np.c_[value.matrix, value.bias]
    for scorer, taken in zip(scorers, every_action.T, strict=True):
        scores = network.shrink * np.c_[scorer.matrix, scorer.bias]
        last = last + (scores - scores.mean(0))[taken]
    hidden = *network.trunk.hidden, network.trunk.outputs
    dense = dataclasses.replace(network.trunk, hidden=hidden, outputs=len(every_action))
    weights = np.concatenate([weights[: network.trunk.size], last[:, :-1].ravel(), last[:, -1]])
    method = QLearning(dense, policy.method.advantage)
    params = policy.params._replace(weights=weights[None])
    return Policy(as_listed(policy).spaces, method, params, policy.gamma)
