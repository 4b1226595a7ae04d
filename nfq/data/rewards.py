"""Rewards recomputed by the user's function."""

import functools
import inspect
import os
import traceback
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nfq.base.errors import InputError
from nfq.base.imports import import_from_user
from nfq.data.log import Log

Named = dict[str, np.ndarray]


class Observations(Named):
    """A dict of the observation columns, which gives any other column of the log when asked."""

    def __init__(self, columns: Named, other: Callable[[str], np.ndarray]) -> None:
        # Copies, so that a function that works in place cannot change the log.
        super().__init__({name: column.copy() for name, column in columns.items()})
        self.other = other

    def __missing__(self, name: str) -> np.ndarray:
        return self.other(name).copy()


class RewardFunction:
    def __init__(self, spec: object) -> None:
        self.function = _load(spec)
        self.takes_previous = "previous_action" in inspect.signature(self.function).parameters
        self.others: dict[str, tuple[np.ndarray, np.ndarray]] = {}  # the columns that it asked for

    def __call__(
        self,
        obs: Observations,
        action: np.ndarray,
        next_obs: Observations,
        terminated: np.ndarray,
        previous_action: np.ndarray,
    ) -> np.ndarray:
        extra = {"previous_action": previous_action.copy()} if self.takes_previous else {}
        try:
            result = self.function(obs, action.copy(), next_obs, terminated.copy(), **extra)
            return _checked(np.asarray(result), len(action))
        except InputError:
            raise
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            where = f" in {frames[1].filename}, line {frames[1].lineno}" if frames[1:] else ""
            raise InputError(
                f"data.reward_fn raised {error!r}{where}.\nIt is called with arrays, as "
                f"fn(obs, action, next_obs, terminated); the keys of obs are {list(obs)}."
            ) from error

    def rewarded(self, log: Log) -> Log:
        def other(side: int, name: str) -> np.ndarray:
            if name not in self.others and log.other_column:
                self.others[name] = log.other_column(name)
            return self.others[name][side]

        def named(side: int, states: np.ndarray) -> Observations:
            columns = {
                name: np.array(log.categories[name])[column.astype(int)]
                if name in log.categories
                else column
                for name, column in zip(log.obs_columns, states.T, strict=True)
            }
            return Observations(columns, functools.partial(other, side))

        if not log.actuators:
            action = np.array(log.actions)[log.action]
        else:
            action = log.action[:, 0] if log.is_one_number else log.action
        obs, next_obs = named(0, log.obs), named(1, log.next_obs)
        reward = self(obs, action, next_obs, log.terminated, action[log.previous])
        log.report.notes.append("The rewards come from data.reward_fn.")
        return replace(log, reward=reward, other_column=None)


def _load(spec: object) -> Callable:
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


def _checked(result: np.ndarray, count: int) -> np.ndarray:
    if result.shape != (count,) or result.dtype.kind not in "biuf":
        raise InputError(
            f"data.reward_fn returned {result.dtype} of shape {result.shape}. "
            f"It must return one number per transition, of shape {(count,)}."
        )
    with np.errstate(over="ignore"):
        reward = result.astype(np.float32)
    if not np.isfinite(reward).all():
        row = np.isfinite(reward).argmin()
        raise InputError(
            f"data.reward_fn returned {result[row]} at index {row}. "
            "Rewards must be finite numbers that fit float32 (3.4e38)."
        )
    return reward
