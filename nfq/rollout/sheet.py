"""The rows of one round of collecting, while they are being filled in."""

from typing import NamedTuple

import numpy as np

from nfq.replay.rows import Rows, empty_rows
from nfq.spaces.observations import Spaces


class Sheet(NamedTuple):
    rows: Rows[np.ndarray]
    drawn: np.ndarray  # each step's part of `Exploration.plan`
    near: float  # see `small_noise`
    is_greedy: np.ndarray
    is_last: np.ndarray  # in its episode

    @classmethod
    def blank(cls, spaces: Spaces, mask_width: int, drawn: np.ndarray, near: float) -> "Sheet":
        count = len(drawn)
        rows = empty_rows((count,), spaces.features, mask_width, spaces.head, spaces.dtype)
        return cls(rows, drawn, near, np.zeros(count, bool), np.zeros(count, bool))
