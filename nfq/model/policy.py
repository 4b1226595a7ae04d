"""One seed's trained policy, as users call it."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nfq.base.errors import InputError
from nfq.base.files import AnyPath
from nfq.model.flat_policy import FlatPolicy
from nfq.model.policy_file import read_policy, write_policy


class _Step(NamedTuple):
    state: np.ndarray  # [1, features]
    action: np.ndarray  # [1]


class Policy(FlatPolicy):
    """Takes observations as the environment gives them, or as a row of the log's columns.

    A policy trained with history remembers its episode: call `reset` before each one.
    """

    _last: _Step | None = None

    @classmethod
    def load(cls, path: AnyPath) -> "Policy":
        return cls(**vars(read_policy(Path(path).expanduser())))

    def save(self, path: AnyPath) -> None:
        write_policy(Path(path).expanduser(), self)

    @property
    def actions(self) -> list[Any]:
        """Every action, in the order of `q_values`."""
        head = self.spaces.head
        return [head.decode(action) for action in range(head.width)]

    def reset(self) -> None:
        self._last = None

    def act(self, obs: object, action_mask: object = None) -> Any:
        """The best action, among those that `action_mask` allows and the training log covers."""
        head = self.spaces.head
        state = self._state(obs)
        mask = head.read_mask(action_mask)
        if not mask.any():
            raise InputError(f"action_mask allows none of the {head.width} actions.")
        action = self.choose(state, mask[None])
        self._last = _Step(state, action)
        return head.decode(action[0])

    def took(self, action: object) -> None:
        """Say that `action` was applied in place of the last one from `act`, for the history."""
        if self._last:
            self._last = _Step(self._last.state, np.array([self.spaces.head.encode(action)]))

    def q_values(self, obs: object) -> np.ndarray:
        """Each action's discounted return, in the task's reward units. Leaves the history as is."""
        return self.values(self._state(obs))[0]

    def flatten(self, obs: object) -> np.ndarray:
        """The float32 row that an exported policy takes for this observation."""
        return self._state(obs)[0]

    def _state(self, obs: object) -> np.ndarray:
        raw = self.spaces.raw(obs)[None]
        if fault := self.spaces.find_fault(raw):
            raise InputError(f"In the observation, {fault.text}.")
        if self._last is None:
            return self.spaces.first_state(raw)
        return self.spaces.next_state(self._last.state, self._last.action, raw)
