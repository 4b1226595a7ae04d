"""From estimates of a policy's gain over the logged controller to a verdict."""

from typing import NamedTuple

import numpy as np

from nfq.training.records import Verdict

SAMPLES = 8
STUDENT_T = 2.365  # two-sided 95%, with SAMPLES - 1 degrees of freedom
ENOUGH_COVERAGE = 0.9
# Resampling shows luck, but not what all the samples get wrong alike. This share of the log's own
# return allows for that.
SHARED_ERROR = 0.03


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @classmethod
    def of(cls, samples: np.ndarray) -> "Estimate":
        """From bootstrap samples."""
        value = float(samples.mean())
        margin = STUDENT_T * float(samples.std(ddof=1))
        return cls(value, value - margin, value + margin)

    @property
    def verdict(self) -> Verdict:
        if self.low > 0:
            return "better"
        return "worse" if self.high < 0 else "unknown"

    def hull(self, other: "Estimate") -> "Estimate":
        """What either allows."""
        value = (self.value + other.value) / 2
        return Estimate(value, min(self.low, other.low), max(self.high, other.high))

    def stretched_to_half(self) -> "Estimate":
        """A log shows a gain's sign better than its size, which is mostly overrated."""
        return Estimate(self.value, min(self.low, self.low / 2), max(self.high, self.high / 2))

    def widened(self, margin: float) -> "Estimate":
        return Estimate(self.value, self.low - margin, self.high + margin)


class Findings(NamedTuple):
    value: Estimate  # the policy's own
    gain: Estimate
    by_fqe: Estimate  # the two gains that it rests on
    by_model: Estimate
    coverage: float  # the share of states in which the log shows what the policy's action does
