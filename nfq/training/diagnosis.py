"""Whether a fit has gone well, and its metrics."""

from typing import cast

import numpy as np

from nfq.engines.fitter import Fitter
from nfq.engines.job import Statistics
from nfq.training.records import Metrics, Record

# In the network's units, as a multiple of the largest value that the rewards allow.
DIVERGED_FROM = 1e4


def has_diverged(fitter: Fitter, positions: np.ndarray, found: Statistics) -> np.ndarray:
    params = fitter.averaged.take(positions)
    allowed = params.to_outputs(fitter.scaler.value_bounds()[positions])
    limit = DIVERGED_FROM * np.abs(allowed).max(1, initial=1)
    is_finite = np.isfinite([found.q_min, found.q_max, *found.losses.values()]).all(0)
    is_finite &= np.isfinite(params.weights).all(1)
    return ~(is_finite & (np.abs(found.q_mean) < limit))


def fit_metrics(
    fitter: Fitter, positions: np.ndarray, found: Statistics, diverged: np.ndarray
) -> Metrics:
    params = fitter.learner.params
    offset, scale = params.value_offset[positions], params.value_scale[positions]
    q_mean, q_min, q_max = offset + scale * np.array([found.q_mean, found.q_min, found.q_max])
    has_masks = fitter.buffer.rows.mask.size > 0
    excess = fitter.scaler.excess(
        positions, np.c_[q_min, q_max], fitter.method.advantage, has_masks
    )
    columns = {
        "train/loss": next(iter(found.losses.values())),
        "train/q_mean": q_mean,
        "train/q_min": q_min,
        "train/q_max": q_max,
        "train/q_excess": excess,
        **found.losses,
    }
    metrics: Metrics = {}
    for at, position in enumerate(positions.tolist()):
        values = cast(Record, {tag: float(column[at]) for tag, column in columns.items()})
        metrics[position] = {"train/diverged": 1} if diverged[at] else values
    return metrics
