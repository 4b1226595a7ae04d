"""What stands between a plant and its network: features from readings, and moves from actions.

Arrays are [lanes, ...], for many plants side by side. A controller itself has no state. That is in
a *memory*, a named tuple of such arrays, with at least `readings` and `positions`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nfq.policy.plant.alarm import Alarm
from nfq.spaces.continuous import Continuous


@dataclass(eq=False)
class Controller(ABC):
    columns: list[str]
    period: float | None  # in seconds, where the log had a clock
    actuators: Continuous  # in the log's units, between their limits
    max_move: np.ndarray  # [actuators]
    horizon: int  # the rows over which a move plays out
    covered: np.ndarray  # [2, columns], the least and the most that count as covered by the log
    # A gap is the distance of a measurement from its setpoint or limit, now or some steps ahead if
    # the actuators stay put.
    gap_names: list[str]
    alarm: Alarm | None = field(default=None, kw_only=True)

    @property
    @abstractmethod
    def read(self) -> list[int]:
        """The columns that it depends on. `readings` below hold only these."""

    @abstractmethod
    def feature_names(self) -> list[str]:
        """They begin with the readings and the last positions."""

    @abstractmethod
    def start(self, readings: np.ndarray, positions: np.ndarray) -> Any:
        """The memory of plants that have been at rest."""

    @abstractmethod
    def observe(self, memory: Any, readings: np.ndarray) -> Any:
        """The memory one row on. The actuators have stood at `memory.positions`."""

    @abstractmethod
    def features(self, memory: Any) -> np.ndarray: ...

    @abstractmethod
    def move(self, memory: Any, action: np.ndarray) -> np.ndarray:
        """The positions for the network's actions, which run from -1 to 1."""

    @abstractmethod
    def action_for(self, memory: Any, positions: np.ndarray) -> np.ndarray:
        """The inverse of `move`, or the nearest action."""

    def inputs(self, memory: Any) -> np.ndarray:
        """What the alarm's probes are linear in."""
        raise NotImplementedError

    def follow(self, memory: Any, readings: np.ndarray, positions: np.ndarray) -> Any:
        """`observe` with the actuators at those positions, or `start` where there is no memory."""
        if memory is None:
            return self.start(readings, positions)
        return self.observe(memory._replace(positions=positions), readings)

    @property
    def moves(self) -> Continuous:
        """The network's actions."""
        width = self.actuators.width
        return Continuous([-1.0] * width, [1.0] * width, [width], self.actuators.names)

    def within_limits(self, positions: np.ndarray, moves: np.ndarray) -> np.ndarray:
        moved = positions + np.minimum(np.maximum(moves, -self.max_move), self.max_move)
        return np.fmin(np.fmax(moved, self.actuators.low), self.actuators.high)

    def signed_root(self, moves: np.ndarray) -> np.ndarray:
        """The action a whose a * abs(a) is that share of `max_move`."""
        share = (moves / np.where(self.max_move > 0, self.max_move, 1)).clip(-1, 1)
        return (np.sign(share) * np.sqrt(np.abs(share))).astype(np.float32)

    def is_outside(self, readings: np.ndarray) -> np.ndarray:
        """[..., columns], of all the columns."""
        return (readings < self.covered[0]) | (readings > self.covered[1])
