"""Tasks with actions of several parts, a camera or goals. Each one's `best` is an optimal action.

The last four were put aside until the recipe was frozen.
"""

import functools
import itertools
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces as gs


class Rounds(gym.Env):
    """Each step is a new problem. A subclass draws it, and says what an action pays."""

    steps = 20

    def draw(self) -> np.ndarray:
        return self.np_random.uniform(-1, 1, self.observation_space.shape).astype(np.float32)

    def pay(self, action: Any) -> float:
        raise NotImplementedError

    def info(self) -> dict:
        return {}

    def reset(self, *, seed: int | None = None, options: None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.shown = self.draw()
        return self.shown, self.info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        reward = float(self.pay(action))
        self.shown = self.draw()
        return self.shown, reward, False, False, self.info()


class Listed(Rounds):
    """For a MultiDiscrete whose `pay` takes all the combinations at once."""

    @functools.cached_property
    def combinations(self) -> np.ndarray:
        return np.array(list(itertools.product(*map(range, self.action_space.nvec))))

    def best(self) -> np.ndarray:
        return self.combinations[np.argmax(self.pay(self.combinations))]


class Dials(Rounds):
    """Set each dial as it is shown. A step pays the share that are right."""

    def __init__(self, count: int) -> None:
        self.observation_space = self.action_space = gs.MultiDiscrete([5] * count)

    def draw(self) -> np.ndarray:
        return self.np_random.integers(self.action_space.nvec)

    def pay(self, action: np.ndarray) -> float:
        return (action == self.shown).mean()

    def best(self) -> np.ndarray:
        return self.shown


class Budget(Listed):
    """A knapsack: buy up to 4 of six goods, whose worth varies. Overspending pays nothing."""

    observation_space = gs.Box(0, 32, (7,))
    action_space = gs.MultiDiscrete([5] * 6)
    prices = np.array([1, 3, 2, 1, 2, 3])

    def draw(self) -> np.ndarray:
        worth = self.prices * self.np_random.random(6)
        return np.float32([*worth, self.np_random.integers(12, 33)])

    def pay(self, action: np.ndarray) -> np.ndarray:
        return (action @ self.shown[:6]) * (action @ self.prices <= self.shown[6])


class Overdraft(Budget):
    """The same, but overspending is fined at twice its amount."""

    def pay(self, action: np.ndarray) -> np.ndarray:
        return action @ self.shown[:6] - 2 * np.maximum(action @ self.prices - self.shown[6], 0)


class Hybrid(Rounds):
    """One reading calls for a gear, and the other for a throttle."""

    observation_space = gs.Box(-1, 1, (2,))
    action_space = gs.Tuple([gs.Discrete(3), gs.Box(-1, 1, (1,))])

    def pay(self, action: tuple) -> float:
        gear, throttle = self.best()
        return (action[0] == gear) - abs(action[1] - throttle).item()

    def best(self) -> tuple:
        return min(int(1.5 * (self.shown[0] + 1)), 2), self.shown[1:]


class Gearbox(Rounds):
    """Give a force at the least cost. Each gear needs another throttle, and suits another speed."""

    observation_space = gs.Box(-1, 1, (2,))
    action_space = gs.Dict(gear=gs.Discrete(3), throttle=gs.Box(-1, 1, (1,)))
    ratios, speeds = np.array([-1.2, 1.0, 2.5]), np.array([-0.7, 0, 0.7])

    def pay(self, action: dict) -> float:
        force, speed = self.shown
        error = self.ratios[action["gear"]] * action["throttle"][0] - force
        return -abs(error) - abs(speed - self.speeds[action["gear"]])

    def best(self) -> dict:
        gear = int(np.abs(self.shown[1] - self.speeds).argmin())
        return {"gear": gear, "throttle": self.shown[:1] / np.float32(self.ratios[gear])}


class Camera(gym.Env):
    """A picture has a bar where the cart should be. Only a sensor says where it is."""

    steps = 20
    action_space = gs.Discrete(3)
    observation_space = gs.Dict(
        image=gs.Box(0, 255, (84, 84, 3), np.uint8), place=gs.Box(0, 1, (1,))
    )

    def reset(self, *, seed: int | None = None, options: None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.target, self.place = self.np_random.uniform(0.1, 0.9, 2)
        is_bar = np.abs(np.arange(84) - int(84 * self.target)) <= 1
        self.image = np.broadcast_to(np.uint8(255) * is_bar[:, None], (84, 84, 3)).copy()
        return {"image": self.image, "place": np.float32([self.place])}, {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict]:
        self.place = min(max(self.place + 0.05 * (action - 1), 0), 1)
        obs = {"image": self.image, "place": np.float32([self.place])}
        return obs, -abs(self.place - self.target), False, False, {}

    def best(self) -> int:
        return 1 + int(np.clip(round((self.target - self.place) / 0.05), -1, 1))


class Bits(gym.Env):
    """Flip one bit at a time, until all match the goal (Andrychowicz et al., 2017)."""

    def __init__(self, count: int = 15) -> None:
        self.steps, self.action_space = count, gs.Discrete(count)
        names = "observation", "achieved_goal", "desired_goal"
        self.observation_space = gs.Dict(dict.fromkeys(names, gs.MultiBinary(count)))

    def compute_reward(self, achieved: np.ndarray, desired: np.ndarray, info: Any) -> np.ndarray:
        return -(achieved != desired).any(-1).astype(np.float32)

    def _obs(self) -> dict:
        bits = self.bits.copy()
        return {"observation": bits, "achieved_goal": bits, "desired_goal": self.goal}

    def reset(self, *, seed: int | None = None, options: None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.bits, self.goal = self.np_random.integers(2, size=(2, self.steps), dtype=np.int8)
        return self._obs(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict]:
        self.bits[action] ^= 1
        reward = float(self.compute_reward(self.bits, self.goal, {}))
        return self._obs(), reward, reward == 0, False, {"is_success": reward == 0}

    def best(self) -> int:
        return int((self.bits != self.goal).argmax())


class Couplings(Listed):
    """Eight selectors, each with a pull from the readings and a random table with every other."""

    observation_space = gs.Box(-1, 1, (4,))
    action_space = gs.MultiDiscrete([3] * 8)

    def __init__(self, number: int) -> None:
        rng = np.random.default_rng(number)
        self.pulls, self.tables = rng.normal(size=(8, 3, 4)), rng.normal(0, 0.4, (8, 8, 3, 3))

    def pay(self, action: np.ndarray) -> np.ndarray:
        one, other = np.triu_indices(8, 1)
        together = self.tables[one, other, action[..., one], action[..., other]].sum(-1)
        return together + (self.pulls @ self.shown)[np.arange(8), action].sum(-1)


class Crews(Listed):
    """Give five jobs to six crews. Each may do only some, and one with two jobs does neither."""

    observation_space = gs.Box(0, 1, (30,))
    action_space = gs.MultiDiscrete([6] * 5)

    def __init__(self, number: int) -> None:
        self.skill = np.random.default_rng(number).uniform(0.2, 1, (5, 6))

    def draw(self) -> np.ndarray:
        may = self.np_random.random((5, 6)) < 0.5
        may[np.arange(5), self.np_random.integers(6, size=5)] = True
        return may.ravel().astype(np.float32)

    def info(self) -> dict:
        return {"action_mask": tuple(self.shown.reshape(5, 6).astype(np.int8))}

    def pay(self, action: np.ndarray) -> np.ndarray:
        is_alone = (action[..., None] == action[..., None, :]).sum(-1) == 1
        is_allowed = self.shown.reshape(5, 6)[np.arange(5), action].all(-1)
        return np.where(is_allowed, (self.skill[np.arange(5), action] * is_alone).sum(-1), -100)


class Generators(Rounds):
    """Meet a demand with three generators. One that is on has a fixed cost, and a quadratic one."""

    observation_space = gs.Box(-1, 1, (2,))
    action_space = gs.Dict(on=gs.MultiBinary(3), power=gs.Box(0, 1, (3,)))
    shortfall_cost = 4

    def __init__(self, number: int) -> None:
        self.fixed, self.running = np.random.default_rng(number).uniform(0.2, 1, (2, 3))

    def pay(self, action: dict) -> float:
        demand, fuel = 1 + self.shown * (0.8, 0.5)
        power = action["on"] * action["power"]
        cost = action["on"] @ self.fixed + fuel * self.running @ np.square(power)
        return -cost - self.shortfall_cost * abs(demand - power.sum())

    def best(self) -> dict:
        """All that are on have the same marginal cost, which is searched for."""
        powers = np.float32(np.linspace(0, 1, 200)[:, None] / self.running).clip(0, 1)
        demand, options = 1 + 0.8 * self.shown[0], []
        for on in np.array(list(itertools.product((0, 1), repeat=3)), np.int8):
            options.append({"on": on, "power": powers[np.abs(powers @ on - demand).argmin()]})
        return max(options, key=self.pay)


class Servers(gym.Env):
    """SysAdmin (Guestrin et al., 2003): a ring in which failures spread. Restarts cost more, the
    more there are at once.
    """

    steps, count = 40, 8
    observation_space = action_space = gs.MultiBinary(8)

    def __init__(self, number: int) -> None:
        rng = np.random.default_rng(number)
        self.worth, self.cost = rng.uniform(0.2, 1, self.count), rng.uniform(0.4, 1)

    def up_next(self, up: np.ndarray, restart: np.ndarray) -> np.ndarray:
        return np.where(restart, 1, up * (0.6 + 0.3 * np.roll(up, 1, -1)))

    def pay(self, up: np.ndarray, restart: np.ndarray) -> np.ndarray:
        return (up * (1 - restart)) @ self.worth - self.cost * restart.sum(-1) ** 2

    def reset(self, *, seed: int | None = None, options: None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.up = self.np_random.integers(2, size=self.count, dtype=np.int8)
        return self.up, {}

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict]:
        reward = float(self.pay(self.up, action))
        self.up = (self.np_random.random(self.count) < self.up_next(self.up, action)).astype(
            np.int8
        )
        return self.up, reward, False, False, {}

    @functools.cached_property
    def table(self) -> dict[bytes, np.ndarray]:
        """The best action for the long run, by value iteration."""
        rows = np.array(list(itertools.product((0, 1), repeat=self.count)), np.int8)
        moves = np.ones((len(rows), len(rows), 1), np.float32)
        for chance in np.moveaxis(self.up_next(rows[:, None], rows), 2, 0):
            both = np.float32(np.stack([1 - chance, chance], 2))
            moves = (moves[..., None] * both[:, :, None]).reshape(len(rows), len(rows), -1)
        rewards, values = self.pay(rows[:, None], rows), np.zeros(len(rows), np.float32)
        for _ in range(self.steps):
            q = rewards + moves @ values
            values = np.float32(q.max(1))
        return {row.tobytes(): rows[at] for row, at in zip(rows, q.argmax(1), strict=True)}

    def best(self) -> np.ndarray:
        return self.table[self.up.tobytes()]
