"""The controller of format 2, whose network makes each move by itself.

A row is the plant's columns, then its actuators' positions. A window is [lags + 1, row], newest
first. In its newest row the actuators still stand where they were last put.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nfq.policy.plant.controller import Controller


class Window(NamedTuple):
    readings: np.ndarray
    positions: np.ndarray
    past: np.ndarray  # [lanes, lags, row]

    @property
    def rows(self) -> np.ndarray:
        return np.hstack([np.hstack([self.readings, self.positions])[:, None], self.past])


@dataclass(eq=False)
class WindowController(Controller):
    # Each gap is linear in the newest row and in the changes before it.
    matrix: np.ndarray  # [gaps, (lags + 1) * row]
    offset: np.ndarray  # [gaps]

    @property
    def read(self) -> list[int]:
        return list(range(len(self.columns)))

    @property
    def row_size(self) -> int:
        return len(self.columns) + self.actuators.width

    @property
    def lags(self) -> int:
        return self.matrix.shape[1] // self.row_size - 1

    def feature_names(self) -> list[str]:
        positions = [f"last {name}" for name in self.actuators.names]
        squashed = [f"{name}, squashed" for name in self.gap_names]
        return [*self.columns, *positions, *self.gap_names, *squashed]

    def start(self, readings: np.ndarray, positions: np.ndarray) -> Window:
        row = np.hstack([readings, positions])
        return Window(readings, positions, row[:, None].repeat(self.lags, 1))

    def observe(self, memory: Window, readings: np.ndarray) -> Window:
        return Window(readings, memory.positions, memory.rows[:, :-1])

    def features(self, memory: Window) -> np.ndarray:
        return self.features_of(memory.rows)

    def features_of(self, windows: np.ndarray) -> np.ndarray:
        """[N, lags + 1 or more, row] -> [N, features] float32."""
        newest = windows[:, 0]
        changes = windows[:, : self.lags] - windows[:, 1 : self.lags + 1]
        gaps = np.hstack([newest, changes.reshape(len(windows), -1)]) @ self.matrix.T + self.offset
        # Beside a change of setpoint, a steady error would be too small for a network to see.
        squashed = gaps / (1 + np.abs(gaps))
        return np.hstack([newest, gaps, squashed], dtype=np.float32)

    def move(self, memory: Window, action: np.ndarray) -> np.ndarray:
        """The square allows both fine moves and large ones."""
        return self.within_limits(memory.positions, self.max_move * (action * np.abs(action)))

    def action_for(self, memory: Window, positions: np.ndarray) -> np.ndarray:
        return self.signed_root(positions - memory.positions)
