"""Stock keeping: a stochastic task that never ends, with an exact optimum."""

import math

import gymnasium as gym
import numpy as np

SHELF, LARGEST_ORDER, MEAN_DEMAND = 20, 10, 4
PRICE, UNIT_COST, ORDER_COST, HOLDING_COST = 4.0, 2.0, 5.0, 0.2


def day(stock: int, order: int, demand: int) -> tuple[int, float]:
    """The stock that is left, and the profit. An order comes overnight, as far as there is room."""
    sold = min(stock, demand)
    left = min(stock - sold + order, SHELF)
    cost = UNIT_COST * order + HOLDING_COST * left + (ORDER_COST if order else 0)
    return left, PRICE * sold - cost


class Stock(gym.Env):
    observation_space = gym.spaces.Box(0, SHELF, (1,))
    action_space = gym.spaces.Discrete(LARGEST_ORDER + 1)

    def reset(self, *, seed: int | None = None, options: None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.stock = 0
        return np.float32([self.stock]), {}

    def step(self, order: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.stock, profit = day(self.stock, order, self.np_random.poisson(MEAN_DEMAND))
        return np.float32([self.stock]), profit, False, False, {}


def daily_profit(orders: list[int] | None = None) -> float:
    """In the long run, for an order at each level of stock, or for the best policy.

    Value iteration: after many days, one more adds the daily profit to every state's value.
    """
    moves = np.zeros((SHELF + 1, LARGEST_ORDER + 1, SHELF + 1))
    profits = np.zeros(moves.shape[:2])
    for stock, order, demand in np.ndindex(*profits.shape, 40):
        chance = math.exp(-MEAN_DEMAND) * MEAN_DEMAND**demand / math.factorial(demand)
        left, profit = day(stock, order, demand)
        moves[stock, order, left] += chance
        profits[stock, order] += chance * profit
    values = np.zeros(SHELF + 1)
    for _ in range(1000):
        q = profits + moves @ values
        before, values = values, q.max(1) if orders is None else q[np.arange(SHELF + 1), orders]
    return float(values[0] - before[0])


gym.register("Stock-v0", Stock)
