"""A Gymnasium environment around the user's own step function, which nfq can compile."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from nfq.base import seeding
from nfq.base.errors import EnvError
from nfq.envs.dynamics import Dynamics
from nfq.envs.global_random import GlobalRandom


class CompiledEnv(gym.Env):
    """A subclass gives the two spaces, `start` and `advance`. See docs/environments.md."""

    parameters: Any = ()  # numbers that stay the same in all episodes
    chances = 0  # uniform numbers in [0, 1) that `advance` needs

    def start(self) -> Any:
        """An episode's first state, drawn with self.np_random. It begins with the observation."""
        raise NotImplementedError

    @staticmethod
    def advance(
        state: np.ndarray, action: np.ndarray, parameters: np.ndarray, chance: np.ndarray
    ) -> tuple[float, bool]:
        """Changes the state in place. Returns the reward, and whether the episode terminated."""
        raise NotImplementedError

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.state = np.array(self.start(), float).ravel()
        self._episode_seed = int(self.np_random.integers(2**63) if seed is None else seed) % 2**64
        self._age = 0
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        action, parameters = _flat(self.action_space, action), np.array(self.parameters, float)
        self._age += 1
        chance = np.zeros(0)
        if self.chances:  # the same numbers as in compiled episodes
            chance = seeding.uniform(self._episode_seed, np.arange(self.chances), self._age)
        reward, terminated = self.advance(self.state, action, parameters, chance)
        return self._observation(), float(reward), bool(terminated), False, {}

    def _observation(self) -> np.ndarray:
        space = self.observation_space
        if not isinstance(space, gym.spaces.Box) or len(self.state) < space.low.size:
            raise EnvError(
                "A CompiledEnv's observation space must be a Box, and its state must begin with "
                f"the observation. These are {space} and {self.state!r:.200}."
            )
        return self.state[: space.low.size].reshape(space.shape).astype(space.dtype)


def _flat(space: gym.Space, action: Any) -> np.ndarray:
    if isinstance(space, gym.spaces.Dict) and isinstance(action, Mapping):
        return np.concatenate([_flat(part, action[name]) for name, part in space.items()])
    if isinstance(space, gym.spaces.Tuple):
        return np.concatenate([_flat(*pair) for pair in zip(space, action, strict=True)])
    return np.array(action, float).ravel()


class EnvDynamics(Dynamics):
    """One instance draws the first state of every episode."""

    def __init__(self, env: CompiledEnv) -> None:
        self.env, self.size, self.chances = env, len(env.state), env.chances
        self.advance = env.advance  # type: ignore[method-assign]
        self.parameters = np.array(env.parameters, float)
        self.globals = GlobalRandom(0)

    def first_states(self, seeds: np.ndarray) -> np.ndarray:
        states = np.zeros((len(seeds), self.size))
        for state, seed in zip(states, seeds.tolist(), strict=True):
            self.globals.seed(seed)
            with self.globals:
                self.env.reset(seed=seed)
            state[:] = self.env.state
            if not np.array_equal(self.env.parameters, self.parameters, equal_nan=True):
                raise EnvError("It changed its parameters. What varies belongs in the state.")
        return states
