"""The rows that were collected during a fit. They join the buffer as the next iteration begins.

So an iteration replaces old rows before it reads any, which a checkpoint relies on.
"""

import numpy as np

from nfq.base.archive import Arrays
from nfq.engines.fitter import Fitter
from nfq.replay.buffer import SAVED_NAMES
from nfq.replay.rows import empty_rows
from nfq.training.source import Experience


class WaitingRows:
    def __init__(self, fitter: Fitter) -> None:
        spaces, shape = fitter.spaces, (fitter.config.num_seeds, fitter.config.new_rows)
        mask_width = fitter.buffer.rows.mask.shape[2]
        self.rows = empty_rows(shape, spaces.features, mask_width, spaces.head, spaces.dtype)
        self.follows = np.zeros(shape, bool)

    def state(self) -> Arrays:
        columns = zip(SAVED_NAMES, self.rows, strict=True)
        return {f"waiting/{name}": x for name, x in columns} | {"waiting/follows": self.follows}

    def put(self, positions: np.ndarray, experience: Experience) -> None:
        for column, values in zip(self.rows, experience.rows, strict=True):
            column[positions] = values
        self.follows[positions] = experience.follows

    def take(self, positions: np.ndarray) -> Experience:
        return Experience(self.rows.at(positions), self.follows[positions], {})
