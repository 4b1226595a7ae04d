"""A grid over the states, found from the steps so far, so that visits can be counted."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

SAMPLE = 1000  # steps
BINS = 40  # across a reading's range, at most
SMOOTH_BINS = 8  # the same where it has momentum, since finer ones hide which action matters
MOMENTUM = 0.5  # the correlation of one step's change with the next one's
FINE_BINS = 1000  # across a reading that has a few levels, so that each has its own
REPEATS = 4  # a reading has levels if it takes each value at least this often, on average
BLURS_PER_BIN = 5  # a narrower bin would tell states apart by their noise
# A reading is noise if it often changes, and guesses at it err nearly as much as blind ones.
RESTLESS, NEARLY = 0.05, 0.7

# From the numbers of some steps to the states before and after them.
States = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Grid(NamedTuple):
    gain: np.ndarray  # [features], bins for each unit. It is 0 for a reading that is only noise.
    is_exact: bool  # a cell is one state, since every reading that counts has levels

    @classmethod
    def fit(cls, states: States, action: np.ndarray) -> "Grid":
        """`action` is a whole number for each step. Most steps follow the one before."""
        sample = _sample(len(action))
        before, after = (obs.astype(float) for obs in states(sample))
        surprise = after - after[_neighbours(before, action[sample])]
        is_noise = is_blind_guess(surprise, after) & is_blind_guess(after - before, after)

        span = np.ptp(after, axis=0)
        is_levelled = has_levels(after)
        blur = np.median(np.abs(surprise), 0)
        earlier, later = states(sample - 1)
        change, change_before = after - before, later - earlier
        is_smooth = (change * change_before).sum(0) > MOMENTUM * np.square(change).sum(0)
        width = np.fmax(span / np.where(is_smooth, SMOOTH_BINS, BINS), BLURS_PER_BIN * blur)
        width = np.where(is_levelled, span / FINE_BINS, width)
        width = np.where(span > 0, width, 1 / FINE_BINS)
        return cls(np.where(is_noise, 0, 1 / width), bool((is_levelled | is_noise).all()))

    @property
    def is_lossless(self) -> bool:
        """A reading that nothing predicts may still decide the reward, as in a bandit."""
        return self.is_exact and bool(self.gain.all())

    def cells(self, obs: np.ndarray) -> np.ndarray:
        """[N, features] -> [N], a hash of each state's bins. The grid has no edge."""
        bins = np.rint(obs * self.gain).clip(-(2**31), 2**31).astype(np.int64)
        return bins @ _hash_factors(len(self.gain))


def may_be_exact(states: States, count: int) -> bool:
    """Whether the grid of so many steps could be. This spares the search for neighbours."""
    before, after = (obs.astype(float) for obs in states(_sample(count)))
    return bool((has_levels(after) | is_blind_guess(after - before, after)).all())


def _sample(count: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, SAMPLE)).astype(int)


def has_levels(obs: np.ndarray) -> np.ndarray:
    distinct = 1 + np.count_nonzero(np.diff(np.sort(obs, 0), axis=0), 0)
    return distinct * REPEATS <= len(obs)


@functools.cache
def _hash_factors(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**63, size=count)


def _neighbours(obs: np.ndarray, action: np.ndarray) -> np.ndarray:
    """For each step, the other one that took its action in the most similar state."""
    spread = obs.std(0)
    points = (obs - obs.mean(0)) / np.where(spread > 0, spread, 1)
    nearest = np.arange(len(obs))
    for value in np.unique(action):
        group = np.flatnonzero(action == value)
        distances = np.square(points[group]).sum(1) - 2 * points[group] @ points[group].T
        np.fill_diagonal(distances, np.inf)
        nearest[group] = group[distances.argmin(1)]
    return nearest


def is_blind_guess(errors: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each reading, whether the errors are like the differences of unrelated values."""
    is_restless = (errors != 0).mean(0) > RESTLESS
    squared, blind = np.square(errors).mean(0), 2 * values.var(0)
    return is_restless & (NEARLY * blind < squared) & (NEARLY * squared < blind)
