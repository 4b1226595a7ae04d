"""Wrappers that keep running statistics.

Each instance would have its own, and none would be saved with the policy. nfq finds its own scales.
"""

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from nfq.base.errors import InputError
from nfq.envs.nesting import wrappers

REASON = "The wrapper's statistics would differ between instances, and would not be saved."


def keep_true_rewards(env: gym.Env) -> None:
    """One that its user has frozen is left as it is."""
    for wrapper in wrappers(env):
        if isinstance(wrapper, NormalizeReward) and wrapper.update_running_mean:
            wrapper.update_running_mean, wrapper.epsilon = False, 0
            wrapper.return_rms.var = np.ones(())


def _divides_by_one(wrapper: gym.Wrapper) -> bool:
    if not isinstance(wrapper, NormalizeReward):
        return False
    return bool(wrapper.return_rms.var + wrapper.epsilon == 1)


def notes(env: gym.Env) -> list[str]:
    if not any(map(_divides_by_one, wrappers(env))):
        return []
    return ["NormalizeReward is switched off, since nfq scales rewards by itself."]


def refuse_running(env: gym.Env) -> None:
    """After `keep_true_rewards`."""
    changes_rewards = None
    for wrapper in wrappers(env):
        if isinstance(wrapper, NormalizeObservation) and wrapper.update_running_mean:
            raise InputError(
                f"Leave out NormalizeObservation: nfq scales observations by itself. {REASON}"
            )
        if changes_rewards and _divides_by_one(wrapper):
            raise InputError(
                f"Leave out NormalizeReward, and the {changes_rewards} that follows it: nfq scales "
                f"rewards by itself. {REASON}"
            )
        if isinstance(wrapper, gym.RewardWrapper):
            changes_rewards = type(wrapper).__name__
