"""What an environment may not return."""

import numpy as np

from nfq.envs.base import Outcome
from nfq.spaces.observations import Fault, Spaces


def find_fault(spaces: Spaces, outcome: Outcome) -> Fault | None:
    is_finite = np.isfinite(outcome.reward)
    if np.count_nonzero(is_finite) == len(is_finite):  # a quarter of the time that all() takes
        return spaces.find_fault(outcome.raw)
    row = int(is_finite.argmin())
    reward = outcome.reward[row]
    return Fault(row, f"reward is {reward} (NaN, inf and values beyond float32 are refused)")
