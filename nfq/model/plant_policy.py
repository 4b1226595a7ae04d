"""A plant's policy, as users call it."""

import math
from typing import Any

import numpy as np

from nfq.base.errors import InputError
from nfq.model.controller import Controller
from nfq.model.labels import SWITCHES, column_order, spelling_key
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
            self._window[0, len(self.controller.columns) :] = self.controller.actuators.read(action)

    def predict(
        self,
        obs: object,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, Any]:
        """For one row, or a list, an array or a dict of arrays that holds several."""
        rows = self._unbatch(obs)
        observations = [obs] if rows is None else rows
        starts = np.broadcast_to(episode_start is not None and episode_start, len(observations))
        windows = tuple(
            self._acted(self._with_row(row, None if state is None or starts[at] else state[at]))
            for at, row in enumerate(observations)
        )
        actions = np.array([self._shaped(window) for window in windows])
        return (actions[0] if rows is None else actions), windows

    def value(self, obs: object, action: object) -> float:
        controller, window = self.controller, self._with_row(obs, self._window)
        positions = window[0, len(controller.columns) :]
        move = controller.action_for(positions, controller.actuators.read(action))
        return float(self.value_of(controller.features(window[None]), move[None])[0])

    def flatten(self, obs: object) -> np.ndarray:
        return self.controller.features(self._with_row(obs, self._window)[None])[0]

    def _acted(self, window: Window) -> Window:
        positions = window[0, len(self.controller.columns) :]
        action = self.choose(self.controller.features(window[None]))[0]
        positions[:] = self.controller.move(positions, action)
        return window

    def _shaped(self, window: Window) -> Any:
        positions = window[0, len(self.controller.columns) :]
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
        if hasattr(obs, "keys"):
            names = list(obs.keys())
            order = column_order(columns, [str(name).strip() for name in names])
            obs = [obs[names[at]] for at in order] if order else names
            is_complete = order is not None
        else:
            obs = np.array(obs, object).ravel().tolist()
            is_complete = len(obs) == len(columns)
        if not is_complete:
            raise InputError(f"An observation needs {columns!r:.300}, but has {obs!r:.300}.")
        return np.array([_number(name, x) for name, x in zip(columns, obs, strict=True)])

    def _unbatch(self, obs: Any) -> list[Any] | None:
        if hasattr(obs, "keys"):
            names = list(obs.keys())
            if not (names and np.ndim(obs[names[0]])):
                return None
            rows = zip(*(obs[name] for name in names), strict=True)
            return [dict(zip(names, row, strict=True)) for row in rows]
        is_batch = np.ndim(obs) > 1 or (np.ndim(obs) == 1 and hasattr(obs[0], "keys"))
        return list(obs) if is_batch else None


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
