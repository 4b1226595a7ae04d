"""Copies of four Gymnasium tasks, tested step for step against the originals."""

from collections.abc import Callable
from math import cos, pi, sin
from typing import Any

import numpy as np

from nfq.base.jit import helper
from nfq.envs.dynamics import Dynamics

Motion = tuple[float, float, float, float]  # two positions, then their speeds


@helper
def clip(x: float, low: float, high: float) -> float:
    return min(max(x, low), high)


@helper
def _wrapped(angle: float) -> float:
    return (angle + pi) % (2 * pi) - pi


@helper
def _ahead(y: Motion, dt: float, slope: Motion) -> Motion:
    return y[0] + dt * slope[0], y[1] + dt * slope[1], y[2] + dt * slope[2], y[3] + dt * slope[3]


@helper
def runge_kutta(
    slope: Callable[[Motion, float], Motion], y: Motion, force: float, dt: float
) -> Motion:
    k1 = slope(y, force)
    k2 = slope(_ahead(y, dt / 2, k1), force)
    k3 = slope(_ahead(y, dt / 2, k2), force)
    k4 = slope(_ahead(y, dt, k3), force)
    weighted_sum = _ahead(_ahead(_ahead(k1, 2.0, k2), 2.0, k3), 1.0, k4)
    return _ahead(y, dt / 6, weighted_sum)


@helper
def push_cart(state: np.ndarray, action: float) -> None:
    """One Euler step of Barto, Sutton and Anderson's cart-pole."""
    speed, angle, spin = state[1], state[2], state[3]
    pole, total, half_length = 0.1, 1.1, 0.5
    sine, cosine = sin(angle), cos(angle)
    push = (20.0 * action - 10.0 + pole * half_length * spin**2 * sine) / total
    turn = (9.8 * sine - cosine * push) / (half_length * (4 / 3 - pole * cosine**2 / total))
    state[0] += 0.02 * speed
    state[1] += 0.02 * (push - pole * half_length * turn * cosine / total)
    state[2] += 0.02 * spin
    state[3] += 0.02 * turn


class CartPole(Dynamics):
    size = 4

    def start(self, chance: np.ndarray) -> np.ndarray:
        return 0.1 * chance - 0.05

    @staticmethod
    def advance(state: np.ndarray, action: np.ndarray, _: Any, __: Any) -> tuple[float, bool]:
        push_cart(state, action[0])
        return 1.0, abs(state[0]) > 2.4 or abs(state[2]) > pi / 15


class MountainCar(Dynamics):
    size = 2

    def start(self, chance: np.ndarray) -> np.ndarray:
        return np.array([0.2 * chance[0] - 0.6, np.zeros_like(chance[1])])

    @staticmethod
    def advance(state: np.ndarray, action: np.ndarray, _: Any, __: Any) -> tuple[float, bool]:
        speed = state[1] + (0.001 * (action[0] - 1) - 0.0025 * cos(3 * state[0]))
        speed = clip(speed, -0.07, 0.07)
        place = clip(state[0] + speed, -1.2, 0.6)
        if place == -1.2 and speed < 0:
            speed = 0.0
        state[0], state[1] = place, speed
        return -1.0, place >= 0.5 and speed >= 0


@helper
def _acrobot_slope(y: Motion, torque: float) -> Motion:
    """Sutton and Barto's equations, for two links of unit mass, length and inertia."""
    upper, lower, upper_spin, lower_spin = y
    cosine, sine = cos(lower), sin(lower)
    inertia, coupling = 3.5 + cosine, 1.25 + 0.5 * cosine
    weight = 4.9 * sin(upper + lower)
    load = weight + 14.7 * sin(upper) - sine * lower_spin * (0.5 * lower_spin + upper_spin)
    drive = torque + coupling / inertia * load - 0.5 * upper_spin**2 * sine - weight
    lower_turn = drive / (1.25 - coupling**2 / inertia)
    upper_turn = -(coupling * lower_turn + load) / inertia
    return upper_spin, lower_spin, upper_turn, lower_turn


class Acrobot(Dynamics):
    """State: each angle's cosine and sine, their speeds, and the two angles."""

    size = 8

    def start(self, chance: np.ndarray) -> np.ndarray:
        upper, lower, *spins = 0.2 * chance[:4] - 0.1
        ends = np.cos(upper), np.sin(upper), np.cos(lower), np.sin(lower)
        return np.array([*ends, *spins, upper, lower])

    @staticmethod
    def advance(state: np.ndarray, action: np.ndarray, _: Any, __: Any) -> tuple[float, bool]:
        y = state[6], state[7], state[4], state[5]
        upper, lower, upper_spin, lower_spin = runge_kutta(_acrobot_slope, y, action[0] - 1, 0.2)
        upper, lower = _wrapped(upper), _wrapped(lower)
        state[0], state[1], state[2], state[3] = cos(upper), sin(upper), cos(lower), sin(lower)
        state[4], state[5] = clip(upper_spin, -4 * pi, 4 * pi), clip(lower_spin, -9 * pi, 9 * pi)
        state[6], state[7] = upper, lower
        is_up = -cos(upper) - cos(upper + lower) > 1
        return 0.0 if is_up else -1.0, is_up


class Pendulum(Dynamics):
    """State: the angle's cosine and sine, its speed, and the angle.

    It draws and rounds just as Gymnasium's does, so that runs which were saved with that resume.
    """

    size = 4

    def first_states(self, seeds: np.ndarray) -> np.ndarray:
        chance = np.array([np.random.default_rng(seed).random(2) for seed in seeds.tolist()]).T
        angle, spin = 2 * pi * chance[0] - pi, 2 * chance[1] - 1
        return np.stack([np.cos(angle), np.sin(angle), spin, angle], 1)

    @staticmethod
    def advance(state: np.ndarray, action: np.ndarray, _: Any, __: Any) -> tuple[float, bool]:
        spin, angle, torque = state[2], state[3], np.float32(action[0])
        cost = _wrapped(angle) ** 2 + 0.1 * spin**2 + np.float32(0.001) * (torque * torque)
        spin = clip(spin + (15 * sin(angle) + np.float32(3) * torque) * 0.05, -8.0, 8.0)
        angle += spin * 0.05
        state[0], state[1], state[2], state[3] = cos(angle), sin(angle), spin, angle
        return -cost, False
