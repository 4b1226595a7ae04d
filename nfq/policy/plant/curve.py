"""A rising curve of straight pieces, such as a valve's characteristic."""

from typing import NamedTuple

import numpy as np


class Curve(NamedTuple):
    """Its first and last pieces go on for ever."""

    knots: np.ndarray
    values: np.ndarray

    @classmethod
    def of_slopes(cls, knots: np.ndarray, slopes: np.ndarray) -> "Curve":
        """It is 0 at its middle, so that float32 holds its values well."""
        knots = knots.astype(np.float32).astype(float)  # as a C header has them
        values = np.append(0, np.cumsum(slopes * np.diff(knots)))
        return cls(knots, values - values[-1] / 2)

    @classmethod
    def straight(cls, column: np.ndarray) -> "Curve":
        low, high = float(column.min()), float(column.max())
        return cls.of_slopes(
            np.array([low, high if high > low else low + abs(low) + 1]), np.ones(1)
        )

    @property
    def is_straight(self) -> bool:
        return len(self.knots) == 2

    @property
    def inverse(self) -> "Curve":
        return Curve(self.values, self.knots)

    @property
    def slopes(self) -> np.ndarray:
        return np.diff(self.values) / np.diff(self.knots)

    def piece(self, x: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.knots[1:-1], x)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        knots, values = self
        at = 0 if self.is_straight else self.piece(x)
        slope = (values[at + 1] - values[at]) / (knots[at + 1] - knots[at])
        return values[at] + slope * (x - knots[at])


def along(curves: list[Curve], x: np.ndarray) -> np.ndarray:
    """[N, columns], each along its own curve."""
    found = np.empty(x.shape)
    for at, curve in enumerate(curves):
        found[:, at] = curve(x[:, at])
    return found
