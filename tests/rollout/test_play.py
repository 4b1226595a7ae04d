"""A policy in an environment that spells its actions in another way."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import ONCE, iterated

import nfq
from nfq.rollout.play import Player

TWO = gym.spaces.Discrete(2)
SPACES = {
    "ab": gym.spaces.Dict(a=TWO, b=TWO),
    "xy": gym.spaces.Dict(x=TWO, y=TWO),
    "pair": gym.spaces.MultiDiscrete([2, 2]),
}


class Switches(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, spelling):
        self.action_space = SPACES[spelling]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return self.np_random.uniform(-1, 1, 1).astype(np.float32), 0.0, False, False, {}


gym.register("SpeltSwitches-v0", Switches, max_episode_steps=30)


@pytest.mark.parametrize(("trained", "played"), [("ab", "pair"), ("ab", "xy"), ("pair", "ab")])
def test_its_history_holds_the_actions_that_were_taken(trained, played):
    words = "env.id=SpeltSwitches-v0", f"env.kwargs.spelling={trained}", "env.history=1"
    policy = iterated(*words, *ONCE).policy()
    env = nfq.EnvConfig("SpeltSwitches-v0", {"spelling": played})
    with Player(env, policy, seed=0, epsilon=0.5) as player:
        for step in player.episode(0):
            assert player.adapter.policy.flatten([0])[2:].argmax() == step.action
