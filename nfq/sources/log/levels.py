"""Finds the states of a log whose readings have a few levels, also where noise lies on those."""

from collections.abc import Iterator

import numpy as np

from nfq.counts.grid import REPEATS, Grid, has_levels, is_blind_guess
from nfq.replay.rows import Rows

BINS = 1000
SEPARATION = 6  # between two levels, in standard deviations of the noise
OUTLIERS = 0.05  # the most of a noise's values that may lie far out in its tails
FEW_ROWS = 400  # in which noise that was rounded no longer repeats its values


def noisy_readings(obs: np.ndarray) -> Iterator[np.ndarray]:
    """[features]: those that seldom repeat a value, and then also those that may be rounded."""
    seldom_repeats = ~has_levels(obs)
    yield seldom_repeats
    may_be_rounded = ~has_levels(obs[:: len(obs) // FEW_ROWS + 1])
    if (may_be_rounded & ~seldom_repeats).any():
        yield seldom_repeats | may_be_rounded


def without_noise(rows: Rows[np.ndarray], is_noisy: np.ndarray) -> list[np.ndarray] | None:
    """The states before and after each step, or None if anything predicts what was left out."""
    if not is_noisy.any():
        return [rows.obs, rows.next_obs]
    is_only_noise = Grid.fit(lambda at: (rows.obs[at], rows.next_obs[at]), rows.action).gain == 0
    found = {}
    for column in np.flatnonzero(is_noisy):
        readings = np.stack([rows.obs[:, column], rows.next_obs[:, column]])
        levels = nearest_levels(readings.ravel()).reshape(readings.shape)
        if is_only_noise[column] and np.mean(levels != np.median(levels)) < OUTLIERS:
            levels[:] = readings.mean()
        noise, next_noise = readings - levels
        if not is_blind_guess(next_noise - noise, next_noise):
            return None
        found[column] = levels
    states, next_states = rows.obs.copy(), rows.next_obs.copy()
    for column, levels in found.items():
        states[:, column], next_states[:, column] = levels

    def taken_apart(at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        before = beside_noise(states[at], rows.obs[at])
        after = beside_noise(next_states[at], rows.next_obs[at])
        return before, after

    _, noise_gain = np.split(Grid.fit(taken_apart, rows.action).gain, 2)
    is_predicted = noise_gain > 0
    return None if is_predicted[is_noisy].any() else [states, next_states]


def beside_noise(states: np.ndarray, readings: np.ndarray) -> np.ndarray:
    """[N, 2 * features]. The noise has columns of its own, so that each is scaled by itself."""
    return np.hstack([states, readings - states])


def nearest_levels(values: np.ndarray) -> np.ndarray:
    """Joins the two closest groups of values, until all stand well apart (centroid linkage)."""
    lowest = float(values.min())
    offsets = values.astype(float) - lowest
    bins = np.digitize(offsets, np.linspace(0, offsets.max(), BINS))
    _, group, counts = np.unique(bins, return_inverse=True, return_counts=True)
    means = np.bincount(group, offsets) / counts
    squares = np.square(offsets - means[group]).sum()
    while len(means) > 1:
        at = int(np.diff(means).argmin())
        pair, distance = slice(at, at + 2), means[at + 1] - means[at]
        is_apart = distance > SEPARATION * np.sqrt(squares / len(values))
        if is_apart and len(means) * REPEATS <= len(values):
            break
        squares += distance**2 * counts[pair].prod() / counts[pair].sum()
        means[at], counts[at] = np.average(means[pair], weights=counts[pair]), counts[pair].sum()
        means, counts = np.delete(means, at + 1), np.delete(counts, at + 1)
    borders = (means[:-1] + means[1:]) / 2
    return lowest + means[np.digitize(offsets, borders)]
