"""What a log says of each action in some states, and which one to take."""

from typing import NamedTuple

import numpy as np

USUAL = 0.5  # the least chance of an action that is the logger's own, as a share of the likeliest's


def usual_actions(chances: np.ndarray) -> np.ndarray:
    """[states, actions]. A fitted chance may be negative."""
    most = chances.max(1, keepdims=True)
    return chances >= np.minimum(USUAL * most, most)


def of_each(table: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """[states, actions] and an action for each state -> [states, 1]."""
    return np.take_along_axis(table, actions[:, None], 1)


class Opinion(NamedTuple):
    """Each array is [states, actions]."""

    gain: np.ndarray  # over the logger's best usual action. It is -inf where nothing is known.
    error: np.ndarray  # the gain's standard error
    is_usual: np.ndarray
    caution: float  # the standard errors by which another action must gain

    @property
    def candidates(self) -> np.ndarray:
        return self.is_usual | (self.gain > self.caution * self.error)

    @property
    def best(self) -> np.ndarray:
        """[states]."""
        return np.where(self.candidates, self.gain, -np.inf).argmax(1)
