"""DeepMind Control (Tassa et al., 2018) as Gymnasium tasks, such as `dmc/walker-run`.

As in the published figures, each action is held for two steps and observations are flattened.
"""

import os

import gymnasium as gym
import numpy as np

REPEAT, DECISIONS = 2, 500
TUNED = [
    *("finger-spin", "finger-turn_hard", "fish-swim", "hopper-stand", "quadruped-walk"),
    *("walker-run", "acrobot-swingup"),
]
PUT_ASIDE = [
    *("ball_in_cup-catch", "cartpole-balance", "cartpole-balance_sparse", "cartpole-swingup"),
    *("cartpole-swingup_sparse", "cheetah-run", "finger-turn_easy", "hopper-hop"),
    *("pendulum-swingup", "quadruped-run", "reacher-easy", "reacher-hard", "walker-stand"),
    "walker-walk",
]


class ControlSuite(gym.Env):
    def __init__(self, name: str) -> None:
        os.environ.setdefault("MUJOCO_GL", "disable")  # nothing is drawn
        from dm_control import suite

        self.env = suite.load(*name.split("-"), environment_kwargs={"flat_observation": True})
        action, obs = self.env.action_spec(), self.env.observation_spec()["observations"]
        self.action_space = gym.spaces.Box(np.float32(action.minimum), np.float32(action.maximum))
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, obs.shape, float)

    def reset(self, *, seed: int | None = None, options: None = None) -> tuple[np.ndarray, dict]:
        if seed is not None:
            self.env.task.random.seed(seed)
        return self.env.reset().observation["observations"], {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        steps = [self.env.step(action) for _ in range(REPEAT)]
        reward = sum(step.reward for step in steps)
        return steps[-1].observation["observations"], reward, False, False, {}


for task in TUNED + PUT_ASIDE:
    gym.register(f"dmc/{task}", ControlSuite, max_episode_steps=DECISIONS, kwargs={"name": task})
