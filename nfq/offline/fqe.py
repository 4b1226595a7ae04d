"""Fitted Q evaluation: a policy's value from a log. And the log's own action chances.

Both are ordinary fits. Evaluation is Q-iteration with a mask that allows only the policy's
action, and the chances are the values of a one-step task that pays 1 for the logged action.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nfq.base import seeding
from nfq.config import Config, replace
from nfq.config.resolve import Facts, resolve
from nfq.model.enumerated import Enumerated
from nfq.model.flat_policy import FlatPolicy
from nfq.model.guard import Guard
from nfq.model.network import Params, forward, forward_one
from nfq.model.networks import make_network
from nfq.model.rows import Rows, empty_rows, join_steps
from nfq.model.spaces import Spaces
from nfq.offline.logged import Logged
from nfq.update.fitter import Fitter
from nfq.update.scaling import horizon

MAX_BEHAVIOUR_ROWS = 1_000_000
MAX_CHECKED_ROWS = 5000
BEHAVIOUR_CHECKS = 60
LEAST_CHANCE = 0.02  # below this, a fitted chance may be the network's own error
LONGEST_JOIN = 20  # steps in one row, while the log does what the policy would
ITERATIONS = 20

# A recipe of their own, so that an estimate does not depend on how the policy was trained.
_RECIPE = {
    "net.hidden": [32, 32],
    "net.activation": "relu",
    "net.shrink": 1,
    "net.layer_norm": False,
    "fit.target": "current",
    "optimizer.lr": 3e-3,
    "optimizer.weight_decay": 0,
    "fit.batch_size": 128,
    "fit.value_range": 1,
    "fit.slack": 0,  # unbounded, an off-policy evaluation often diverges
    "fit.advantage": 0,
    "fit.average": 0.98,
    "fit.anneal_steps": 2000,
}
_BEHAVIOUR_RECIPE = {
    "seed": 0,
    "fit.gamma": 0,
    "fit.k": 100,
    "fit.steps_per_target": 1,
    "fit.batch_size": 256,
    "optimizer.weight_decay": 0.05,
}


def helper_config(threads: int | str | None, engine: str) -> Config:
    """The recipe for these fits. They are too small to gain from a GPU."""
    place = {
        "threads": None if threads == "auto" else threads,
        "fit.engine": "auto" if engine == "reference" else engine,
    }
    return replace(Config(), _RECIPE | place)


def _fitter(
    config: Config, spaces: Spaces, rows: Rows[np.ndarray], steps: Rows[np.ndarray]
) -> Fitter:
    """A network for each seed of `rows`. The scales come from `steps`, rows of one step each."""
    num_seeds, count, mask_width = rows.mask.shape
    settings = resolve(replace(config, {"num_seeds": num_seeds}), Facts(has_log=True))
    network = make_network(settings.net, spaces)
    fitter = Fitter(settings, network, spaces, count, mask_width)
    fitter.scaler.add(np.arange(num_seeds), steps)
    fitter.buffer.add(np.arange(num_seeds), rows)
    return fitter


def _iterate(fitter: Fitter, iterations: int) -> Iterator[Params]:
    positions = np.arange(fitter.settings.num_seeds)
    for iteration in range(iterations):
        fitter.fit(positions, iteration)
        yield fitter.averaged.take(positions)


def fit_behaviour(helper: Config, data: Logged, support: float, evidence: int) -> Guard:
    """Of the networks on the way, the one that best predicts the actions of rows kept from it.

    One that learned its rows by heart would bar actions at random.
    """
    actions = data.spaces.head.width
    obs, taken = data.rows.obs[0], data.rows.action[0]
    rng = seeding.generator(0, seeding.Purpose.LOG, 1)
    checked, fitted = np.split(rng.permutation(len(obs)), [min(len(obs) // 5, MAX_CHECKED_ROWS)])
    rows = _one_step_task(obs[fitted], taken[fitted], actions, rng)
    fitter = _fitter(replace(helper, _BEHAVIOUR_RECIPE), data.spaces, rows, rows)
    candidates = list(_iterate(fitter, BEHAVIOUR_CHECKS))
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


def start_values(
    helper: Config, seed: int, policy: FlatPolicy, data: Logged, samples: np.ndarray
) -> np.ndarray:
    """[critics, episodes]: the policy's value at each episode's start.

    Each critic is fitted on its own row of samples, which holds [critics, N] row numbers.
    """
    is_listed = isinstance(data.spaces.head, Enumerated)
    task = (_with_one_allowed if is_listed else _with_action_as_input)(policy, data)
    # Each set of targets looks a step further. Five horizons leave out under 1% of the value.
    k = math.ceil(max(5 * horizon(policy.gamma), 600) / ITERATIONS)
    changes = {"seed": seed, "fit.gamma": policy.gamma, "fit.k": k, "fit.steps_per_target": 8}
    fitter = _fitter(replace(helper, changes), task.spaces, task.rows.at(0, samples), task.steps)
    *_, critics = _iterate(fitter, ITERATIONS)
    q = forward(fitter.network, critics, task.starts[None])
    return critics.to_returns(q[:, np.arange(len(task.starts)), task.first_actions])


class _Evaluation(NamedTuple):
    """A task in which the only way to go on is the policy's."""

    spaces: Spaces
    steps: Rows[np.ndarray]
    rows: Rows[np.ndarray]  # those steps, joined where they can be
    starts: np.ndarray  # [episodes, features]
    first_actions: np.ndarray


def _with_one_allowed(policy: FlatPolicy, data: Logged) -> _Evaluation:
    next_choice = data.choices(policy, after=True)
    only_choice = data.spaces.head.as_features(next_choice)[None]
    steps = data.rows._replace(mask=np.ones_like(only_choice), next_mask=only_choice)
    # Real rewards stand in for the critic's guess for as long as the log agrees with the policy.
    agrees = data.follows & (next_choice == np.roll(steps.action[0], -1))
    rows = join_steps(steps, agrees[None], LONGEST_JOIN)
    first_actions = data.choices(policy)[data.starts]
    return _Evaluation(data.spaces, steps, rows, steps.obs[0, data.starts], first_actions)


def _with_action_as_input(policy: FlatPolicy, data: Logged) -> _Evaluation:
    """A state holds its action, and there is nothing left to choose."""
    rows = data.rows
    rows = rows._replace(
        obs=np.concatenate([rows.obs, rows.action], 2),
        action=np.zeros(rows.reward.shape, np.int32),
        next_obs=np.concatenate([rows.next_obs, data.choices(policy, after=True)[None]], 2),
    )
    spaces = Spaces([str(at) for at in range(rows.obs.shape[2])], {}, Enumerated([0]))
    starts = data.rows.obs[0, data.starts]
    starts = np.hstack([starts, policy.choose(starts)])
    return _Evaluation(spaces, rows, rows, starts, rows.action[0, data.starts])
