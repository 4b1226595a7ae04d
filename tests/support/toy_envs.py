"""Environments with known answers or known faults. Their ids are toy_envs:<class name>-v0."""

import os
import random
import threading
import time

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def registered(limit=None):
    def register(cls):
        gym.register(f"{cls.__name__}-v0", f"{__name__}:{cls.__name__}", max_episode_steps=limit)
        return cls

    return register


class Toy(gym.Env):
    """Counts its steps, in one float64 array that it changes in place."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = getattr(self, "count", np.zeros(1))
        self.count[:] = 0
        return self.observe(), self.info()

    def step(self, action):
        assert self.action_space.contains(action), action
        self.count += 1
        reward, terminated = self.outcome(action)
        return self.observe(), reward, terminated, False, self.info()

    def observe(self):
        return self.count

    def outcome(self, action):
        return 1.0, False

    def info(self):
        return {}


@registered(3)
class Counter(Toy):
    pass


@registered()
class Endless(Toy):
    pass


@registered(5)
class OneState(Toy):
    def __init__(self, reward=1.0, ends_at=None):
        self.reward, self.ends_at = reward, ends_at

    def observe(self):
        return np.zeros(1)

    def outcome(self, action):
        return self.reward, self.count[0] == self.ends_at


@registered(20)
class Chain(Toy):
    """Action 1 moves on, and pays 1 after the last state. Action 0 stops and pays 0.5."""

    observation_space = spaces.Discrete(4, start=10)

    def observe(self):
        return 10 + min(int(self.count[0]), 3)

    def outcome(self, action):
        return (0.5, True) if action == 0 else (float(self.count[0] == 4), self.count[0] == 4)


@registered()
class ShortOrLong(Toy):
    def reset(self, *, seed=None, options=None):
        self.length = 100 if seed % 2 else 2
        return super().reset(seed=seed)

    def outcome(self, action):
        return 1.0, self.count[0] == self.length


@registered(4)
class Offset(Toy):
    action_space = spaces.Discrete(3, start=-1)

    def outcome(self, action):
        return -float(action), False


@registered(4)
class Masked(Toy):
    """Action 2 pays most, but only on even steps is it allowed."""

    action_space = spaces.Discrete(3)

    def observe(self):
        return self.count % 2

    def info(self):
        return {"action_mask": np.int8([1, 1, self.count[0] % 2 == 0])}

    def outcome(self, action):
        assert action != 2 or self.count[0] % 2, "a masked action was taken"
        return [0.0, 1.0, 5.0][action], False


@registered(1)
class Nested(Toy):
    """Pays for naming the colour, and for repeating the first switch."""

    observation_space = spaces.Dict(
        {
            "colour": spaces.Discrete(3, start=1),
            "inner": spaces.Tuple(
                [spaces.MultiBinary(2), spaces.Dict({"grid": spaces.Box(0, 9, (2, 2), np.uint8)})]
            ),
            "gears": spaces.MultiDiscrete([2, 3], start=[5, -1]),
        }
    )
    action_space = spaces.MultiDiscrete([3, 2], start=[1, 0])

    def observe(self):
        if not self.count[0]:
            self.observation_space.seed(int(self.np_random.integers(2**31)))
            self.shown = self.observation_space.sample()
        return self.shown

    def outcome(self, action):
        return float((action == [self.shown["colour"], self.shown["inner"][0][0]]).sum()), True


@registered(1)
class Dial(Toy):
    action_space = spaces.Box(np.float32([-2, 0]), np.float32([2, 1]))

    def outcome(self, action):
        return -float(np.abs(action - [1, 0.25]).sum()), True


@registered(30)
class Noisy(Toy):
    """A random walk that cannot be pickled. With `honest=False` it ignores its seed."""

    def __init__(self, honest=True):
        self.lock, self.honest = threading.Lock(), honest

    def reset(self, *, seed=None, options=None):
        self.place = 0.0
        return super().reset(seed=seed if self.honest else None)

    def observe(self):
        return np.array([self.place])

    def outcome(self, action):
        self.place += action - 0.5 + self.np_random.normal()
        return -abs(self.place), abs(self.place) > 8


@registered(10)
class Faulty(Toy):
    """Goes wrong at its 50th step, unless a file named `cured` exists."""

    def __init__(self, fault, value=None, cure="cured"):
        self.fault, self.value, self.cure, self.steps = fault, value, cure, 0

    def step(self, action):
        obs, reward, *rest = super().step(action)
        self.steps += 1
        if self.steps == 50 and not os.path.exists(self.cure):
            if self.fault == "raise":
                raise RuntimeError("the valve is stuck", threading.Lock())
            if self.fault == "exit":
                os._exit(7)
            if self.fault == "quit":
                raise SystemExit(0)
            if self.fault == "print":
                os.write(1, b"from C")
            if self.fault == "stall":
                print("stalling", flush=True)
                time.sleep(100)
            obs = np.array([float(self.value)]) if self.fault == "obs" else obs
            reward = float(self.value) if self.fault == "reward" else reward
        return obs, reward, *rest

    def close(self):
        assert self.fault != "close", "the valve is still open"


@registered(10)
class Slow(Toy):
    def outcome(self, action):
        time.sleep(0.002)
        return 1.0, False


@registered(8)
class Delayed(Toy):
    """Shows a coin, and pays for naming the one before it."""

    def observe(self):
        self.coins = [*getattr(self, "coins", [0])[-1:], self.np_random.integers(2)]
        return np.array([float(self.coins[-1])])

    def outcome(self, action):
        return float(self.count[0] > 1 and action == self.coins[0]), False


@registered(10)
class Careless(Toy):
    """Draws from the global generators."""

    def __init__(self):
        self.offset = np.random.rand()

    def observe(self):
        return np.array([self.offset + random.random()])

    def outcome(self, action):
        return np.random.normal(), False


@registered(1)
class Lottery(Toy):
    """Whatever is done, it pays 1 or -1."""

    def outcome(self, action):
        return self.np_random.choice([-1.0, 1.0]), True


class Weighted(gym.RewardWrapper):
    def __init__(self, env, weights: np.ndarray):
        super().__init__(env)
        self.factor = weights.sum()

    def reward(self, reward):
        return self.factor * reward
