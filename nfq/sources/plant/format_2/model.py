"""An ensemble of models of a plant. Each predicts the measurements' next change from past rows.

A member is a weighted sum of terms. The linear terms are the past rows, which makes an ARX model.
The nonlinear ones are their products, which give a valve its curve and a gain its dependence on
the operating point. Setpoints are never terms: they reach the plant only through the actuators.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nfq.sources.plant.recording import BLOCKS, Recording

MOST_PRODUCTS = 60
TAIL = 0.0005  # of the log's rows. A product stops growing beyond them, as a polynomial would not.

ROWS_AT_ONCE = 4096

Columns = Callable[[np.ndarray], np.ndarray]  # steps [N] -> [N, columns]


class Terms:
    """All are in standard deviations of the log."""

    def __init__(self, recording: Recording, lags: int, is_nonlinear: bool) -> None:
        objective, self.lags, self.is_nonlinear = recording.objective, lags, is_nonlinear
        spread = recording.rows.std(0)
        self.inputs = [x for x in np.flatnonzero(spread).tolist() if x not in objective.setpoints]
        self.mean, self.spread = recording.rows.mean(0)[self.inputs], spread[self.inputs]
        ends = np.quantile(recording.rows[:, self.inputs], [TAIL, 1 - TAIL], axis=0)
        self.low, self.high = (ends - self.mean) / self.spread

        # Pairs of the signals that matter most come first.
        is_main = [x in objective.watched or x >= len(objective.columns) for x in self.inputs]
        pairs = list(itertools.combinations_with_replacement(range(len(self.inputs)), 2))
        pairs.sort(key=lambda pair: sum(is_main[signal] for signal in pair), reverse=True)
        self.first, self.second = np.array(pairs[:MOST_PRODUCTS], int).reshape(-1, 2).T
        self.cubed = np.flatnonzero(is_main)
        # Products are averaged over spans of lags, which lengthen with age.
        edges = np.unique(np.geomspace(1, lags + 2, 9).round().astype(int) - 1)
        spans = (edges[:-1, None] <= np.arange(lags + 1)) & (np.arange(lags + 1) < edges[1:, None])
        self.spans = spans / spans.sum(1, keepdims=True)
        self.linear = 1 + (lags + 1) * len(self.inputs)  # how many terms come before the products

    def __call__(self, windows: np.ndarray) -> np.ndarray:
        """[N, lags + 1 or more, row] -> [N, terms]."""
        z = (windows[:, : self.lags + 1, self.inputs] - self.mean) / self.spread
        terms = [np.ones((len(z), 1)), z]
        if self.is_nonlinear:
            z = np.minimum(np.maximum(z, self.low), self.high)
            main = z[..., self.cubed]
            terms.append(self.spans @ (z[..., self.first] * z[..., self.second]))
            terms.append(self.spans @ (main * main * main / 3))
        return np.hstack([x.reshape(len(z), -1) for x in terms])


@dataclass
class Ensemble:
    recording: Recording
    terms: Terms
    weights: np.ndarray  # [terms, members, measured]

    @property
    def members(self) -> int:
        return self.weights.shape[1]

    def changes(self, windows: np.ndarray) -> np.ndarray:
        """[N, members, measured]."""
        flat = self.terms(windows) @ self.weights.reshape(len(self.weights), -1)
        return flat.reshape(len(windows), self.members, -1)

    def residuals(self) -> np.ndarray:
        """[steps, members, measured]: the noise and the disturbances, as each member sees them."""
        recording, measured = self.recording, self.recording.objective.measured
        parts = np.array_split(recording.steps, len(recording.steps) // 2048 + 1)
        predicted = [self.changes(recording.windows(steps, self.terms.lags)) for steps in parts]
        return (recording.after - recording.rows)[:, None, measured] - np.concatenate(predicted)

    def following(self, windows: np.ndarray, steps: np.ndarray, change: np.ndarray) -> np.ndarray:
        """[N, row]: the measurements after a change, the log's given columns, and the positions."""
        recording, objective = self.recording, self.recording.objective
        after = windows[:, 0].copy()
        after[:, objective.measured] += change
        after[:, objective.given] = recording.after[steps[:, None], objective.given]
        ends = recording.sane[:, objective.measured]
        after[:, objective.measured] = after[:, objective.measured].clip(*ends)
        return after


def advanced(windows: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """With the rows in front, and without the oldest."""
    return np.concatenate([rows[:, None], windows[:, :-1]], 1)


class Regression:
    """A ridge regression, as sums for each block of time. Any weighting is then one small solve."""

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
