"""A goal environment's rules, which say what a step would have paid for another goal."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces as gs

from nfq.base.errors import EnvError, explain
from nfq.envs.nesting import leaves
from nfq.spaces.cameras import CameraSpaces
from nfq.spaces.observations import Spaces

Rule = Callable[[Any, Any, dict], Any]  # of the achieved goal, the desired one, and info


class GoalsError(Exception):
    """Why a goal environment's goals cannot be replaced."""


class Goals(NamedTuple):
    """Its rules belong to an instance that is closed, and are given an empty info."""

    space: gym.Space
    achieved: np.ndarray  # [copies, size], as from `Spaces.places_in_state`
    desired: np.ndarray
    compute_reward: Rule
    compute_terminated: Rule | None
    reward_at_goal: float

    def apply(self, rule: Rule, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        """[N], from features [N, size]. One at a time, since a rule need not take a batch."""
        pairs = zip(self._values(achieved), self._values(desired), strict=True)
        try:
            return np.array([rule(*pair, {}) for pair in pairs], np.float32).reshape(len(desired))
        except Exception as error:
            raise EnvError(
                f"The environment failed on a replaced goal: {explain(error)}\n"
                "To train without hindsight, start a new run with fit.hindsight=0."
            ) from error

    def _values(self, features: np.ndarray) -> Any:
        if isinstance(self.space, gs.Box | gs.MultiBinary):
            return features.astype(self.space.dtype).reshape(-1, *self.space.shape)
        return [gs.unflatten(self.space, row) for row in features]


def find_goals(env: gym.Env, spaces: Spaces, first_obs: Any) -> Goals | None:
    """None for another kind of environment."""
    whole, names = env.observation_space, ("achieved_goal", "desired_goal")
    if not (isinstance(whole, gs.Dict) and whole.keys() >= set(names)):
        return None
    if not env.has_wrapper_attr("compute_reward"):
        return None
    achieved, desired = (_features(whole, spaces, name) for name in names)
    if not len(achieved) == len(desired) == gs.flatdim(whole["desired_goal"]):
        raise GoalsError("achieved_goal and desired_goal must have one size, and be no images")
    goal, compute_reward = first_obs["desired_goal"], env.get_wrapper_attr("compute_reward")
    try:
        reward_at_goal = np.float32(compute_reward(goal, goal, {})).item()
    except Exception as error:
        cause = f"{explain(error):.300}"
        raise GoalsError(f"compute_reward failed with an empty info: {cause}") from None
    places = spaces.places_in_state(achieved), spaces.places_in_state(desired)
    return Goals(whole["desired_goal"], *places, compute_reward, _ending(env, goal), reward_at_goal)


def _features(whole: gs.Dict, spaces: Spaces, name: str) -> np.ndarray:
    """Those of one entry, among one step's readings."""
    readings = spaces.readings if isinstance(spaces, CameraSpaces) else spaces
    is_read = [leaf.keys for leaf in readings.leaves or ()]
    found = [(keys, leaf) for keys, leaf in leaves(whole, "observation") if keys in is_read]
    sizes = np.array([gs.flatdim(leaf) for _, leaf in found], int)
    return np.flatnonzero(np.repeat([keys[0] == name for keys, _ in found], sizes))


def _ending(env: gym.Env, goal: Any) -> Rule | None:
    """Many an environment inherits a compute_terminated that only raises."""
    try:
        rule = env.get_wrapper_attr("compute_terminated")
        return rule if rule(goal, goal, {}) is not None else None
    except Exception:
        return None
