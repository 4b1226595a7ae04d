"""When to act at random."""

from typing import NamedTuple

import numpy as np

from nfq.config.schema import CollectConfig
from nfq.spaces.actions import Head
from nfq.spaces.continuous import MOST_NOISE


def greedy_tolerance(collect: CollectConfig) -> float:
    """A noisy continuous action counts as greedy within the mean of the first and last noise."""
    return (collect.epsilon + min(collect.max_epsilon, MOST_NOISE)) / 2


class Exploration(NamedTuple):
    epsilon: float  # the share of random steps, or the noise as a share of an actuator's range
    hold: int  # the longest run of one random action
    is_uniform: bool = False  # the policy has no part in the actions

    @classmethod
    def after(cls, steps: int, collect: CollectConfig, is_blind: bool) -> "Exploration":
        """`is_blind`: no state has yet been better than another."""
        if steps < collect.random_steps:
            return cls(1.0, 1, is_uniform=True)
        if is_blind and collect.search and collect.epsilon:
            return cls(1.0, collect.search)
        if steps >= collect.epsilon_steps:
            return cls(collect.epsilon, collect.hold)
        left = 1 - steps / collect.epsilon_steps
        falling = collect.epsilon + (1 - collect.epsilon) * left
        epsilon = max(min(falling, collect.max_epsilon), collect.epsilon)
        return cls(epsilon, max(collect.hold, collect.early_hold))

    def plan(self, rng: np.random.Generator, steps: int, head: Head) -> np.ndarray:
        """What `head.explore` needs for each step, or `head.random` if `is_uniform`.

        Time is cut into stretches of 1 to `hold` steps, log-uniform, and each holds one draw:
        Dabney et al.'s temporally extended epsilon-greedy (2021).
        """
        if self.is_uniform:
            return rng.random((steps, head.chances))
        draws = rng.random((3, steps))
        lengths = ((self.hold + 1) ** draws[2]).astype(int)
        stretch = np.searchsorted(lengths.cumsum(), np.arange(steps), side="right")
        return head.draw_exploration(rng, self.epsilon, draws[:2])[stretch]
