"""The logged controller's chance of taking each action."""

import numpy as np

from nfq.base import seeding
from nfq.config import Config
from nfq.networks.network import Params, forward_one
from nfq.policy.guard import Guard
from nfq.sources.log import regression
from nfq.sources.log.logged import Logged

BEHAVIOUR_CHECKS = 60
LEAST_CHANCE = 0.02  # below this, a fitted chance may be the network's own error


def fit_behaviour(helper: Config, data: Logged, support: float, evidence: int) -> Guard:
    """Of the networks on the way, the one that best predicts the actions of rows kept from it.

    One that learned its rows by heart would bar actions at random.
    """
    actions = data.spaces.head.width
    obs, taken = data.rows.obs[0], data.rows.action[0]
    rng = seeding.generator(0, seeding.Purpose.LOG, seeding.LogStream.BEHAVIOUR)
    checked, fitted = regression.split(rng, len(obs))
    row, action = regression.pairs(len(fitted), actions, rng)
    parts = obs[fitted[row]], action, taken[fitted[row]] == action
    network, fits = regression.regress(helper, data.spaces, *parts, BEHAVIOUR_CHECKS)
    candidates = list(fits)
    truth = taken[checked, None] == np.arange(actions)

    def errors(params: Params) -> np.ndarray:
        return np.square(forward_one(network, params, obs[checked]) - truth).sum(1)

    # With only its last biases, a network gives each action's overall share.
    shares = candidates[0]._replace(weights=np.zeros_like(candidates[0].weights))
    shares.weights[0, -actions:] = np.bincount(taken, minlength=actions) / len(taken)
    best = min(candidates, key=lambda params: errors(params).sum())
    beats_shares = regression.is_gain(errors(shares) - errors(best), 2)
    enough = max(evidence / len(obs), LEAST_CHANCE) if evidence else 1.0
    return Guard(network, best if beats_shares else shares, support, enough)
