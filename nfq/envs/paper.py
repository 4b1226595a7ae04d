"""The three tasks of Riedmiller (2005). Rewards are minus the paper's costs; see docs/paper.md."""

from math import cos, pi, sin, sqrt
from typing import Any

import numpy as np

from nfq.base.jit import helper
from nfq.envs.classic import Motion, push_cart, runge_kutta
from nfq.envs.dynamics import GoalDynamics, PaperDynamics

STEP_COST, FAILURE_COST = 0.01, 1.0


@helper
def _reward(in_goal: bool, failed: bool) -> float:
    if failed:
        return -FAILURE_COST
    return 0.0 if in_goal else -STEP_COST


class PoleBalancing(PaperDynamics):
    """State: angle, angular speed."""

    actions, size, chances = 3, 2, 1

    def start(self, chance: np.ndarray) -> np.ndarray:
        return np.zeros_like(chance)

    @staticmethod
    def advance(
        state: np.ndarray, action: np.ndarray, _: Any, chance: np.ndarray
    ) -> tuple[float, bool]:
        angle, spin = state[0], state[1]
        force = 50.0 * (action[0] - 1) + 20 * chance[0] - 10
        pole, half_length, share = 2.0, 0.5, 1 / (2.0 + 8.0)
        swing = share * pole * half_length
        turn = 9.8 * sin(angle) - swing * spin**2 * sin(2 * angle) / 2 - share * force * cos(angle)
        state[0] += 0.1 * spin
        state[1] += 0.1 * (turn / (4 * half_length / 3 - swing * cos(angle) ** 2))
        failed = abs(state[0]) > pi / 2
        return _reward(not failed, failed), failed


@helper
def _hill_slope(y: Motion, force: float) -> Motion:
    x, _, speed, _ = y
    if x < 0:
        steepness, bend = 2 * x + 1, 2.0
    else:
        steepness, bend = (1 + 5 * x**2) ** -1.5, -15 * x * (1 + 5 * x**2) ** -2.5
    stretch = 1 + steepness**2
    pull = force * sqrt(stretch) - steepness * (9.81 + speed**2 * bend)
    return speed, 0.0, pull / stretch, 0.0


class HillCar(GoalDynamics):
    """The paper's mountain car. State: position, speed."""

    actions, size = 2, 2

    def start(self, chance: np.ndarray) -> np.ndarray:
        return np.array([1.7 * chance[0] - 1, np.zeros_like(chance[1])])

    def goal_states(self, chance: np.ndarray) -> np.ndarray:
        return np.array([0.7 + 0.3 * chance[0], 8 * chance[1] - 4])

    @staticmethod
    def advance(state: np.ndarray, action: np.ndarray, _: Any, __: Any) -> tuple[float, bool]:
        y = runge_kutta(_hill_slope, (state[0], 0.0, state[1], 0.0), 8 * action[0] - 4, 0.05)
        state[0], state[1] = y[0], y[2]
        arrived, failed = state[0] >= 0.7, state[0] <= -1
        return _reward(arrived, failed), arrived or failed


class CartPoleRegulator(GoalDynamics):
    """State: position, speed, angle, angular speed. The paper tests with start_range=1."""

    actions, size = 2, 4

    def __init__(self, start_range: float = 2.3) -> None:
        self.start_range = start_range

    def start(self, chance: np.ndarray) -> np.ndarray:
        return (2 * chance - 1) * np.array([[self.start_range], [0], [0.3], [0]])

    def goal_states(self, chance: np.ndarray) -> np.ndarray:
        return (2 * chance - 1) * 0.05

    @staticmethod
    def advance(state: np.ndarray, action: np.ndarray, _: Any, __: Any) -> tuple[float, bool]:
        push_cart(state, action[0])
        failed = abs(state[0]) > 2.4 or abs(state[2]) > 0.7
        return _reward(abs(state[0]) < 0.05, failed), failed
