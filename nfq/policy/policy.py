"""One seed's trained policy, as users call it."""

import importlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nfq.base.errors import InputError
from nfq.base.files import AnyPath
from nfq.networks.module_source import ModuleFn, Trust
from nfq.policy.batches import histories, unbatch
from nfq.policy.file import read_policy, write_policy
from nfq.policy.flat_policy import FlatPolicy
from nfq.spaces.continuous import Continuous


class _Step(NamedTuple):
    state: np.ndarray  # [1, features]
    action: np.ndarray  # [1], or [1, actuators]


class Policy(FlatPolicy):
    """Takes observations as the environment gives them, or as a row of the log's columns.

    A policy trained with history remembers its episode: call `reset` before each one.
    """

    _last: _Step | None = None

    @classmethod
    def load(
        cls, path: AnyPath, *, trust_code: bool = False, module: str | ModuleFn | None = None
    ) -> "Policy":
        """`trust_code` and `module` are those of `load_policy`."""
        learned = read_policy(Path(path).expanduser(), Trust(trust_code, module))
        # The subclass's module imports this one.
        plants = importlib.import_module("nfq.policy.plant.policy") if learned.controller else None
        return (plants.PlantPolicy if plants else cls)(**vars(learned))

    def save(self, path: AnyPath) -> None:
        write_policy(Path(path).expanduser(), self)

    @property
    def actions(self) -> list[Any]:
        """Every action, in the order of `q_values`."""
        self._check_is_listed()
        head = self.spaces.head
        return [head.decode(action) for action in range(head.width)]

    def reset(self, action: object = None) -> None:
        """`action` is where the actuators stand, which matters only to a plant's policy."""
        if action is not None:
            self.spaces.head.encode(action)
        self._last = None

    def act(self, obs: object, action_mask: object = None) -> Any:
        """The best action, among those that `action_mask` allows and the training log covers."""
        head = self.spaces.head
        return head.decode(self.step(obs, head.read_mask(action_mask)))

    def step(self, obs: object, mask: np.ndarray) -> Any:
        """`act`, with the mask and the action as rows hold them."""
        self._last = self._step(obs, mask, self._last)
        return self._last.action[0]

    def predict(
        self,
        obs: object,
        state: tuple[_Step, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, tuple[_Step, ...] | None]:
        """Stable-Baselines3's interface, for one observation or a batch. It is always greedy.

        The history travels in `state`, and that of `act` is left alone.
        """
        batch = unbatch(self.spaces, obs)
        observations = [obs] if batch is None else batch
        lasts = histories(state, episode_start, len(observations))
        steps = []
        for at, (one, last) in enumerate(zip(observations, lasts, strict=True)):
            mask = action_masks if batch is None or action_masks is None else action_masks[at]
            steps.append(self._step(one, self.spaces.head.read_mask(mask), last))
        actions = np.array([self.spaces.head.decode(step.action[0]) for step in steps])
        next_state = tuple(steps) if self.spaces.history else None
        return (actions[0] if batch is None else actions), next_state

    def took(self, action: object) -> None:
        """Say that `action` was applied in place of the last one from `act`, for the history."""
        if self._last:
            self._last = _Step(self._last.state, np.array([self.spaces.head.encode(action)]))

    def q_values(self, obs: object) -> np.ndarray:
        """Each action's discounted return, in the task's reward units. Leaves the history as is."""
        self._check_is_listed()
        return self.values(self._state(obs, self._last))[0]

    def value(self, obs: object, action: object) -> float:
        """One action's discounted return, in the task's reward units. Leaves the history as is."""
        encoded = np.array([self.spaces.head.encode(action)])
        return float(self.value_of(self._state(obs, self._last), encoded)[0])

    def flatten(self, obs: object) -> np.ndarray:
        """The float32 row that an exported policy takes for this observation."""
        return self._state(obs, self._last)[0].astype(np.float32)

    def _check_is_listed(self) -> None:
        if isinstance(self.spaces.head, Continuous):
            raise InputError("Continuous actions cannot be listed. Use policy.value(obs, action).")

    def _step(self, obs: object, mask: np.ndarray, last: _Step | None) -> _Step:
        state = self._state(obs, last)
        if not mask.any():
            raise InputError(f"action_mask allows none of the {len(mask)} actions.")
        return _Step(state, self.choose(state, mask[None]))

    def _state(self, obs: object, last: _Step | None) -> np.ndarray:
        raw = self.spaces.raw(obs)[None]
        if fault := self.spaces.find_fault(raw):
            raise InputError(f"In the observation, {fault.text}.")
        if last is None:
            return self.spaces.first_state(raw)
        return self.spaces.next_state(last.state, last.action, raw)
