"""Batched copies of three Gymnasium tasks, tested step for step against the originals."""

import numpy as np

from nfq.envs.dynamics import Advanced, Dynamics, runge_kutta


def push_cart(state: np.ndarray, action: np.ndarray) -> np.ndarray:
    """One Euler step of Barto, Sutton and Anderson's cart-pole."""
    _, speed, angle, spin = state
    pole, total, half_length = 0.1, 1.1, 0.5
    sin, cos = np.sin(angle), np.cos(angle)
    push = (20.0 * action - 10.0 + pole * half_length * spin**2 * sin) / total
    turn = (9.8 * sin - cos * push) / (half_length * (4 / 3 - pole * cos**2 / total))
    return state + 0.02 * np.array(
        [speed, push - pole * half_length * turn * cos / total, spin, turn]
    )


class CartPole(Dynamics):
    actions, size = 2, 4

    def start(self, chance: np.ndarray) -> np.ndarray:
        return 0.1 * chance - 0.05

    def advance(
        self, state: np.ndarray, action: np.ndarray, chance: np.ndarray | float
    ) -> Advanced:
        state = push_cart(state, action)
        return state, 1.0, (np.abs(state[0]) > 2.4) | (np.abs(state[2]) > np.pi / 15)


class MountainCar(Dynamics):
    actions, size = 3, 2

    def start(self, chance: np.ndarray) -> np.ndarray:
        return np.array([0.2 * chance[0] - 0.6, np.zeros_like(chance[1])])

    def advance(
        self, state: np.ndarray, action: np.ndarray, chance: np.ndarray | float
    ) -> Advanced:
        speed = state[1] + (0.001 * (action - 1) - 0.0025 * np.cos(3 * state[0]))
        speed = speed.clip(-0.07, 0.07)
        place = (state[0] + speed).clip(-1.2, 0.6)
        speed[(place == -1.2) & (speed < 0)] = 0
        return np.array([place, speed]), -1.0, (place >= 0.5) & (speed >= 0)


class Acrobot(Dynamics):
    """Sutton and Barto's equations, for two links of unit mass, length and inertia."""

    actions, size = 3, 4

    def start(self, chance: np.ndarray) -> np.ndarray:
        return 0.2 * chance - 0.1

    def advance(
        self, state: np.ndarray, action: np.ndarray, chance: np.ndarray | float
    ) -> Advanced:
        torque = action - 1.0

        def slope(y: np.ndarray) -> np.ndarray:
            upper, lower, upper_spin, lower_spin = y
            cos, sin = np.cos(lower), np.sin(lower)
            inertia, coupling = 3.5 + cos, 1.25 + 0.5 * cos
            weight = 4.9 * np.sin(upper + lower)
            load = (
                weight + 14.7 * np.sin(upper) - sin * lower_spin * (0.5 * lower_spin + upper_spin)
            )
            drive = torque + coupling / inertia * load - 0.5 * upper_spin**2 * sin - weight
            lower_turn = drive / (1.25 - coupling**2 / inertia)
            upper_turn = -(coupling * lower_turn + load) / inertia
            return np.array([upper_spin, lower_spin, upper_turn, lower_turn])

        state = runge_kutta(slope, state, 0.2)
        state[:2] = (state[:2] + np.pi) % (2 * np.pi) - np.pi
        fastest = np.pi * np.array([[4], [9]])
        state[2:] = np.minimum(np.maximum(state[2:], -fastest), fastest)
        up = -np.cos(state[0]) - np.cos(state[0] + state[1]) > 1
        return state, np.where(up, 0.0, -1.0), up

    def observe(self, state: np.ndarray) -> np.ndarray:
        cos, sin = np.cos(state[:2]), np.sin(state[:2])
        return super().observe(np.array([cos[0], sin[0], cos[1], sin[1], state[2], state[3]]))


# By entry point rather than id, so that an id registered anew is never mistaken for these.
COPIES: dict[str, type[Dynamics]] = {
    "gymnasium.envs.classic_control.cartpole:CartPoleEnv": CartPole,
    "gymnasium.envs.classic_control.mountain_car:MountainCarEnv": MountainCar,
    "gymnasium.envs.classic_control.acrobot:AcrobotEnv": Acrobot,
}
