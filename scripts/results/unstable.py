"""A generator of unstable or undamped plants with a quadratic cost, and Riccati's controller.

No episode ends early, however far the state runs. For a nonlinear plant, Riccati's controller is
that of its linearisation.
"""

from collections.abc import Callable
from dataclasses import dataclass

import gymnasium as gym
import numpy as np

import nfq

STEPS, EPISODES = 100, 200
Rates = Callable[[np.ndarray, np.ndarray], list[np.ndarray] | np.ndarray]  # of [states, ...]


@dataclass
class Plant:
    name: str
    rates: Rates
    starts: np.ndarray  # the largest first value of each state, which is also its unit of cost
    actuators: int
    period: float
    effort: float = 0.3
    noise: float = 0.02  # in each step, as a share of `starts`
    headroom: float = 1.5  # an actuator's bound, over the most that Riccati's controller needs

    def __post_init__(self) -> None:
        size, nudge = len(self.starts), 1e-6
        basis = nudge * np.eye(size + self.actuators)
        slopes = np.array(self.rates(basis[:size], basis[size:])) / nudge
        a, b = np.eye(size) + self.period * slopes[:, :size], self.period * slopes[:, size:]
        q = value = np.diag(self.starts**-2.0)
        for _ in range(2000):
            self.gain = np.linalg.solve(
                self.effort * np.eye(self.actuators) + b.T @ value @ b, b.T @ value @ a
            )
            value = q + a.T @ value @ (a - b @ self.gain)
        self.bounds = self.headroom * np.abs(self.gain) @ self.starts

    def first(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return self.starts * rng.uniform(-1, 1, (count, len(self.starts)))

    def advance(
        self, x: np.ndarray, u: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The next state and the cost, for one state or a batch."""
        cost = np.square(x / self.starts).sum(-1) + self.effort * np.square(u).sum(-1)
        change = self.period * np.array(self.rates(x.T, u.T)).T
        return x + change + self.noise * self.starts * rng.normal(size=x.shape), cost

    def cost(self, control: Callable[[np.ndarray], np.ndarray]) -> float:
        rng, total = np.random.default_rng(0), 0.0
        x = self.first(rng, EPISODES)
        for _ in range(STEPS):
            x, costs = self.advance(x, np.clip(control(x), -self.bounds, self.bounds), rng)
            total += costs.mean()
        return total

    def cost_ratio(self, policy: nfq.Policy) -> float:
        """To Riccati's, with the same starts and the same noise."""
        return self.cost(lambda x: policy.predict(x)[0]) / self.cost(lambda x: -x @ self.gain.T)

    def make(self) -> gym.Env:
        return gym.wrappers.TimeLimit(Env(self), STEPS)


class Env(gym.Env):
    def __init__(self, plant: Plant) -> None:
        self.plant = plant
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, plant.starts.shape, float)
        self.action_space = gym.spaces.Box(-np.float32(plant.bounds), np.float32(plant.bounds))

    def reset(self, *, seed: int | None = None, options: None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.state = self.plant.first(self.np_random, 1)[0]
        return self.state, {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.state, cost = self.plant.advance(self.state, action, self.np_random)
        return self.state, -float(cost), False, False, {}


def linear(rng: np.random.Generator) -> Plant:
    """Any matrices, shifted so that the fastest mode grows by up to a tenth in a step."""
    size = int(rng.integers(2, 7))
    actuators = int(rng.integers(1 + size // 4, 2 + size // 2))
    a, b = rng.normal(size=(size, size)) / size**0.5, rng.normal(size=(size, actuators))
    a += (rng.uniform(0, 1) - np.linalg.eigvals(a).real.max()) * np.eye(size)
    plant = Plant("linear", lambda x, u: a @ x + b @ u, np.ones(size), actuators, 0.1)
    return plant if np.abs(plant.gain).max() < 6 else linear(rng)  # or it is barely controllable


def masses(rng: np.random.Generator) -> Plant:
    """In a row, joined by springs, with no damping and no wall."""
    count = int(rng.integers(1, 4))
    links = np.diff(np.eye(count), axis=0)
    springs, strengths = -rng.uniform(0.5, 2) * links.T @ links, np.diag(rng.uniform(1, 2, count))

    def rates(x: np.ndarray, u: np.ndarray) -> list[np.ndarray]:
        return [*x[count:], *(springs @ x[:count] + strengths @ u)]

    return Plant("masses", rates, np.ones(2 * count), count, 0.1)


def pendulum(rng: np.random.Generator) -> Plant:
    """Upright. Its angle is not wrapped."""
    gravity, strength = rng.uniform(4, 15), rng.uniform(2, 6)

    def rates(x: np.ndarray, u: np.ndarray) -> list[np.ndarray]:
        return [x[1], gravity * np.sin(x[0]) + strength * u[0]]

    return Plant("pendulum", rates, np.array([0.5, 1]), 1, 0.05)


def drone(rng: np.random.Generator) -> Plant:
    """In a plane. Its actuators are the thrust beyond hovering, and a torque."""
    lift, turn = rng.uniform(2, 4), rng.uniform(4, 10)

    def rates(x: np.ndarray, u: np.ndarray) -> list[np.ndarray]:
        thrust = 9.8 + lift * u[0]
        return [*x[3:], -thrust * np.sin(x[2]), thrust * np.cos(x[2]) - 9.8, turn * u[1]]

    return Plant("drone", rates, np.array([1, 1, 0.3, 1, 1, 1]), 2, 0.05)


def cart(rng: np.random.Generator) -> Plant:
    """With a pole on it. The actuator sets the cart's acceleration."""
    length, strength = rng.uniform(1, 2.5), rng.uniform(4, 8)

    def rates(x: np.ndarray, u: np.ndarray) -> list[np.ndarray]:
        push = strength * u[0]
        return [x[2], x[3], push, (9.8 * np.sin(x[1]) - push * np.cos(x[1])) / length]

    return Plant("cart", rates, np.array([1, 0.2, 1, 0.4]), 1, 0.05)


def oscillator(rng: np.random.Generator) -> Plant:
    """It feeds its own swing, and has two wells."""
    feed, stiffness = rng.uniform(0.2, 1), rng.uniform(0.5, 2)

    def rates(x: np.ndarray, u: np.ndarray) -> list[np.ndarray]:
        spring = stiffness * (2 * np.tanh(x[0]) - x[0])
        return [x[1], spring + feed * x[1] + u[0]]

    return Plant("oscillator", rates, np.ones(2), 1, 0.1)


def satellite(rng: np.random.Generator) -> Plant:
    """Its three angles and their rates, which are coupled."""
    coupling, strength = rng.uniform(-0.5, 0.5, 3), rng.uniform(0.7, 2)

    def rates(x: np.ndarray, u: np.ndarray) -> list[np.ndarray]:
        turning = [np.tanh(x[3 + (at + 1) % 3] * x[3 + (at + 2) % 3]) for at in range(3)]
        return [*x[3:], *(coupling[at] * turning[at] + strength * u[at] for at in range(3))]

    return Plant("satellite", rates, np.array([1, 1, 1, 0.5, 0.5, 0.5]), 3, 0.1)


def ball(rng: np.random.Generator) -> Plant:
    """On a beam. The actuator sets how fast the beam tilts."""
    slope, strength = rng.uniform(4, 7), rng.uniform(0.5, 1.5)

    def rates(x: np.ndarray, u: np.ndarray) -> list[np.ndarray]:
        return [x[1], -slope * np.sin(x[2]), strength * u[0]]

    return Plant("ball", rates, np.array([0.5, 0.5, 0.2]), 1, 0.05)


TUNED = linear, masses, pendulum, linear, drone, cart
PUT_ASIDE = oscillator, satellite, ball
FIRST_FOR_TUNING = 500


def draw(number: int) -> Plant:
    """The numbers for tuning never give a kind that was put aside."""
    kinds = TUNED if number >= FIRST_FOR_TUNING else TUNED + PUT_ASIDE
    rng = np.random.default_rng(number)
    plant = kinds[number % len(kinds)](rng)
    effort, noise, headroom = 10 ** rng.uniform(-1, 0), rng.uniform(0.01, 0.05), rng.uniform(1, 2)
    form = plant.rates, plant.starts, plant.actuators, plant.period
    return Plant(plant.name, *form, effort, noise, headroom)
