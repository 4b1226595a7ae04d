"""Fitted Q evaluation: a policy's value from a log.

It is Q-iteration with a mask that allows only the policy's action.
"""

import math
from typing import NamedTuple

import numpy as np

from nfq.config import Config, replace
from nfq.networks.network import forward
from nfq.policy.policy import Policy
from nfq.replay.rows import Rows, join_steps
from nfq.replay.scaling import HORIZONS, horizon
from nfq.sources.log.helper_fits import iterate, make_fitter
from nfq.sources.log.logged import Logged
from nfq.spaces.enumerated import Enumerated
from nfq.spaces.observations import Spaces

LONGEST_JOIN = 20  # steps in one row, while the log does what the policy would
ITERATIONS = 20


def start_values(
    helper: Config, seed: int, policy: Policy, data: Logged, samples: np.ndarray
) -> np.ndarray:
    """[critics, episodes]: the policy's value at each episode's start.

    Each critic is fitted on its own row of samples, which holds [critics, N] row numbers.
    """
    is_listed = isinstance(data.spaces.head, Enumerated)
    task = (_with_one_allowed if is_listed else _with_action_as_input)(policy, data)
    # Each set of targets looks a step further.
    k = math.ceil(max(HORIZONS * horizon(policy.gamma), 600) / ITERATIONS)
    changes = {"seed": seed, "fit.gamma": policy.gamma, "fit.k": k, "fit.steps_per_target": 8}
    fitter = make_fitter(
        replace(helper, changes), task.spaces, task.rows.at(0, samples), task.steps
    )
    *_, critics = iterate(fitter, ITERATIONS)
    q = forward(fitter.network, critics, task.starts[None])
    return critics.to_returns(q[:, np.arange(len(task.starts)), task.first_actions])


class _Evaluation(NamedTuple):
    """A task in which the only way to go on is the policy's."""

    spaces: Spaces
    steps: Rows[np.ndarray]
    rows: Rows[np.ndarray]  # those steps, joined where they can be
    starts: np.ndarray  # [episodes, features]
    first_actions: np.ndarray


def _with_one_allowed(policy: Policy, data: Logged) -> _Evaluation:
    next_choice = data.choices(policy, after=True)
    only_choice = data.spaces.head.as_features(next_choice)[None]
    steps = data.rows._replace(mask=np.ones_like(only_choice), next_mask=only_choice)
    # Real rewards stand in for the critic's guess for as long as the log agrees with the policy.
    agrees = data.follows & (next_choice == np.roll(steps.action[0], -1))
    rows = join_steps(steps, agrees[None], LONGEST_JOIN)
    first_actions = data.choices(policy)[data.starts]
    return _Evaluation(data.spaces, steps, rows, steps.obs[0, data.starts], first_actions)


def _with_action_as_input(policy: Policy, data: Logged) -> _Evaluation:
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
