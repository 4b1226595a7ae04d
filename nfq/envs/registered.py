"""The paper's tasks as Gymnasium environments, single and vectorised."""

from typing import TYPE_CHECKING, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

if TYPE_CHECKING:
    from nfq.envs.native import NativeEnvs

_ROW = np.zeros(1, int)


def _open(
    task: str, kwargs: dict[str, float], slots: int, time_limit: int | None
) -> tuple["NativeEnvs", gym.Space, gym.Space]:
    """Also the spaces of one environment."""
    from nfq.envs import paper
    from nfq.envs.native import NativeEnvs
    from nfq.spaces.enumerated import Enumerated

    dynamics, most = getattr(paper, task)(**kwargs), np.finfo(np.float32).max
    head = Enumerated(list(range(dynamics.actions)))
    envs = NativeEnvs(dynamics, head, dynamics.size, slots, time_limit)
    return envs, gym.spaces.Box(-most, most, (dynamics.size,)), gym.spaces.Discrete(head.width)


def _checked(space: gym.Space, actions: object) -> np.ndarray:
    """The compiled step would look any other number up beyond its table."""
    if not space.contains(np.asarray(actions).astype(int)):
        raise ValueError(f"{actions!r} is not in {space}.")
    return np.ravel(np.asarray(actions))


class PaperEnv(gym.Env):
    def __init__(self, task: str, render_mode: None = None, **kwargs: float) -> None:
        self._envs, self.observation_space, self.action_space = _open(task, kwargs, 1, None)
        self.dynamics = self._envs.dynamics

    def reset(
        self, *, seed: int | None = None, options: dict | None = None
    ) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        return self._envs.reset(_ROW, self.np_random.integers(2**63, size=1)).raw[0], {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        outcome = self._envs.step(_ROW, _checked(self.action_space, np.squeeze(action)))
        return outcome.raw[0], float(outcome.reward[0]), bool(outcome.terminated[0]), False, {}


class PaperVectorEnv(VectorEnv):
    metadata: ClassVar = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # type: ignore[misc]

    def __init__(
        self,
        task: str,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        render_mode: None = None,
        **kwargs: float,
    ) -> None:
        time_limit = None if max_episode_steps == -1 else max_episode_steps
        self.num_envs = num_envs
        opened = _open(task, kwargs, num_envs, time_limit)
        self._envs, self.single_observation_space, self.single_action_space = opened
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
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
        outcome = self._envs.step(np.arange(self.num_envs), _checked(self.action_space, actions))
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
