"""The keys under plant.*, matched to a log's columns."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nfq.base.errors import InputError
from nfq.config import PlantConfig
from nfq.data import Log
from nfq.spaces.continuous import Continuous
from nfq.spaces.labels import key


class Target(NamedTuple):
    """A value that a measurement is compared with: another column, or else a number."""

    column: int
    other: int | None
    number: float = 0.0

    def value(self, rows: np.ndarray) -> np.ndarray | float:
        return self.number if self.other is None else rows[..., self.other]


class Costs(NamedTuple):
    """The parts of some steps' costs, before their weights."""

    errors: np.ndarray  # [N, tracked]
    moves: np.ndarray  # [N, actuators]
    is_outside: np.ndarray  # [N]


class Objective:
    """Rows are the observation columns, then the actuators. Numbers name places in a row."""

    def __init__(self, config: PlantConfig, log: Log) -> None:
        self.columns, self.names = log.obs_columns, [*log.obs_columns, *log.actuators]
        self.positions = slice(len(self.columns), None)
        self.tracked = [self._target(name, x) for name, x in config.track.items()]
        self.setpoints = sorted({x.other for x in self.tracked if x.other is not None})
        self.given = sorted({*self.setpoints, *(self._place(x, "given") for x in config.given)})
        self.measured = [at for at in range(len(self.columns)) if at not in self.given]
        for target in self.tracked:
            if target.column in self.given:
                raise InputError(
                    f"{self.names[target.column]!r} is in plant.track, so it cannot be a setpoint "
                    "or in plant.given: the actuators would have no effect on it."
                )

        self.limits = np.tile([[-np.inf], [np.inf]], len(self.names))
        for name, ends in config.limits.items():
            at = self._place(name, "limits", self.names)
            if at in self.given:
                raise InputError(
                    f"{name!r} is given, so no controller can keep it in plant.limits."
                )
            for end, limit in enumerate(ends):
                if limit is not None:
                    self.limits[end, at] = limit
        self.actuators = self._actuators(log)

        tracked = [self.names[target.column] for target in self.tracked]
        self.weights = self._for_each(config.weights, "weights", tracked, np.ones(len(tracked)))
        self.wear = self._for_each(config.wear, "wear", log.actuators, np.zeros(len(log.actuators)))
        whole = 2 * self.actuators.half_range
        self.max_move = np.minimum(
            self._for_each(config.max_move, "max_move", log.actuators, whole), whole
        )
        self.penalty = config.penalty

    @property
    def bounds(self) -> list[Target]:
        """The measurements' limits."""
        limits = ((at, limit) for at in self.measured for limit in self.limits[:, at].tolist())
        return [Target(at, None, limit) for at, limit in limits if np.isfinite(limit)]

    @property
    def given_loads(self) -> list[int]:
        return [column for column in self.given if column not in self.setpoints]

    @property
    def watched(self) -> list[int]:
        """The measurements that have a cost."""
        return sorted({target.column for target in [*self.tracked, *self.bounds]})

    def costs(self, before: np.ndarray, rows: np.ndarray, after: np.ndarray) -> Costs:
        """Each is [N, row]: the rows before the steps, their own, and those that follow."""
        errors = [np.abs(after[:, x.column] - x.value(rows)) for x in self.tracked]
        moves = np.abs(rows[:, self.positions] - before[:, self.positions])
        # As float32, like the log, so that a reading that equals its limit is within it.
        low, high = self.limits[:, self.measured].astype(np.float32)
        readings = after[:, self.measured]
        return Costs(np.stack(errors, 1), moves, ((readings < low) | (readings > high)).any(1))

    def reward(self, costs: Costs) -> np.ndarray:
        tracking = costs.errors @ self.weights
        penalty = np.where(costs.is_outside, self.penalty, 0.0)
        return -(tracking + costs.moves @ self.wear + penalty)

    def _actuators(self, log: Log) -> Continuous:
        """A limit that is not given is the log's own extreme."""
        low, high = self.limits[:, self.positions]
        low = np.where(np.isfinite(low), low, np.minimum(log.action.min(0), high))
        high = np.where(np.isfinite(high), high, np.maximum(log.action.max(0), low))
        shape = [] if log.is_one_number else [len(log.actuators)]
        return Continuous(low.tolist(), high.tolist(), shape, log.actuators)

    def _target(self, name: str, setpoint: str | float) -> Target:
        if isinstance(setpoint, str):
            return Target(self._place(name, "track"), self._place(setpoint, "track"))
        return Target(self._place(name, "track"), None, setpoint)

    def _place(self, name: str, setting: str, among: list[str] | None = None) -> int:
        among = among or self.columns
        keys = [key(column) for column in among]
        if key(name) not in keys:
            raise InputError(f"plant.{setting} names {name!r}, but takes one of {among!r:.300}.")
        return keys.index(key(name))

    def _for_each(
        self,
        given: float | Mapping[str, float] | None,
        setting: str,
        names: list[str],
        default: np.ndarray,
    ) -> np.ndarray:
        """From one number for all the names, or a mapping for some."""
        values = default.copy()
        if isinstance(given, Mapping):
            for name, value in given.items():
                values[self._place(name, setting, names)] = value
        elif given is not None:
            values[:] = given
        return values
