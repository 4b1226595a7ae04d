"""Rewards recomputed by the user's function."""

import os
import traceback
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nfq.base.errors import InputError
from nfq.base.imports import import_from_user
from nfq.data.log import Log


def load_reward_fn(spec: object) -> Callable:
    if callable(spec):
        return spec
    module, _, name = str(spec).partition(":")
    if not module or not name:
        raise InputError(f"data.reward_fn is {spec!r}. Write it as module:function.")
    try:
        function = getattr(import_from_user(module.removesuffix(".py") + ":"), name)
    except Exception as error:
        raise InputError(
            f"data.reward_fn={spec} cannot be imported from {os.getcwd()}: {error!r}"
        ) from error
    if not callable(function):
        raise InputError(f"data.reward_fn={spec} is not a function.")
    return function


def with_rewards(log: Log, function: Callable) -> Log:
    def named(states: np.ndarray) -> dict[str, np.ndarray]:
        # Copies, so that a function that works in place cannot change the log.
        return {
            name: np.array(log.categories[name])[column.astype(int)]
            if name in log.categories
            else column.copy()
            for name, column in zip(log.obs_columns, states.T, strict=True)
        }

    if not log.actuators:
        action = np.array(log.actions)[log.action]
    else:
        action = (log.action[:, 0] if log.is_one_number else log.action).copy()
    try:
        result = np.asarray(
            function(named(log.obs), action, named(log.next_obs), log.terminated.copy())
        )
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        where = f" in {frames[1].filename}, line {frames[1].lineno}" if frames[1:] else ""
        raise InputError(
            f"data.reward_fn raised {error!r}{where}.\nIt is called once, with arrays, as "
            f"fn(obs, action, next_obs, terminated); the keys of obs are {log.obs_columns}."
        ) from error
    if result.shape != log.reward.shape or result.dtype.kind not in "biuf":
        raise InputError(
            f"data.reward_fn returned {result.dtype} of shape {result.shape}. "
            f"It must return one number per transition, of shape {log.reward.shape}."
        )
    with np.errstate(over="ignore"):
        reward = result.astype(np.float32)
    if not np.isfinite(reward).all():
        row = np.isfinite(reward).argmin()
        raise InputError(
            f"data.reward_fn returned {result[row]} at index {row}. "
            "Rewards must be finite numbers that fit float32 (3.4e38)."
        )
    log.report.notes.append("The rewards come from data.reward_fn.")
    return replace(log, reward=reward)
