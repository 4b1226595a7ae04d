"""The logged controller's chance of taking each action.

The chances are the values of a one-step task that pays 1 for the logged action.
"""

import numpy as np

from nfq.base import seeding
from nfq.config import Config, replace
from nfq.networks.network import Params, forward_one
from nfq.policy.guard import Guard
from nfq.replay.rows import Rows, empty_rows
from nfq.sources.log.helper_fits import iterate, make_fitter
from nfq.sources.log.logged import Logged

MAX_BEHAVIOUR_ROWS = 1_000_000
MAX_CHECKED_ROWS = 5000
BEHAVIOUR_CHECKS = 60
LEAST_CHANCE = 0.02  # below this, a fitted chance may be the network's own error

_BEHAVIOUR_RECIPE = {
    "seed": 0,
    "fit.gamma": 0,
    "fit.k": 100,
    "fit.steps_per_target": 1,
    "fit.batch_size": 256,
    "optimizer.weight_decay": 0.05,
}


def fit_behaviour(helper: Config, data: Logged, support: float, evidence: int) -> Guard:
    """Of the networks on the way, the one that best predicts the actions of rows kept from it.

    One that learned its rows by heart would bar actions at random.
    """
    actions = data.spaces.head.width
    obs, taken = data.rows.obs[0], data.rows.action[0]
    rng = seeding.generator(0, seeding.Purpose.LOG, 1)
    checked, fitted = np.split(rng.permutation(len(obs)), [min(len(obs) // 5, MAX_CHECKED_ROWS)])
    rows = _one_step_task(obs[fitted], taken[fitted], actions, rng)
    fitter = make_fitter(replace(helper, _BEHAVIOUR_RECIPE), data.spaces, rows, rows)
    candidates = list(iterate(fitter, BEHAVIOUR_CHECKS))
    truth = taken[checked, None] == np.arange(actions)

    def errors(params: Params) -> np.ndarray:
        return np.square(forward_one(fitter.network, params, obs[checked]) - truth).sum(1)

    # With only its last biases, a network gives each action's overall share.
    shares = candidates[0]._replace(weights=np.zeros_like(candidates[0].weights))
    shares.weights[0, -actions:] = np.bincount(taken, minlength=actions) / len(taken)
    best = min(candidates, key=lambda params: errors(params).sum())
    gain = errors(shares) - errors(best)
    standard_error = np.sqrt(np.square(gain).sum())
    enough = max(evidence / len(obs), LEAST_CHANCE) if evidence else 1.0
    return Guard(
        fitter.network, best if gain.sum() > 2 * standard_error else shares, support, enough
    )


def _one_step_task(
    obs: np.ndarray, taken: np.ndarray, actions: int, rng: np.random.Generator
) -> Rows[np.ndarray]:
    """A row for each state and action, or for a sample of those pairs."""
    pairs = np.arange(min(len(obs) * actions, MAX_BEHAVIOUR_ROWS))
    if len(pairs) < len(obs) * actions:
        pairs = rng.integers(len(obs) * actions, size=len(pairs))
    row, action = np.divmod(pairs, actions)
    rows = empty_rows((1, len(pairs)), obs.shape[1], 0)
    rows.obs[0] = obs[row]
    rows.action[0] = action
    rows.reward[0] = taken[row] == action
    return rows
