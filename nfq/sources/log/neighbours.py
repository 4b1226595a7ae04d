"""A model made of the log's own rows: a step goes on as the most similar logged ones did.

It only ever averages real rewards, so it cannot diverge, and it fails in other ways than a network.
With states that repeat, it is the table of counted transitions (Ormoneit and Sen, 2002).
"""

import math

import numpy as np

from nfq.policy.policy import Policy
from nfq.replay.scaling import HORIZONS, horizon
from nfq.sources.log.logged import Logged, distinct
from nfq.spaces.enumerated import Enumerated

NEIGHBOURS = 3
WELL_KNOWN = 10  # rows
MOST_CELLS = 20_000  # the search takes their number squared
QUERIES_AT_ONCE = 256


def start_values(policy: Policy, data: Logged, weights: np.ndarray) -> np.ndarray:
    """[samples, episodes]: the policy's value at each start. `weights` are [samples, N]."""
    actions, next_actions = data.choices(policy), data.choices(policy, after=True)
    return _start_values(data, weights, actions, next_actions, policy.gamma)


def loggers_start_values(data: Logged, weights: np.ndarray, gamma: float) -> np.ndarray:
    """The same for the logged controller. Where the log ends, it acts as in the nearest state."""
    rows, place = data.rows.at(0), _Places(data)
    ends = np.flatnonzero(~data.goes_on)
    sample = np.arange(len(rows.obs))[:: math.ceil(len(rows.obs) / MOST_CELLS)]
    nearest = _nearest(place.scaled(rows.obs[sample]), place.scaled(rows.next_obs[ends]))[:, 0]
    next_actions = np.roll(rows.action, -1, axis=0)
    next_actions[ends] = rows.action[sample[nearest]]
    return _start_values(data, weights, rows.action, next_actions, gamma)


def _start_values(
    data: Logged, weights: np.ndarray, actions: np.ndarray, next_actions: np.ndarray, gamma: float
) -> np.ndarray:
    """Of a controller that takes these actions in each row's state and next state."""
    rows, starts = data.rows.at(0), data.starts
    place = _Places(data)
    # A cell is a distinct pair of state and action.
    cells, cell_of_row = _distinct(place(rows.obs, rows.action))
    kept = np.arange(len(cells))[:: math.ceil(len(cells) / MOST_CELLS)]
    mine = np.flatnonzero(np.isin(cell_of_row, kept))
    cell_of_row = np.searchsorted(kept, cell_of_row[mine])

    after = place(rows.next_obs[mine], next_actions[mine])
    first = place(rows.obs[starts], actions[starts])
    queries, query_of = _distinct(np.vstack([after, first]))
    near = _nearest(cells[kept], queries)
    mix = np.bincount(cell_of_row)[near].astype(float)
    # A cell of a few rows may lead only to itself, so only a well-known one stands alone.
    mix[(cells[kept][near[:, 0]] == queries).all(1) & (mix[:, 0] >= WELL_KNOWN), 1:] = 0
    mix /= mix.sum(1, keepdims=True)

    def at_queries(values: np.ndarray) -> np.ndarray:
        return np.einsum("qn,qn->q", mix, values[near])[query_of]

    found = []
    for weight in weights[:, mine] + 1e-3:  # so that every cell keeps a mean
        share = weight / np.bincount(cell_of_row, weight)[cell_of_row]
        rewards = np.bincount(cell_of_row, share * rows.reward[mine])
        discounts, values = share * rows.discount[mine], rewards
        for _ in range(math.ceil(HORIZONS * horizon(gamma))):
            following = at_queries(values)[: len(mine)]
            values, old = rewards + np.bincount(cell_of_row, discounts * following), values
            if np.abs(values - old).max() <= 1e-5 * np.abs(values).max():
                break
        found.append(at_queries(values)[len(mine) :])
    return np.array(found)


class _Places:
    """Puts a state and an action in one space. Another action lies one standard deviation off."""

    def __init__(self, data: Logged) -> None:
        obs, self.head = data.rows.obs[0], data.spaces.head
        spread = np.where(data.spaces.is_amount(), obs.std(0), 1)
        self.mean, self.gain = obs.mean(0), 1 / np.where(spread > 0, spread, np.inf)

    def scaled(self, states: np.ndarray) -> np.ndarray:
        return (states - self.mean) * self.gain

    def __call__(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        unit = math.sqrt(0.5) if isinstance(self.head, Enumerated) else 2
        parts = self.scaled(states), unit * self.head.as_features(actions)
        return np.hstack(parts, dtype=np.float32)


def _distinct(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    firsts, places = distinct(points)
    return points[firsts], places


def _nearest(points: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """[queries, NEIGHBOURS], the nearest first."""
    found = np.zeros((len(queries), NEIGHBOURS), int)
    halves = np.square(points).sum(1) / 2
    for start in range(0, len(queries), QUERIES_AT_ONCE):
        part, mine = queries[start : start + QUERIES_AT_ONCE], found[start:][:QUERIES_AT_ONCE]
        distances = halves - part @ points.T  # half the square, less a constant for each query
        for rank in range(NEIGHBOURS):
            mine[:, rank] = distances.argmin(1)
            distances[np.arange(len(part)), mine[:, rank]] = np.inf
    return found
