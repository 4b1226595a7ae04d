"""Fitted Q evaluation: a policy's value from a log. And the log's own action chances.

Both are ordinary fits. Evaluation is Q-iteration with a mask that allows only the policy's
action, and the chances are the values of a one-step task that pays 1 for the logged action.
"""

import numpy as np

from nfq import seeding
from nfq.buffer import Rows, empty_rows
from nfq.config import Config, replace
from nfq.fitter import Fitter
from nfq.guard import Guard
from nfq.network import Layout, Nets, forward
from nfq.policy import Policy
from nfq.scaling import horizon
from nfq.spaces import Spaces

MAX_BEHAVIOUR_ROWS = 1_000_000

# A recipe of their own, so that an estimate does not depend on how the policy was trained.
_RECIPE = {
    "net.hidden": [64, 64],
    "net.shrink": 1,
    "optimizer.lr": 3e-3,
    "optimizer.weight_decay": 0,
    "fit.batch_size": 128,
    "fit.value_range": 1,
    "fit.advantage": 0,
    "fit.average": 0.98,
    "collect.steps": 0,
}


def _fit(
    config: Config, spaces: Spaces, rows: Rows, changes: dict, iterations: int
) -> tuple[Layout, Nets]:
    """One network for each seed of rows."""
    engine = "auto" if config.fit.engine == "reference" else config.fit.engine
    kept = {
        "seed": config.seed,
        "device": config.device,
        "threads": config.threads,
        "fit.engine": engine,
    }
    config = replace(Config(), {**_RECIPE, **kept, "num_seeds": len(rows.obs), **changes})
    layout = Layout.of(config.net, spaces.features, len(spaces.actions))
    fitter = Fitter(config, layout, spaces.is_amount(), *rows.mask.shape[1:])
    seeds = np.arange(config.num_seeds)
    fitter.add(seeds, rows)
    for iteration in range(iterations):
        fitter.fit(seeds, iteration)
    return layout, fitter.averaged


def fit_behaviour(config: Config, spaces: Spaces, logged: Rows, support: float) -> Guard:
    actions, count = len(spaces.actions), logged.action.shape[1]
    rng = seeding.generator(0, seeding.Purpose.LOG, 1)
    pairs = np.arange(count * actions)
    pairs = (
        pairs
        if len(pairs) <= MAX_BEHAVIOUR_ROWS
        else rng.integers(len(pairs), size=MAX_BEHAVIOUR_ROWS)
    )
    row, action = np.divmod(pairs, actions)
    rows = empty_rows((1, len(pairs)), spaces.features, 0)
    rows.obs[0], rows.action[0], rows.reward[0] = (
        logged.obs[0, row],
        action,
        logged.action[0, row] == action,
    )
    changes = {
        "seed": 0,
        "fit.gamma": 0,
        "fit.k": 1,
        "fit.steps_per_target": 500,
        "fit.anneal_steps": 2000,
        "net.activation": "relu",
        "fit.batch_size": 256,
        **G,
    }
    return Guard(*_fit(config, spaces, rows, changes, G_IT[0]), support)


G, G_IT, F, F_IT = {}, [8], {}, [20]


def evaluate(
    config: Config, policy: Policy, rows: Rows, starts: np.ndarray, samples: np.ndarray
) -> np.ndarray:
    """The policy's value in each of starts [S, features], by one critic for each row of samples,
    which are [critics, N] row numbers: [critics, S]."""
    no_mask, actions = np.zeros(0, bool), np.arange(len(policy.spaces.actions))
    follow = (policy.choose(rows.next_obs[0], no_mask)[:, None] == actions)[None]
    rows = rows._replace(mask=np.ones_like(follow), next_mask=follow)
    # Each set of targets looks one step further. Five horizons leave out under 1% of the value.
    sweeps = max(5 * horizon(policy.gamma), 400)
    changes = {
        "fit.gamma": policy.gamma,
        "fit.k": int(np.ceil(sweeps / F_IT[0])),
        "fit.steps_per_target": 8,
        "fit.anneal_steps": 2000,
        **F,
    }
    layout, nets = _fit(
        config, policy.spaces, Rows(*(x[0, samples] for x in rows)), changes, F_IT[0]
    )
    q = forward(layout, nets, starts[None])[
        :, np.arange(len(starts)), policy.choose(starts, no_mask)
    ]
    return nets.value_offset[:, None] + nets.value_scale[:, None] * q
