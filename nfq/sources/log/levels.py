"""Finds the states of a log whose readings have a few levels, also where noise lies on those."""

import numpy as np

from nfq.counts.grid import REPEATS, Grid, has_levels
from nfq.replay.rows import Rows

BINS = 1000
SEPARATION = 6  # between two levels, in standard deviations of the noise


def without_noise(rows: Rows[np.ndarray]) -> tuple[np.ndarray, np.ndarray] | None:
    """The states before and after each step, or None if anything predicts what was left out.

    A reading that is nothing but noise has one level.
    """
    is_noisy = ~has_levels(rows.obs)
    if not is_noisy.any():
        return rows.obs, rows.next_obs
    readings = np.vstack([rows.obs, rows.next_obs])
    levels = readings.copy()
    for column in np.flatnonzero(is_noisy):
        levels[:, column] = nearest_levels(readings[:, column])
    noise = (readings - levels)[:, is_noisy]
    before, after = np.split(np.hstack([levels, noise]), 2)
    grid = Grid.fit(lambda at: (before[at], after[at]), rows.action)
    if grid.gain[len(is_noisy) :].any():
        return None
    states, next_states = np.split(levels, 2)
    return states, next_states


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
