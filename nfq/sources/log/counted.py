"""The counted model of a log whose states recur: what each action has led to in each of them."""

import math
from typing import NamedTuple

import numpy as np

from nfq.base import seeding
from nfq.config import Config
from nfq.counts.graph import Graph
from nfq.counts.grid import REPEATS
from nfq.counts.noise import steady_rewards
from nfq.replay.scaling import HORIZONS, horizon
from nfq.sources.log import levels, regression
from nfq.sources.log.logged import Logged, distinct

MOST_STATES = 2000  # a guard's network could not tell more apart
PRIOR_STEPS = 3  # the weight of a wider group's variance, in that of a narrower one
OUTLIER = 3  # standard deviations
ROUNDING = 1e-9


class Outcomes(NamedTuple):
    """Of a step's reward plus the value that follows it. Each is [states, actions]."""

    mean: np.ndarray
    variance: np.ndarray  # of one step


class CountedModel:
    """A policy is [states, actions], its chances. Where it takes an action that was never tried,
    the model follows the logger. A state where nothing was tried leads on to an average one.
    """

    def __init__(self, data: Logged, before: np.ndarray, after: np.ndarray, gamma: float) -> None:
        """`before` and `after` are each step's states, without the noise on their readings."""
        rows, self.actions = data.rows.at(0), data.spaces.head.width
        self.horizon = horizon(gamma)
        self.gamma = 1 - 1 / self.horizon
        both = np.vstack([before, after])
        firsts, cells = distinct(both)
        cell, next_cell = np.split(cells, 2)
        # With gamma 0 every row looks like an ending, which is all the same.
        self.graph = graph = Graph(cell, rows.action, next_cell, rows.discount == 0, self.actions)
        self.states = both[firsts[graph.cells]]
        self.starts = np.bincount(graph.node_of_step[data.starts], minlength=len(self.states))
        self.tries = graph.tries.T
        self.visits = self.tries.sum(1)
        self.logger = self.tries / np.maximum(self.visits, 1)[:, None]
        self.edge_action, self.edge_state = np.divmod(graph.pair_of_edge, len(self.states))

        self.mean_reward = float(rows.reward.mean(dtype=float))
        self.edge_reward = steady_rewards(graph, rows.reward.astype(float))
        means = np.bincount(graph.edge_of_step, rows.reward) / graph.edge_counts
        squares = np.square(rows.reward - means[graph.edge_of_step])
        self.edge_noise = np.bincount(graph.edge_of_step, squares) / graph.edge_counts
        self.reward = graph.mean(self.edge_reward).T

    def _as_tried(self, policy: np.ndarray) -> np.ndarray:
        tried = np.where(self.tries, policy, 0)
        return tried + (1 - tried.sum(1, keepdims=True)) * self.logger

    def _edge_chances(self, policy: np.ndarray) -> np.ndarray:
        return self.graph.chances * policy[self.edge_state, self.edge_action]

    def sweep(
        self, policy: np.ndarray, values: np.ndarray, horizons: float, bonus: np.ndarray | float = 0
    ) -> np.ndarray:
        """The policy's values, a further so many horizons on. Each state also pays its `bonus`."""
        policy, is_new = self._as_tried(policy), self.visits == 0
        reward = np.where(is_new, self.mean_reward, (policy * self.reward).sum(1)) + bonus
        chances, average = self._edge_chances(policy), self.visits / self.visits.sum()
        for _ in range(math.ceil(horizons * self.horizon)):
            following = np.append(values, 0)[self.graph.target_of_edge]
            onward = np.bincount(self.edge_state, chances * following, len(values))
            onward[is_new] = average @ values
            values = reward + self.gamma * onward
        return values

    def values(self, policy: np.ndarray) -> np.ndarray:
        return self.sweep(policy, np.zeros(len(self.states)), HORIZONS)

    def occupancy(self, policy: np.ndarray) -> np.ndarray:
        """[states]: the discounted time spent in each, from the log's starts."""
        chances = self._edge_chances(self._as_tried(policy))
        average, is_new = self.visits / self.visits.sum(), self.visits == 0
        share, total = self.starts / self.starts.sum(), np.zeros(len(self.states))
        for _ in range(math.ceil(HORIZONS * self.horizon)):
            total += share
            flows = chances * share[self.edge_state]
            arrived = np.bincount(self.graph.target_of_edge, flows, len(share) + 1)[:-1]
            share = self.gamma * (arrived + share[is_new].sum() * average)
        return total

    def outcomes(self, values: np.ndarray) -> Outcomes:
        """The variance of a few tries leans on their state's, and that on the whole log's."""
        graph = self.graph
        by_edge = self.edge_reward + self.gamma * np.append(values, 0)[graph.target_of_edge]
        mean = graph.mean(by_edge).T
        deviation = by_edge - mean[self.edge_state, self.edge_action]
        squares = self.tries * graph.mean(np.square(deviation) + self.edge_noise).T
        freedom = np.maximum(self.tries - 1, 0)
        of_log = squares.sum() / max(freedom.sum(), 1)
        of_state = (squares.sum(1) + PRIOR_STEPS * of_log) / (freedom.sum(1) + PRIOR_STEPS)
        variance = (squares + PRIOR_STEPS * of_state[:, None]) / (freedom + PRIOR_STEPS)
        return Outcomes(mean, variance)


def count(helper: Config, data: Logged, gamma: float) -> CountedModel | None:
    """None unless the states recur, but for noise that is shown to decide nothing."""
    rows = data.rows.at(0)
    for is_noisy in levels.noisy_readings(rows.obs):
        if (states := levels.without_noise(rows, is_noisy)) is None:
            return None
        before, after = states
        if len(distinct(before)[0]) <= min(MOST_STATES, len(before) / REPEATS):
            model = CountedModel(data, before, after, gamma)
            if is_noisy.any() and _misses_something(helper, data, model):
                return None
            return model
    return None


def _misses_something(helper: Config, data: Logged, model: CountedModel) -> bool:
    """Whether the noise foretells a step's outcome, or the logger's action.

    An input that nothing predicts may still decide the reward, as a day's price does. If the
    logger acted on it, the counts would give its actions the credit.
    """
    rows, graph = data.rows.at(0), model.graph
    inputs = levels.beside_noise(model.states[graph.node_of_step], rows.obs)
    rng = seeding.generator(0, seeding.Purpose.LOG, seeding.LogStream.FORETELLING)

    values = np.append(model.values(model.logger), 0)
    outcome = rows.reward + model.gamma * values[graph.target_of_edge[graph.edge_of_step]]
    pair = graph.pair_of_edge[graph.edge_of_step]
    surprise = _centred(outcome, pair)
    if surprise.std() > ROUNDING * np.abs(outcome).max():
        limit = OUTLIER * surprise.std()
        surprise = _centred(surprise.clip(-limit, limit), pair)
        if regression.can_foretell(helper, inputs, rows.action, surprise, rng):
            return True

    is_favourite = rows.action == model.tries.argmax(1)[graph.node_of_step]
    surprise = _centred(is_favourite, graph.node_of_step)
    return regression.can_foretell(helper, inputs, np.zeros_like(rows.action), surprise, rng)


def _centred(figures: np.ndarray, group: np.ndarray) -> np.ndarray:
    return figures - np.bincount(group, figures)[group] / np.bincount(group)[group]
