"""Wrappers that keep running statistics.

Each instance would have its own, and none would be saved with the policy. nfq finds its own scales.
"""

from collections.abc import Iterator

import gymnasium as gym
from gymnasium.wrappers import NormalizeObservation, NormalizeReward


def _wrappers(env: gym.Env) -> Iterator[gym.Wrapper]:
    """From the outermost in."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def keep_true_rewards(env: gym.Env) -> None:
    """NormalizeReward then divides by 1. One that its user has frozen is left as it is."""
    for wrapper in _wrappers(env):
        if isinstance(wrapper, NormalizeReward) and wrapper.update_running_mean:
            wrapper.update_running_mean = False
            wrapper.return_rms.var, wrapper.epsilon = wrapper.return_rms.var * 0 + 1, 0


def _is_switched_off(wrapper: gym.Wrapper) -> bool:
    return isinstance(wrapper, NormalizeReward) and not wrapper.epsilon


def notes(env: gym.Env) -> list[str]:
    if not any(map(_is_switched_off, _wrappers(env))):
        return []
    return ["NormalizeReward is switched off, since nfq scales rewards by itself."]


def objection(env: gym.Env) -> str | None:
    """Why no new run should begin with these wrappers."""
    changes_rewards = None
    for wrapper in _wrappers(env):
        if isinstance(wrapper, NormalizeObservation) and wrapper.update_running_mean:
            return (
                "Leave out NormalizeObservation: nfq scales observations by itself, and saves the "
                "scales with the policy. The wrapper's statistics would differ between instances."
            )
        if changes_rewards and _is_switched_off(wrapper):
            return (
                f"Leave out NormalizeReward, and the {changes_rewards} that follows it: nfq scales "
                "rewards by itself. The wrapper's statistics would differ between instances."
            )
        if isinstance(wrapper, gym.RewardWrapper):
            changes_rewards = type(wrapper).__name__
    return None
