"""A task as one step function, which is plain Python that Numba can compile."""

from typing import Any, ClassVar

import numpy as np

from nfq.base import seeding


class Dynamics:
    """A state is float64, like any simulator's. It begins with the observation."""

    size: int  # of a state
    parameters: Any = np.zeros(0)
    chances: int = 0  # uniform numbers in [0, 1) that a step needs

    @staticmethod
    def advance(
        state: np.ndarray, action: np.ndarray, parameters: Any, chance: np.ndarray
    ) -> tuple[float, bool]:
        """Changes one state in place. Returns the reward, and whether the episode terminated."""
        raise NotImplementedError

    def first_states(self, seeds: np.ndarray) -> np.ndarray:
        """[N, size], for the episodes of these seeds."""
        return self.start(seeding.uniform(seeds, np.arange(self.size)[:, None])).T

    def start(self, chance: np.ndarray) -> np.ndarray:
        """First states [size, N], from uniform numbers of that shape."""
        raise NotImplementedError


class PaperDynamics(Dynamics):
    """One of the paper's tasks, whose whole state is observed."""

    actions: ClassVar[int]


class GoalDynamics(PaperDynamics):
    """A task with a goal region, for the paper's hint-to-goal."""

    def goal_states(self, chance: np.ndarray) -> np.ndarray:
        """States in the goal, from uniform numbers [size, N] in [0, 1)."""
        raise NotImplementedError
