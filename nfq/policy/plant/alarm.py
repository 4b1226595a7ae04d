"""Tells when a plant's controller should give way to another. Arrays are [lanes, ...]."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

QUIET = -1


class Watch(NamedTuple):
    readings: np.ndarray
    still: np.ndarray  # the rows for which each reading has not changed
    means: np.ndarray  # moving averages of the probes
    sizes: np.ndarray  # the same of their absolute values
    cause: np.ndarray  # [lanes]: QUIET, or the first reason that there was, as a place in `reasons`

    @property
    def measures(self) -> np.ndarray:
        """What cancels out of a probe's mean is its swing."""
        drifts = np.abs(self.means)
        return np.hstack([self.still, self.sizes - drifts, drifts])


@dataclass(eq=False)
class Alarm:
    """A *probe* is an error, a move or a surprise of the model."""

    probes: np.ndarray  # [the law's inputs, probes]
    rate: float  # of the moving averages
    limits: np.ndarray  # for each of `Watch.measures`
    reasons: list[str]  # for each of them too

    def start(self, readings: np.ndarray) -> Watch:
        zeros = np.zeros((len(readings), self.probes.shape[1]), np.float32)
        still = np.zeros(readings.shape, np.float32)
        return Watch(readings, still, zeros, zeros, np.full(len(readings), QUIET))

    def observe(self, watch: Watch, readings: np.ndarray, inputs: np.ndarray) -> Watch:
        probes = inputs @ self.probes
        watch = watch._replace(
            readings=readings,
            still=np.where(readings == watch.readings, watch.still + 1, 0),
            means=watch.means + self.rate * (probes - watch.means),
            sizes=watch.sizes + self.rate * (np.abs(probes) - watch.sizes),
        )
        is_over = watch.measures > self.limits
        is_first = (watch.cause == QUIET) & is_over.any(1)
        return watch._replace(cause=np.where(is_first, is_over.argmax(1), watch.cause))
