"""A plant's policy, as users call it."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from nfq.base.archive import Arrays, Json
from nfq.base.errors import InputError
from nfq.policy.plant.alarm import QUIET, Watch
from nfq.policy.plant.controller import Controller
from nfq.policy.plant.file import write_controller
from nfq.policy.policy import Policy, unbatch_rows
from nfq.spaces.labels import SWITCHES, in_column_order, spelling_key


class History(NamedTuple):
    """Of some plants side by side."""

    readings: np.ndarray  # [lanes, columns], the newest
    memory: Any  # the controller's
    watch: Watch | None  # the alarm's, where there is one

    def at(self, positions: np.ndarray) -> "History":
        return self._replace(memory=self.memory._replace(positions=positions))


@dataclass(eq=False, repr=False)
class PlantPolicy(Policy):
    """Takes a dict of the log's columns at each step, and returns the actuators' positions."""

    controller: Controller = field(kw_only=True)
    _positions: np.ndarray | None = field(default=None, init=False)  # those given to `reset`

    @property
    def columns(self) -> list[str]:
        return self.controller.columns

    @property
    def outside(self) -> list[str]:
        """The columns whose readings in the last `act` lay outside what the log covered."""
        if self._history is None:
            return []
        is_outside = self.controller.is_outside(self._history.readings[0])
        return [name for name, flag in zip(self.columns, is_outside, strict=True) if flag]

    @property
    def alarm(self) -> str | None:
        """Why the caller should fall back to another controller. It stays until `reset`."""
        watch = self._history.watch if self._history else None
        if not (watch and self.controller.alarm) or watch.cause[0] == QUIET:
            return None
        return self.controller.alarm.reasons[watch.cause[0]]

    def reset(self, action: object = None) -> None:
        """`action` is where the actuators stand. Without it, it is their mean in training."""
        self._positions = None if action is None else self.controller.actuators.read(action)
        self._history = None

    def took(self, action: object) -> None:
        if self._history is None:
            self.reset(action)
        else:
            self._history = self._history.at(self.controller.actuators.read(action)[None])

    def value(self, obs: object, action: object) -> float:
        controller, memory = self.controller, self._with_row(obs, self._history).memory
        move = controller.action_for(memory, controller.actuators.read(action)[None])
        return float(self.value_of(controller.features(memory), move)[0])

    def describe(self) -> tuple[Json, Arrays]:
        meta, arrays = super().describe()
        meta["plant"], controllers_arrays = write_controller(self.controller)
        return meta | {"verdict": self.verdict}, arrays | controllers_arrays

    def observed(
        self, past: History | None, readings: np.ndarray, positions: np.ndarray
    ) -> History:
        """With no past, the plants are taken to have been at rest."""
        controller, alarm = self.controller, self.controller.alarm
        read = readings[:, controller.read]
        memory = controller.follow(past and past.memory, read, positions)
        if not alarm:
            return History(readings, memory, None)
        if past and past.watch:
            watch = alarm.observe(past.watch, read, controller.inputs(memory))
            return History(readings, memory, watch)
        return History(readings, memory, alarm.start(read))

    def positions_for(self, memory: Any) -> np.ndarray:
        return self.controller.move(memory, self.choose(self.controller.features(memory)))

    @property
    def _remembers(self) -> bool:
        return True

    def _unbatch(self, obs: object) -> list[object] | None:
        return unbatch_rows(self.columns, obs)

    def _advance(self, past: History | None, obs: object, allowed: np.ndarray) -> History:
        history = self._with_row(obs, past)
        return history.at(self.positions_for(history.memory))

    def _state(self, past: History | None, obs: object) -> np.ndarray:
        return self.controller.features(self._with_row(obs, past).memory)

    def _action(self, history: History) -> Any:
        positions = history.memory.positions[0]
        return positions.copy() if self.controller.actuators.shape else positions.item()

    def _with_row(self, obs: object, past: History | None) -> History:
        positions = past.memory.positions[0] if past else self._positions
        if positions is None:
            first = len(self.controller.read)
            positions = self.params.obs_mean[0, first : first + self.controller.actuators.width]
        return self.observed(past, self._readings(obs)[None], positions.astype(float)[None])

    def _readings(self, obs: Any) -> np.ndarray:
        """Rounded to float32, as in the log and in C."""
        columns = self.controller.columns
        values = in_column_order(obs, columns)
        if len(values) != len(columns):
            raise InputError(f"An observation needs {columns!r:.300}, but has {values!r:.300}.")
        numbers = [_number(name, x) for name, x in zip(columns, values, strict=True)]
        return np.array(numbers, np.float32).astype(float)


def _number(name: str, value: Any) -> float:
    try:
        is_word = isinstance(value, str)
        number = float(SWITCHES.get(spelling_key(value), value) if is_word else value)
    except (TypeError, ValueError):
        number = math.nan
    if not abs(number) < np.finfo(np.float32).max:
        raise InputError(f"In the observation, {name} is {value!r:.80}, and not a finite number.")
    return number
