"""Small tasks with actions of several parts, cameras beside readings, and goals."""

from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces as gs

ACTIONS = {
    "selectors": gs.MultiDiscrete([[3, 4], [2, 3]], start=[[-1, 0], [5, 0]]),
    "switches": gs.MultiBinary(14),
    "named": gs.Dict(a=gs.Discrete(6, start=2), b=gs.Discrete(7)),
    "mixed": gs.Tuple([gs.Box(-3, 5, (2,)), gs.Discrete(3)]),
    "nested": gs.Dict(
        arm=gs.Tuple([gs.MultiBinary(2), gs.Box(0.1, 0.3, ())]),
        count=gs.Box(0, 1000, (1,), np.int32),
        gear=gs.Box(-2, 2, (1,), np.int8),
        mode=gs.Discrete(3),
    ),
    "stuck": gs.Tuple([gs.Discrete(3), gs.Box(np.float32([0, 1]), np.float32([1, 1]))]),
    "boxes": gs.Dict(arm=gs.Box(-1, 1, (2,)), grip=gs.Box(0, 1, (1,), np.float64)),
}


def register(cls):
    gym.register(f"{cls.__name__}-v0", f"{__name__}:{cls.__name__}", max_episode_steps=cls.steps)
    return cls


class Rounds(gym.Env):
    """Each step shows new readings."""

    steps = 7
    observation_space = gs.Box(-1, 1, (2,))

    def look(self):
        self.x = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.x

    def info(self):
        return {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.look(), self.info()

    def step(self, action):
        assert self.action_space.contains(action), action
        reward = float(self.pay(action))
        return self.look(), reward, False, False, self.info()


@register
class Parts(Rounds):
    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 5}

    def __init__(self, kind="mixed", render_mode=None):
        self.action_space, self.render_mode = ACTIONS[kind], render_mode

    def pay(self, action):
        numbers = gs.flatten(self.action_space, action).astype(float)
        return np.sin(numbers @ np.resize(self.x, len(numbers)))

    def render(self):
        return np.full((8, 8, 3), 128 + 100 * self.x[0], np.uint8)


@register
class Barred(Rounds):
    """A dial pays its position, but a negative reading bars its highest."""

    def __init__(self, dials=6, form="tuple"):
        self.action_space, self.form = gs.MultiDiscrete([5] * dials), form

    def allowed(self):
        highest = 4 - (np.resize(self.x, self.action_space.shape) < 0)
        return (np.arange(5) <= highest[:, None]).astype(np.int8)

    def info(self):
        allowed = self.allowed()
        if self.form == "combinations":
            return {"action_mask": np.einsum("i,j,k->ijk", *allowed).ravel()}
        return {"action_mask": tuple(allowed) if self.form == "tuple" else allowed.ravel()}

    def pay(self, action):
        assert self.allowed()[np.arange(len(action)), action].all()
        return action.mean()


@register
class Parity(Rounds):
    """Six switches pay only if the number that are on is odd or even, as a reading says.

    No switch is better on than off, so no sum of separate values can learn it.
    """

    action_space = gs.MultiBinary(6)

    def pay(self, action):
        return action[[0, 3, 5]].sum() % 2 == (self.x[0] > 0)


@register
class Gears(Rounds):
    """The second reading calls for a gear, and each gear for another throttle."""

    action_space = gs.Dict(gear=gs.Discrete(2), throttle=gs.Box(0, 10, (1,)))

    def pay(self, action):
        throttle = 5 + 3 * self.x[0] * (2 * action["gear"] - 1)
        return (action["gear"] == (self.x[1] > 0)) - abs(action["throttle"][0] - throttle) / 5


@register
class Whole(Rounds):
    action_space = gs.Box(-10, 10, (1,), np.int64)

    def pay(self, action):
        return action[0] == 3


@register
class Sensors(Rounds):
    """Say whether a picture's bar and a pressure's reading agree."""

    def __init__(self, depth=False, actions=None):
        self.action_space = ACTIONS[actions] if actions else gs.Discrete(2)
        spaces = {
            "image": gs.Box(0, 255, (9, 9, 3), np.uint8),
            "pressure": gs.Box(101_000, 102_000, (1,)),
            "valve": gs.Discrete(3),
        }
        if depth:
            spaces["depth"] = gs.Box(0, 1, (8, 10))
        self.observation_space = gs.Dict(spaces)

    def look(self):
        x, image = super().look(), np.zeros((9, 9, 3), np.uint8)
        image[:, 2 if x[0] < 0 else 6, 1] = 200
        obs = {"image": image, "pressure": 101_325 + x[1:], "valve": self.np_random.integers(3)}
        if "depth" in self.observation_space.spaces:
            obs["depth"] = self.np_random.random((8, 10), np.float32)
        return obs

    def pay(self, action):
        is_listed = isinstance(self.action_space, gs.Discrete)
        return action == (self.x[0] * self.x[1] > 0) if is_listed else self.x[0]


@register
class Bits(gym.Env):
    """Flip bits until they match the goal. `fee` is a cost that compute_reward leaves out."""

    steps = 10

    def __init__(self, count=10, ends=True, fee=0):
        self.count, self.ends, self.fee = count, ends, fee
        self.action_space = gs.Discrete(count)
        self.observation_space = gs.Dict(
            achieved_goal=gs.MultiBinary(count), desired_goal=gs.MultiBinary(count)
        )

    def compute_reward(self, achieved, desired, info):
        return -float((achieved != desired).any())

    def look(self):
        return {"achieved_goal": self.bits.copy(), "desired_goal": self.goal}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bits, self.goal = self.np_random.integers(2, size=(2, self.count), dtype=np.int8)
        return self.look(), {}

    def step(self, action):
        self.bits[action] ^= 1
        is_there = bool((self.bits == self.goal).all())
        reward = self.compute_reward(self.bits, self.goal, {}) - self.fee
        return self.look(), reward, is_there and self.ends, False, {"is_success": is_there}


@register
class Reach(gym.Env):
    """Move a point to within a small distance of a goal, and keep it there."""

    steps = 15
    action_space = gs.Box(-1, 1, (2,))

    def __init__(self, camera=False):
        spaces = dict.fromkeys(("achieved_goal", "desired_goal"), gs.Box(-1, 1, (2,), np.float64))
        self.picture = {"a_picture": np.eye(8, dtype=np.uint8)} if camera else {}
        spaces |= dict.fromkeys(self.picture, gs.Box(0, 255, (8, 8), np.uint8))
        self.observation_space = gs.Dict(spaces)

    def compute_reward(self, achieved, desired, info):
        return -(np.linalg.norm(achieved - desired, axis=-1) > 0.1).astype(np.float32)

    def compute_terminated(self, achieved, desired, info):
        return False

    def look(self):
        return {"achieved_goal": self.place, "desired_goal": self.goal} | self.picture

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = self.np_random.uniform(-0.8, 0.8, (2, 2))
        return self.look(), {}

    def step(self, action):
        self.place = (self.place + 0.25 * action).clip(-1, 1)
        reward = self.compute_reward(self.place, self.goal, {})
        return self.look(), reward, False, False, {"is_success": reward == 0}
