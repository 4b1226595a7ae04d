"""A linear plant with two actuators and a quadratic cost. Riccati's equation gives its optimum."""

from collections.abc import Callable

import gymnasium as gym
import numpy as np

# Two masses joined by a spring, each with a force of its own: position, speed, position, speed.
# They are damped and tied to a wall, or else free, and then random forces take them far away.
PLANTS = {
    "Regulator-v0": [[0, 1, 0, 0], [-2, -0.5, 1, 0], [0, 0, 0, 1], [1, 0, -1, -0.5]],
    "FreeRegulator-v0": [[0, 1, 0, 0], [-1, 0, 1, 0], [0, 0, 0, 1], [1, 0, -1, 0]],
}
B = 0.1 * np.array([[0, 0], [1, 0], [0, 0], [0, 2]])
EFFORT_COST, NOISE, STEPS = 0.5, 0.05, 100
LOW, HIGH = np.float32([-4, -3]), np.float32([5, 3])  # the optimum hardly ever reaches them


Control = Callable[[np.ndarray], np.ndarray]  # [N, 4] states -> [N, 2] forces


class Regulator(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (4,), float)
    action_space = gym.spaces.Box(LOW, HIGH)

    def __init__(self, plant: str) -> None:
        self.a = np.eye(4) + 0.1 * np.array(PLANTS[plant])

    def reset(self, *, seed: int | None = None, options: None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.state = self.np_random.uniform(-1, 1, 4)
        return self.state, {}

    def step(self, force: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.state, cost = self._advance(self.state, force, self.np_random)
        return self.state, -float(cost), False, False, {}

    def _advance(
        self, state: np.ndarray, force: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The next state and the cost, for one state or a batch."""
        cost = np.square(state).sum(-1) + EFFORT_COST * np.square(force).sum(-1)
        return state @ self.a.T + force @ B.T + NOISE * rng.normal(size=state.shape), cost

    def _cost(self, control: Control, episodes: int) -> float:
        rng = np.random.default_rng(0)
        states, total = rng.uniform(-1, 1, (episodes, 4)), 0.0
        for _ in range(STEPS):
            states, costs = self._advance(states, control(states), rng)
            total += costs.sum()
        return total

    def cost_ratio(self, control: Control, episodes: int) -> float:
        """To the cost of Riccati's controller, with the same starts and the same noise."""
        a, value = self.a, np.eye(4)
        for _ in range(1000):
            gain = np.linalg.solve(EFFORT_COST * np.eye(2) + B.T @ value @ B, B.T @ value @ a)
            value = np.eye(4) + a.T @ value @ (a - B @ gain)
        return self._cost(control, episodes) / self._cost(lambda x: -x @ gain.T, episodes)


for name in PLANTS:
    gym.register(name, Regulator, max_episode_steps=STEPS, kwargs={"plant": name})
