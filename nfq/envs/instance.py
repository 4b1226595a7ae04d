"""One Gymnasium environment, whose steps become the rows of an `Outcome`."""

import contextlib
import math
import sys
from typing import Any

import gymnasium as gym
import numpy as np

from nfq.base.errors import EnvError, explain
from nfq.envs.base import Task
from nfq.envs.global_random import GlobalRandom
from nfq.envs.returned import Returned, read_reset, read_step, split_step

Row = tuple[np.ndarray, float, bool, bool, np.ndarray | tuple[()], float, bool, float]


def close_env(env: gym.Env) -> None:
    """The work is done by now, so a failure is only reported."""
    try:
        env.close()
    except Exception as error:
        print(f"The environment failed in close: {explain(error)}", file=sys.stderr)


class Tap(gym.Wrapper):
    """Goes beneath all other wrappers, and keeps what the environment itself has returned."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.results: list[Any] = []

    @classmethod
    def beneath(cls, wrapper: gym.Wrapper) -> "Tap":
        while isinstance(wrapper.env, gym.Wrapper):
            wrapper = wrapper.env
        wrapper.env = tap = cls(wrapper.env)
        return tap

    def step(self, action: object) -> Any:
        self.results.append(self.env.step(action))
        return self.results[-1]

    def total_reward(self) -> float:
        try:
            return sum(float(result[1]) for result in self.results)
        except (TypeError, ValueError):  # such as a vector, which no threshold applies to
            return math.nan


class Instance:
    def __init__(self, task: Task) -> None:
        self.task = task
        # One seed for all, so that what an environment draws as it is made survives a resume.
        self.globals = contextlib.nullcontext() if task.is_builtin else GlobalRandom(0)
        try:
            with self.globals:
                self.env = task.make()
        except Exception as error:
            raise EnvError(
                f"Another instance cannot be made: {explain(error)}\n"
                "If only one may be open at a time, start a new run with env.single=true."
            ) from error
        self.lives = -math.inf
        self.tap = None
        if isinstance(self.env, gym.Wrapper) and not task.is_builtin:
            self.tap = Tap.beneath(self.env)

    def reset(self, seed: int) -> Row:
        self.lives = -math.inf
        if isinstance(self.globals, GlobalRandom):
            self.globals.seed(seed)
        with self.globals:
            return self._row(read_reset(self.env.reset(seed=seed)))

    def step(self, action: Any) -> Row:
        if self.tap:
            self.tap.results.clear()
        with self.globals:
            try:
                result = self.env.step(self.task.spaces.head.decode(action))
            except (TypeError, ValueError):
                if self.tap and self.tap.results:  # a wrapper may have stumbled over a slip
                    split_step(self.tap.results[-1])
                raise
            return self._row(read_step(result))

    def _row(self, returned: Returned) -> Row:
        obs, reward, terminated, truncated, _ = returned
        unwrapped_reward = (
            self.tap.total_reward() if self.tap and self.task.may_reshape_reward else reward
        )
        mask = self._mask(returned)
        raw, lost_life = self.task.spaces.raw(obs), self._has_lost_life(returned)
        return (
            raw,
            reward,
            terminated,
            truncated,
            mask,
            unwrapped_reward,
            lost_life,
            returned.success,
        )

    def _has_lost_life(self, returned: Returned) -> bool:
        if not self.task.lives or self.task.lives not in returned.info:
            return False
        before, self.lives = self.lives, returned.info[self.task.lives]
        return bool(self.lives < before)

    def _mask(self, returned: Returned) -> np.ndarray | tuple[()]:
        task = self.task
        if not task.mask_width:
            if "action_mask" in returned.info:
                raise EnvError("info has an action_mask now, so it needs one at reset too.")
            return ()
        if not task.mask_method:
            given = returned.info.get("action_mask")
        elif returned.terminated:  # the method may fail on a finished game, and no action follows
            given = None
        else:
            given = self.env.get_wrapper_attr(task.mask_method)()
        mask = task.spaces.head.read_mask(given)
        if mask.any():
            return mask
        if not (returned.terminated or returned.truncated):
            raise EnvError("Its action_mask allows no action, but the episode goes on.")
        return ~mask
