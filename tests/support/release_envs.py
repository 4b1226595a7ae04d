"""What the saved runs of tests/saved name, beside toy_envs and pixel_tasks. It is never edited."""

import math

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import nfq


class Switches(gym.Env):
    """Dict actions, and a mask from a method."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Dict({"pump": spaces.Discrete(2), "fan": spaces.Discrete(3, start=1)})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1, np.float32), {}

    def action_masks(self):
        return [1, 1, 1, 1, 1, 0]

    def step(self, action):
        obs = self.np_random.random(1, np.float32)
        return obs, float(action["fan"] * obs[0] - action["pump"]), False, False, {}


class Draught(nfq.CompiledEnv):
    observation_space = spaces.Box(-50, 150, (1,))
    action_space = spaces.Box(0, 1, (1,))
    parameters = (20,)
    chances = 2

    def start(self):
        return [self.np_random.uniform(10, 30)]

    @staticmethod
    def advance(state, action, parameters, chance):
        state[0] += 3 * action[0] - 0.1 * (state[0] - 10) + chance[0] - chance[1]
        return -abs(state[0] - parameters[0]), False


def network(obs_shape, outputs):
    from torch import nn

    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(obs_shape), 2), nn.Linear(2, outputs))


gym.register("Switches-v0", f"{__name__}:Switches", max_episode_steps=7)
gym.register("Draught-v0", f"{__name__}:Draught", max_episode_steps=9)
