"""Ridge regression on a log, kept as sums for each block of time.

Any weighting of the blocks is then one small solve, which makes ensembles and held-out tests cheap.
"""

from collections.abc import Callable

import numpy as np

from nfq.sources.plant.recording import BLOCKS, Recording

ROWS_AT_ONCE = 4096

Columns = Callable[[np.ndarray], np.ndarray]  # steps [N] -> [N, columns]


class Regression:
    def __init__(
        self, recording: Recording, steps: np.ndarray, inputs: Columns, outputs: Columns
    ) -> None:
        width = inputs(steps[:1]).shape[1]
        self.squares = np.zeros((BLOCKS, width, width))
        self.products = np.zeros((BLOCKS, width, outputs(steps[:1]).shape[1]))
        for block in range(BLOCKS):
            mine = steps[recording.block[steps] == block]
            for start in range(0, len(mine), ROWS_AT_ONCE):
                part = mine[start : start + ROWS_AT_ONCE]
                x = inputs(part)
                self.squares[block] += x.T @ x
                self.products[block] += x.T @ outputs(part)
        self.rows = len(steps)

    def solve(self, ridge: np.ndarray | float, weights: np.ndarray | None = None) -> np.ndarray:
        """[inputs, outputs]. `ridge` is for each row, and `weights` are the blocks'."""
        weights = np.ones(BLOCKS) if weights is None else weights
        squares = np.tensordot(weights, self.squares, 1)
        squares[np.diag_indices_from(squares)] += self.rows * ridge
        return np.linalg.solve(squares, np.tensordot(weights, self.products, 1))
