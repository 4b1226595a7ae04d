"""When to act at random."""

from typing import NamedTuple

import numpy as np

from nfq.config.settings import CollectSettings
from nfq.model.actions import Head


class Exploration(NamedTuple):
    epsilon: float  # the share of random steps, or the noise as a share of an actuator's range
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

    def plan(self, rng: np.random.Generator, steps: int, head: Head) -> np.ndarray:
        """What `head.explore` needs for each step.

        Time is cut into stretches of 1 to `hold` steps, log-uniform, and each holds one draw:
        Dabney et al.'s temporally extended epsilon-greedy (2021).
        """
        draws = rng.random((3, steps))
        lengths = ((self.hold + 1) ** draws[2]).astype(int)
        stretch = np.repeat(np.arange(steps), lengths)[:steps]
        return head.draw_exploration(rng, self.epsilon, draws[:2])[stretch]
