"""From estimates of a policy's gain over the logged controller to a verdict."""

from typing import NamedTuple

import numpy as np

SAMPLES = 8
STUDENT_T = 2.365  # two-sided 95%, with SAMPLES - 1 degrees of freedom
ENOUGH_COVERAGE = 0.9


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @classmethod
    def of(cls, samples: np.ndarray, other_error: float = 0.0) -> "Estimate":
        """From bootstrap samples, and the standard error of what they leave out."""
        value = float(samples.mean())
        margin = STUDENT_T * float(np.hypot(samples.std(ddof=1), other_error))
        return cls(value, value - margin, value + margin)

    @property
    def verdict(self) -> str:
        if self.low > 0:
            return "better"
        return "worse" if self.high < 0 else "unknown"

    def hull(self, other: "Estimate") -> "Estimate":
        """What either allows."""
        value = (self.value + other.value) / 2
        return Estimate(value, min(self.low, other.low), max(self.high, other.high))

    def widened(self, margin: float) -> "Estimate":
        return Estimate(self.value, self.low - margin, self.high + margin)
