"""The three tasks of Riedmiller (2005). Rewards are minus the paper's costs; see docs/paper.md."""

import numpy as np

from nfq.envs.classic import push_cart
from nfq.envs.dynamics import Advanced, Dynamics, GoalDynamics, runge_kutta

STEP_COST, FAILURE_COST = 0.01, 1.0


def _reward(in_goal: np.ndarray, failed: np.ndarray) -> np.ndarray:
    return np.where(failed, -FAILURE_COST, np.where(in_goal, 0.0, -STEP_COST))


class PoleBalancing(Dynamics):
    """State: angle, angular speed."""

    actions, size, noisy = 3, 2, True

    def start(self, chance: np.ndarray) -> np.ndarray:
        return np.zeros_like(chance)

    def advance(
        self, state: np.ndarray, action: np.ndarray, chance: np.ndarray | float
    ) -> Advanced:
        angle, spin = state
        force = 50.0 * (action - 1) + 20 * chance - 10
        pole, half_length, share = 2.0, 0.5, 1 / (2.0 + 8.0)
        swing = share * pole * half_length
        cos = np.cos(angle)
        turn = 9.8 * np.sin(angle) - swing * spin**2 * np.sin(2 * angle) / 2 - share * force * cos
        state = state + 0.1 * np.array([spin, turn / (4 * half_length / 3 - swing * cos**2)])
        failed = np.abs(state[0]) > np.pi / 2
        return state, _reward(~failed, failed), failed


class HillCar(GoalDynamics):
    """The paper's mountain car. State: position, speed."""

    actions, size = 2, 2

    def start(self, chance: np.ndarray) -> np.ndarray:
        return np.array([1.7 * chance[0] - 1, np.zeros_like(chance[1])])

    def goal_states(self, chance: np.ndarray) -> np.ndarray:
        return np.array([0.7 + 0.3 * chance[0], 8 * chance[1] - 4])

    def advance(
        self, state: np.ndarray, action: np.ndarray, chance: np.ndarray | float
    ) -> Advanced:
        def slope(y: np.ndarray) -> np.ndarray:
            x, speed = y
            steepness = np.where(x < 0, 2 * x + 1, (1 + 5 * x**2) ** -1.5)
            bend = np.where(x < 0, 2, -15 * x * (1 + 5 * x**2) ** -2.5)
            stretch = 1 + steepness**2
            pull = (8.0 * action - 4) * np.sqrt(stretch) - steepness * (9.81 + speed**2 * bend)
            return np.array([speed, pull / stretch])

        state = runge_kutta(slope, state, 0.05)
        arrived, failed = state[0] >= 0.7, state[0] <= -1
        return state, _reward(arrived, failed), arrived | failed


class CartPoleRegulator(GoalDynamics):
    """State: position, speed, angle, angular speed. The paper tests with start_range=1."""

    actions, size = 2, 4

    def __init__(self, start_range: float = 2.3) -> None:
        self.start_range = start_range

    def start(self, chance: np.ndarray) -> np.ndarray:
        return (2 * chance - 1) * np.array([[self.start_range], [0], [0.3], [0]])

    def goal_states(self, chance: np.ndarray) -> np.ndarray:
        return (2 * chance - 1) * 0.05

    def advance(
        self, state: np.ndarray, action: np.ndarray, chance: np.ndarray | float
    ) -> Advanced:
        state = push_cart(state, action)
        failed = (np.abs(state[0]) > 2.4) | (np.abs(state[2]) > 0.7)
        return state, _reward(np.abs(state[0]) < 0.05, failed), failed
