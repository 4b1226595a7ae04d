"""Fitted Q evaluation: a policy's value from a log. And the log's own action chances.

Both are ordinary fits. Evaluation is Q-iteration with a mask that allows only the policy's
action, and the chances are the values of a one-step task that pays 1 for the logged action.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from nfq import seeding
from nfq.buffer import Rows, empty_rows, join_steps
from nfq.config import Config, replace
from nfq.fitter import Fitter
from nfq.guard import Guard
from nfq.logged import Logged
from nfq.network import Layout, Nets, forward, forward_one
from nfq.policy import Policy
from nfq.scaling import horizon
from nfq.spaces import Spaces

MAX_BEHAVIOUR_ROWS = 1_000_000
MAX_CHECKED_ROWS = 5000
BEHAVIOUR_CHECKS = 60
LONGEST_JOIN = 20  # steps in one row, while the log does what the policy would
ITERATIONS = 20

# A recipe of their own, so that an estimate does not depend on how the policy was trained.
_RECIPE = {
    "net.hidden": [32, 32],
    "net.activation": "relu",
    "net.shrink": 1,
    "optimizer.lr": 3e-3,
    "optimizer.weight_decay": 0,
    "fit.batch_size": 128,
    "fit.value_range": 1,
    "fit.slack": 0,  # unbounded, an off-policy evaluation often diverges
    "fit.advantage": 0,
    "fit.average": 0.98,
    "fit.anneal_steps": 2000,
}


def _fits(
    config: Config, spaces: Spaces, rows: Rows, changes: dict[str, Any], steps: Rows
) -> Iterator[tuple[Layout, Nets]]:
    """After each iteration, a network for each seed of rows. `config` says where to compute.

    The scales and bounds come from `steps`, which are rows of one step each.
    """
    engine = "auto" if config.fit.engine == "reference" else config.fit.engine
    place = {"device": config.device, "threads": config.threads, "fit.engine": engine}
    config = replace(Config(seed=config.seed, num_seeds=len(rows.obs)), _RECIPE | place | changes)
    layout = Layout.of(config.net, spaces.features, len(spaces.actions))
    fitter = Fitter(config, layout, spaces.is_amount(), *rows.mask.shape[1:])
    seeds = np.arange(config.num_seeds)
    fitter.scaler.add(seeds, steps)
    fitter.buffer.add(seeds, rows)
    for iteration in itertools.count():
        fitter.fit(seeds, iteration)
        yield layout, fitter.averaged.take(seeds)


def fit_behaviour(config: Config, spaces: Spaces, logged: Rows, support: float) -> Guard:
    """Of the networks on the way, the one that best predicts the actions of rows kept from it.

    One that learned its rows by heart would bar actions at random.
    """
    actions, obs, taken = len(spaces.actions), logged.obs[0], logged.action[0]
    rng = seeding.generator(0, seeding.Purpose.LOG, 1)
    checked, fitted = np.split(rng.permutation(len(obs)), [min(len(obs) // 5, MAX_CHECKED_ROWS)])
    total = len(fitted) * actions
    few = total <= MAX_BEHAVIOUR_ROWS
    pairs = np.arange(total) if few else rng.integers(total, size=MAX_BEHAVIOUR_ROWS)
    row, action = fitted[pairs // actions], pairs % actions
    rows = empty_rows((1, len(pairs)), spaces.features, 0)
    rows.obs[0], rows.action[0], rows.reward[0] = obs[row], action, taken[row] == action
    changes: dict[str, Any] = {"seed": 0, "fit.gamma": 0, "fit.k": 100, "fit.steps_per_target": 1}
    changes |= {"fit.batch_size": 256, "optimizer.weight_decay": 0.05}
    fits = list(itertools.islice(_fits(config, spaces, rows, changes, rows), BEHAVIOUR_CHECKS))
    layout, first = fits[0]
    blind = first._replace(weights=0 * first.weights)  # it gives each action's overall share
    blind.weights[0, -actions:] = np.bincount(taken, minlength=actions) / len(taken)
    truth = taken[checked, None] == np.arange(actions)

    def errors(nets: Nets) -> np.ndarray:
        return np.square(forward_one(layout, nets, obs[checked]) - truth).sum(1)

    best = min((nets for _, nets in fits), key=lambda nets: errors(nets).sum())
    gain = errors(blind) - errors(best)
    is_real = gain.sum() > 2 * np.sqrt(np.square(gain).sum())  # by two standard errors
    return Guard(layout, best if is_real else blind, support)


def start_values(config: Config, policy: Policy, data: Logged, samples: np.ndarray) -> np.ndarray:
    """[critics, episodes]: the policy's value at each episode's start.

    Each critic is fitted on its own row of samples, which holds [critics, N] row numbers.
    """
    rows, no_mask = data.rows, np.zeros(0, bool)
    choice = policy.choose(rows.next_obs[0], no_mask)
    only = choice[None, :, None] == np.arange(len(data.spaces.actions))
    # Real rewards stand in for the critic's guess for as long as the log agrees with the policy.
    agrees = data.follows & (choice == np.roll(rows.action[0], -1))
    rows = join_steps(rows._replace(mask=only | True, next_mask=only), agrees[None], LONGEST_JOIN)
    # Each set of targets looks a step further. Five horizons leave out under 1% of the value.
    k = math.ceil(max(5 * horizon(policy.gamma), 600) / ITERATIONS)
    changes = {"fit.gamma": policy.gamma, "fit.k": k, "fit.steps_per_target": 8}
    fits = _fits(config, data.spaces, Rows(*(x[0, samples] for x in rows)), changes, data.rows)
    layout, nets = next(itertools.islice(fits, ITERATIONS - 1, None))
    starts = rows.obs[0, data.starts]
    q = forward(layout, nets, starts[None])[
        :, np.arange(len(starts)), policy.choose(starts, no_mask)
    ]
    return nets.value_offset[:, None] + nets.value_scale[:, None] * q
