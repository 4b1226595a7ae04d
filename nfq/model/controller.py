"""What stands between a plant and its networks: features from past rows, and moves to positions.

A row is the plant's columns, then its actuators' positions. A window is [lags + 1, row], newest
first. In its newest row the actuators still stand where they were last put.
"""

from dataclasses import dataclass

import numpy as np

from nfq.model.continuous import Continuous


@dataclass(eq=False)
class Controller:
    columns: list[str]
    period: float | None  # in seconds, where the log had a clock
    actuators: Continuous  # in the log's units, between their limits
    max_move: np.ndarray  # [actuators]
    # A gap is the distance of a measurement from its setpoint or limit, now or some steps ahead if
    # the actuators stay put. Each is linear in the newest row and in the changes before it.
    gap_names: list[str]
    horizon: int  # the most steps ahead
    matrix: np.ndarray  # [gaps, (lags + 1) * row]
    offset: np.ndarray  # [gaps]
    covered: np.ndarray  # [2, columns], the least and the most that count as covered by the log

    @property
    def row_size(self) -> int:
        return len(self.columns) + self.actuators.width

    @property
    def lags(self) -> int:
        return self.matrix.shape[1] // self.row_size - 1

    @property
    def moves(self) -> Continuous:
        """The networks' actions."""
        width = self.actuators.width
        return Continuous([-1.0] * width, [1.0] * width, [width], self.actuators.names)

    def feature_names(self) -> list[str]:
        positions = [f"last {name}" for name in self.actuators.names]
        squashed = [f"{name}, squashed" for name in self.gap_names]
        return [*self.columns, *positions, *self.gap_names, *squashed]

    def features(self, windows: np.ndarray) -> np.ndarray:
        """[N, lags + 1 or more, row] -> [N, features] float32."""
        newest = windows[:, 0]
        changes = windows[:, : self.lags] - windows[:, 1 : self.lags + 1]
        gaps = np.hstack([newest, changes.reshape(len(windows), -1)]) @ self.matrix.T + self.offset
        # Beside a change of setpoint, a steady error would be too small for a network to see.
        squashed = gaps / (1 + np.abs(gaps))
        return np.hstack([newest, gaps, squashed], dtype=np.float32)

    def move(self, positions: np.ndarray, action: np.ndarray) -> np.ndarray:
        """An action runs from -1 to 1. Its square allows both fine moves and large ones."""
        moved = positions + self.max_move * (action * np.abs(action))
        return np.fmin(np.fmax(moved, self.actuators.low), self.actuators.high)

    def action_for(self, positions: np.ndarray, moved: np.ndarray) -> np.ndarray:
        """The inverse of `move`, or the nearest action."""
        share = ((moved - positions) / np.where(self.max_move > 0, self.max_move, 1)).clip(-1, 1)
        return (np.sign(share) * np.sqrt(np.abs(share))).astype(np.float32)

    def is_outside(self, readings: np.ndarray) -> np.ndarray:
        """[..., columns]."""
        return (readings < self.covered[0]) | (readings > self.covered[1])
