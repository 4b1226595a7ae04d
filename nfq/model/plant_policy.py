"""A plant's policy, as users call it."""

import math
from typing import Any

import numpy as np

from nfq.base.errors import InputError
from nfq.model.batches import histories, unbatch_rows
from nfq.model.controller import Controller
from nfq.model.labels import SWITCHES, in_column_order, spelling_key
from nfq.model.policy import Policy

Window = np.ndarray  # see `Controller`


class PlantPolicy(Policy):
    """Takes a dict of the log's columns at each step, and returns the actuators' positions."""

    controller: Controller
    _window: Window | None = None  # up to the last `act`, with the positions that it chose
    _positions: np.ndarray | None = None  # those given to `reset`

    @property
    def outside(self) -> list[str]:
        """The columns whose readings in the last `act` lay outside what the log covered."""
        if self._window is None:
            return []
        columns = self.controller.columns
        is_outside = self.controller.is_outside(self._window[0, : len(columns)])
        return [name for name, flag in zip(columns, is_outside, strict=True) if flag]

    def reset(self, action: object = None) -> None:
        """`action` is where the actuators stand. Without it, it is their mean in training."""
        self._positions = None if action is None else self.controller.actuators.read(action)
        self._window = None

    def act(self, obs: object, action_mask: object = None) -> Any:
        self.spaces.head.read_mask(action_mask)
        self._window = self._acted(self._with_row(obs, self._window))
        return self._shaped(self._window)

    def took(self, action: object) -> None:
        if self._window is None:
            self.reset(action)
        else:
            self._positions_in(self._window)[:] = self.controller.actuators.read(action)

    def predict(
        self,
        obs: object,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, Any]:
        """For one row, or a list, an array or a dict of arrays that holds several."""
        rows = unbatch_rows(self.controller.columns, obs)
        observations = [obs] if rows is None else rows
        pasts = histories(state, episode_start, len(observations))
        windows = tuple(map(self._acted, map(self._with_row, observations, pasts)))
        actions = np.array([self._shaped(window) for window in windows])
        return (actions[0] if rows is None else actions), windows

    def value(self, obs: object, action: object) -> float:
        controller, window = self.controller, self._with_row(obs, self._window)
        positions = self._positions_in(window)
        move = controller.action_for(positions, controller.actuators.read(action))
        return float(self.value_of(controller.features(window[None]), move[None])[0])

    def flatten(self, obs: object) -> np.ndarray:
        return self.controller.features(self._with_row(obs, self._window)[None])[0]

    def _acted(self, window: Window) -> Window:
        positions = self._positions_in(window)
        action = self.choose(self.controller.features(window[None]))[0]
        positions[:] = self.controller.move(positions, action)
        return window

    def _shaped(self, window: Window) -> Any:
        positions = self._positions_in(window)
        return positions.copy() if self.controller.actuators.shape else positions.item()

    def _with_row(self, obs: object, past: Window | None) -> Window:
        """With no past, the plant is taken to have been at rest."""
        controller, readings = self.controller, self._readings(obs)
        if past is not None:
            return np.vstack([np.append(readings, past[0, len(readings) :]), past[:-1]])
        positions = self._positions
        if positions is None:
            positions = self.params.obs_mean[0, len(readings) : controller.row_size]
        return np.tile(np.append(readings, positions), (controller.lags + 1, 1))

    def _readings(self, obs: Any) -> np.ndarray:
        columns = self.controller.columns
        values = in_column_order(obs, columns)
        if len(values) != len(columns):
            raise InputError(f"An observation needs {columns!r:.300}, but has {values!r:.300}.")
        return np.array([_number(name, x) for name, x in zip(columns, values, strict=True)])

    def _positions_in(self, window: Window) -> np.ndarray:
        """A view of the newest positions."""
        return window[0, len(self.controller.columns) :]


def _number(name: str, value: Any) -> float:
    try:
        number = float(
            SWITCHES.get(spelling_key(value), value) if isinstance(value, str) else value
        )
    except (TypeError, ValueError):
        number = math.nan
    if not abs(number) < np.finfo(np.float32).max:
        raise InputError(f"In the observation, {name} is {value!r:.80}, and not a finite number.")
    return number
