"""A task as pure functions on a batch of states, and the batch of environments that runs one."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from nfq.base import seeding
from nfq.envs.base import Outcome

# Next states, rewards and terminated flags.
Advanced = tuple[np.ndarray, np.ndarray | float, np.ndarray]


class Dynamics:
    """States are [size, N]. Like any simulator's, they are float64; observations are float32."""

    actions: ClassVar[int]
    size: ClassVar[int]
    noisy: ClassVar[bool] = False

    def start(self, chance: np.ndarray) -> np.ndarray:
        """First states, from uniform numbers [size, N] in [0, 1)."""
        raise NotImplementedError

    def advance(
        self, state: np.ndarray, action: np.ndarray, chance: np.ndarray | float
    ) -> Advanced:
        """One step. `chance` [N] is drawn if `noisy`."""
        raise NotImplementedError

    def observe(self, state: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(state.T, np.float32)


class GoalDynamics(Dynamics):
    """A task with a goal region, for the paper's hint-to-goal."""

    def goal_states(self, chance: np.ndarray) -> np.ndarray:
        """States in the goal, from uniform numbers [size, N] in [0, 1)."""
        raise NotImplementedError


def runge_kutta(slope: Callable[[np.ndarray], np.ndarray], y: np.ndarray, dt: float) -> np.ndarray:
    k1 = slope(y)
    k2 = slope(y + dt / 2 * k1)
    k3 = slope(y + dt / 2 * k2)
    return y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + slope(y + dt * k3))


class NativeEnvs:
    """`Envs` for a Dynamics. An episode's randomness comes from its own seed alone."""

    def __init__(self, dynamics: Dynamics, slots: int, time_limit: int | None) -> None:
        self.dynamics, self.time_limit = dynamics, time_limit or np.inf
        self.state = np.zeros((dynamics.size, slots))
        self.seeds = np.zeros(slots, np.uint64)
        self.age = np.zeros(slots, np.int64)

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> Outcome:
        state = self.dynamics.start(seeding.uniform(seeds, np.arange(self.dynamics.size)[:, None]))
        self.state[:, slots] = state
        self.seeds[slots] = seeds
        self.age[slots] = 0
        return self._outcome(state, 0.0, np.zeros(len(slots), bool), np.zeros(len(slots), bool))

    def step(self, slots: np.ndarray, actions: np.ndarray) -> Outcome:
        age = self.age[slots] + 1
        chance = seeding.uniform(self.seeds[slots], 0, age) if self.dynamics.noisy else 0.0
        state, reward, terminated = self.dynamics.advance(
            self.state.take(slots, 1), actions, chance
        )
        self.age[slots] = age
        for column, values in zip(self.state, state, strict=True):  # faster than one 2-D write
            column[slots] = values
        return self._outcome(state, reward, terminated, age >= self.time_limit)

    def _outcome(
        self,
        state: np.ndarray,
        reward: np.ndarray | float,
        terminated: np.ndarray,
        truncated: np.ndarray,
    ) -> Outcome:
        rewards = np.full(len(terminated), reward, np.float32)
        no_mask = np.empty((len(terminated), 0), bool)
        raw = self.dynamics.observe(state)
        return Outcome(
            raw, rewards, terminated, truncated, no_mask, rewards, np.zeros_like(truncated)
        )

    def close(self) -> None:
        pass
