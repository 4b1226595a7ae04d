"""One seed's trained policy, and its file. Neither needs torch."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from nfq import storage
from nfq.errors import InputError
from nfq.guard import Guard
from nfq.network import Layout, Nets, forward_one, greedy
from nfq.spaces import Spaces, label_index


class Policy:
    """Takes observations as the environment gives them, or as a row of the log's columns.

    A policy trained with history remembers its episode: call `reset` before each one.
    """

    def __init__(
        self,
        spaces: Spaces,
        layout: Layout,
        nets: Nets,
        gamma: float,
        advantage: float = 0.0,
        guard: Guard | None = None,
    ) -> None:
        self.spaces, self.layout, self.nets = spaces, layout, nets
        self.gamma, self.advantage, self.guard = gamma, advantage, guard
        self._past: tuple[np.ndarray, int] | None = None

    @property
    def actions(self) -> list[Any]:
        """Every action, in the order of `q_values`."""
        return [self.spaces.action(index) for index in range(len(self.spaces.actions))]

    def reset(self) -> None:
        self._past = None

    def act(self, obs: Any, action_mask: Any = None) -> Any:
        """The best action, among those that `action_mask` allows and the training log covers."""
        state, count = self._state(obs), len(self.spaces.actions)
        mask = self.spaces.read_mask(action_mask)
        if not mask.any():
            raise InputError(f"action_mask allows none of the {count} actions.")
        index = int(self.choose(state, mask[None])[0])
        self._past = state, index
        return self.spaces.action(index)

    def took(self, action: Any) -> None:
        """Say that `action` was applied in place of the last one from `act`, for the history."""
        if self._past:
            value = action.tolist() if isinstance(action, np.ndarray) else action
            self._past = self._past[0], label_index("The action", self.spaces.actions, value)

    def q_values(self, obs: Any) -> np.ndarray:
        """Each action's discounted return, in the task's reward units. Leaves the history as is."""
        return self.values(self._state(obs))[0]

    def flatten(self, obs: Any) -> np.ndarray:
        """The float32 row that an exported policy takes for this observation."""
        return self._state(obs)[0]

    def values(self, states: np.ndarray) -> np.ndarray:
        """`q_values` for flat rows: [N, features] -> [N, actions]."""
        nets, q = self.nets, forward_one(self.layout, self.nets, states)
        allowed = self.guard.allowed(states, np.zeros(0, bool)) if self.guard else True
        best = q.max(1, keepdims=True, where=allowed, initial=-np.inf)
        # A value that has drifted past what the rewards allow is brought back, gaps intact.
        value = (nets.value_offset + nets.value_scale * best).clip(*nets.value_bounds[0])
        return value + self.gap_scale * (q - best)

    @property
    def gap_scale(self) -> np.float32:
        """Advantage learning widened each gap below the best action by 1 / (1 - advantage)."""
        return np.float32(self.nets.value_scale[0] * (1 - self.advantage))

    def choose(self, states: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """`act` for flat rows, as positions in `actions`. An empty mask allows all."""
        if self.guard:
            mask = self.guard.allowed(states, mask)
        return greedy(forward_one(self.layout, self.nets, states), mask)

    def _state(self, obs: Any) -> np.ndarray:
        raw = self.spaces.raw(obs)[None]
        if problem := self.spaces.problem(raw):
            raise InputError(f"In the observation, {problem[1]}.")
        if self._past is None:
            return self.spaces.first_state(raw)
        return self.spaces.next_state(self._past[0], np.array([self._past[1]]), raw)

    def save(self, path: Path) -> None:
        fields = dataclasses.fields(self.spaces)
        meta: dict[str, Any] = {
            "spaces": {field.name: getattr(self.spaces, field.name) for field in fields},
            "layout": vars(self.layout),
            "gamma": self.gamma,
            "advantage": self.advantage,
        }
        arrays = self.nets._asdict()
        if self.guard:
            meta["guard"] = {"layout": vars(self.guard.layout), "support": self.guard.support}
            arrays |= {f"guard/{name}": array for name, array in self.guard.nets._asdict().items()}
        storage.save(path, "policy", meta, arrays)

    @classmethod
    def load(cls, path: Path) -> "Policy":
        meta, arrays = storage.load(path, "policy")

        def network(shape: dict[str, Any], prefix: str) -> tuple[Layout, Nets]:
            layout = Layout(**{**shape, "hidden": tuple(shape["hidden"])})
            nets = Nets(*(arrays[prefix + name] for name in Nets._fields))
            if nets.weights.shape != (1, layout.size):
                raise ValueError("its weights do not fit its network")
            return layout, nets

        try:
            guard = meta.get("guard")
            guard = guard and Guard(*network(guard["layout"], "guard/"), guard["support"])
            spaces, learned = Spaces(**meta["spaces"]), network(meta["layout"], "")
            return cls(spaces, *learned, meta["gamma"], meta["advantage"], guard)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is not a complete nfq policy: {error}.") from None
