"""When to act at random."""

from typing import NamedTuple

import numpy as np

from nfq.config.settings import CollectSettings


class Exploration(NamedTuple):
    epsilon: float  # the share of random steps
    hold: int  # the longest run of one random action

    @classmethod
    def after(cls, steps: int, collect: CollectSettings, is_blind: bool) -> "Exploration":
        """`is_blind`: no state has yet been better than another."""
        if is_blind and collect.search and collect.epsilon:
            return cls(1.0, collect.search)
        if steps >= collect.epsilon_steps:
            return cls(collect.epsilon, collect.hold)
        left = 1 - steps / collect.epsilon_steps
        return cls(collect.epsilon + (1 - collect.epsilon) * left, collect.hold)

    def plan(self, rng: np.random.Generator, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """For each step, whether it explores, and a uniform number that picks its random action.

        Time is cut into stretches of 1 to `hold` steps, log-uniform, and a share epsilon of them
        hold one random action: Dabney et al.'s temporally extended epsilon-greedy (2021).
        """
        explore, choice, length = rng.random((3, steps))
        lengths = ((self.hold + 1) ** length).astype(int)
        stretch = np.repeat(np.arange(steps), lengths)[:steps]
        return explore[stretch] < self.epsilon, choice[stretch]
