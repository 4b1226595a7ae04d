"""The paper's tasks as Gymnasium environments, single and vectorised."""

from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from nfq.envs import paper
from nfq.envs.dynamics import Dynamics, NativeEnvs

_ROW = np.zeros(1, int)


def _spaces(dynamics: Dynamics) -> tuple[gym.Space, gym.Space]:
    most = np.finfo(np.float32).max
    return gym.spaces.Box(-most, most, (dynamics.size,)), gym.spaces.Discrete(dynamics.actions)


class PaperEnv(gym.Env):
    def __init__(self, task: str, render_mode: None = None, **kwargs: float) -> None:
        self.dynamics: Dynamics = getattr(paper, task)(**kwargs)
        self.observation_space, self.action_space = _spaces(self.dynamics)
        self._envs = NativeEnvs(self.dynamics, 1, None)

    def reset(
        self, *, seed: int | None = None, options: dict | None = None
    ) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        return self._envs.reset(_ROW, self.np_random.integers(2**63, size=1)).raw[0], {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        outcome = self._envs.step(_ROW, np.array([action]))
        return outcome.raw[0], float(outcome.reward[0]), bool(outcome.terminated[0]), False, {}


class PaperVectorEnv(VectorEnv):
    metadata: ClassVar = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # type: ignore[misc]

    def __init__(
        self, task: str, num_envs: int = 1, max_episode_steps: int | None = None, **kwargs: float
    ) -> None:
        dynamics = getattr(paper, task)(**kwargs)
        self.num_envs = num_envs
        self.single_observation_space, self.single_action_space = _spaces(dynamics)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._envs = NativeEnvs(dynamics, num_envs, max_episode_steps)
        self._ended = np.zeros(0, int)

    def _restart(self, rows: np.ndarray) -> np.ndarray:
        return self._envs.reset(rows, self.np_random.integers(2**63, size=len(rows))).raw

    def reset(
        self, *, seed: int | None = None, options: dict | None = None
    ) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._ended = np.zeros(0, int)
        return self._restart(np.arange(self.num_envs)), {}

    def step(
        self, actions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        outcome = self._envs.step(np.arange(self.num_envs), np.asarray(actions))
        obs, reward, terminated, truncated, *_ = outcome
        obs[self._ended] = self._restart(self._ended)
        reward[self._ended] = terminated[self._ended] = truncated[self._ended] = 0
        self._ended = np.flatnonzero(terminated | truncated)
        return obs, reward, terminated, truncated, {}


def register() -> None:
    # Pole balancing has no cost but failure, so a mean return of 0 is the paper's success.
    tasks = {"PoleBalancing": (3000, 0.0), "HillCar": (50, None), "CartPoleRegulator": (100, None)}
    for task, (limit, threshold) in tasks.items():
        gym.register(
            f"nfq/{task}-v0",
            entry_point=f"{__name__}:PaperEnv",
            vector_entry_point=f"{__name__}:PaperVectorEnv",
            max_episode_steps=limit,
            reward_threshold=threshold,
            kwargs={"task": task},
        )
