"""One seed's trained policy, as users call it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from nfq.base import archive
from nfq.base.archive import Arrays, Json
from nfq.base.errors import InputError
from nfq.base.files import AnyPath
from nfq.methods.choice import describe_method
from nfq.methods.method import Method
from nfq.networks.network import Network, Params, forward_one
from nfq.replay.rows import NO_MASK
from nfq.spaces.labels import key
from nfq.spaces.observations import Spaces

if TYPE_CHECKING:
    from nfq.policy.guard import Guard

History = TypeVar("History")


class _Step(NamedTuple):
    state: np.ndarray  # [1, features]
    action: np.ndarray  # [1], or [1, actuators]


@dataclass(eq=False, repr=False)
class Policy:
    """Takes observations as the environment gives them, or as a row of the log's columns.

    A policy trained with history remembers its episode: call `reset` before each one.
    """

    spaces: Spaces
    method: Method
    params: Params  # a stack of one
    gamma: float
    guard: "Guard | None" = None
    verdict: str | None = None  # where its run has judged it
    _history: Any = field(default=None, init=False)  # up to the last `act`, with its action

    @property
    def network(self) -> Network:
        return self.method.network

    @property
    def columns(self) -> list[str]:
        """Those of an observation."""
        return self.spaces.columns

    @property
    def actions(self) -> list[Any]:
        """Every action, in the order of `q_values`."""
        head = self.spaces.head
        return [head.decode(action) for action in head.every_action()]

    def reset(self, action: object = None) -> None:
        """`action` is where the actuators stand, which matters only to a plant's policy."""
        if action is not None:
            self.spaces.head.encode(action)
        self._history = None

    def act(self, obs: object, action_mask: object = None) -> Any:
        """The best action, among those that `action_mask` allows and the training log covers."""
        return self.act_among(obs, self.spaces.head.read_mask(action_mask))

    def act_among(self, obs: object, allowed: np.ndarray) -> Any:
        """`act`, with a flag for each of the head's outputs."""
        self._history = self._advance(self._history, obs, allowed)
        return self._action(self._history)

    def predict(
        self,
        obs: object,
        state: tuple[Any, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, tuple[Any, ...] | None]:
        """Stable-Baselines3's interface, for one observation or a batch. It is always greedy.

        The history travels in `state`, and that of `act` is left alone.
        """
        batch = self._unbatch(obs)
        observations = [obs] if batch is None else batch
        pasts = histories(state, episode_start, len(observations))
        found = []
        for at, (one, past) in enumerate(zip(observations, pasts, strict=True)):
            mask = action_masks if batch is None or action_masks is None else action_masks[at]
            found.append(self._advance(past, one, self.spaces.head.read_mask(mask)))
        actions = _as_array([self._action(history) for history in found])
        return (actions[0] if batch is None else actions), tuple(found) if self._remembers else None

    def took(self, action: object) -> None:
        """Say that `action` was applied in place of the last one from `act`, for the history."""
        if self._history:
            self._history = _Step(self._history.state, np.array([self.spaces.head.encode(action)]))

    def q_values(self, obs: object) -> np.ndarray:
        """Each action's discounted return, in the task's reward units. Leaves the history as is."""
        every_action = self.spaces.head.every_action()[None]
        return self.value_of(self._state(self._history, obs), every_action)[0]

    def value(self, obs: object, action: object) -> float:
        """One action's discounted return, in the task's reward units. Leaves the history as is."""
        encoded = np.array([self.spaces.head.encode(action)])
        return float(self.value_of(self._state(self._history, obs), encoded)[0])

    def flatten(self, obs: object) -> np.ndarray:
        """The float32 row that an exported policy takes. Only `act` advances its history."""
        return self._state(self._history, obs)[0].astype(np.float32)

    def save(self, path: AnyPath) -> None:
        archive.save(Path(path).expanduser(), "policy", *self.describe())

    def describe(self) -> tuple[Json, Arrays]:
        """The content of its file, which `policy/file.py` reads."""
        meta = {"spaces": self.spaces.describe(), "gamma": self.gamma}
        meta |= describe_method(self.method)
        arrays = self.params.named() | self.network.constants
        if self.guard:
            meta["guard"] = self.guard.describe()
            arrays |= self.guard.params.named("guard/")
        return meta, arrays

    def choose(self, states: np.ndarray, mask: np.ndarray = NO_MASK) -> np.ndarray:
        """[N, features] -> the best actions, in the form that rows hold them."""
        if self.guard:
            mask = self.guard.allowed(states, mask)
        if mask.shape[-1] not in (0, self.spaces.head.width):
            return self.best_combination(states, mask)
        outputs = forward_one(self.network, self.params, states)
        return self.method.best(self.params.weights, outputs[None], mask[None])[0]

    def best_combination(self, states: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """`choose`, for factored actions and a mask with an entry for each of `actions`."""
        every_action = self.spaces.head.every_action()
        values = self.value_of(states, every_action[None].repeat(len(states), 0))
        return every_action[np.where(mask, values, -np.inf).argmax(1)]

    def value_of(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """[N]: the discounted return of one action in each state, as rows hold it."""
        allowed = self.guard.allowed(states) if self.guard else NO_MASK
        return self.method.value_of(self.params, states, actions, allowed)

    @property
    def _remembers(self) -> bool:
        return self.spaces.history > 0

    def _unbatch(self, obs: object) -> list[object] | None:
        return unbatch(self.spaces, obs)

    def _advance(self, past: Any, obs: object, allowed: np.ndarray) -> Any:
        """The history after one more observation and the action for it."""
        state = self._state(past, obs)
        if not allowed.any():
            raise InputError(f"action_mask allows none of the {len(allowed)} actions.")
        return _Step(state, self.choose(state, allowed[None]))

    def _action(self, history: Any) -> Any:
        return self.spaces.head.decode(history.action[0])

    def _state(self, past: Any, obs: object) -> np.ndarray:
        """[1, features]."""
        raw = self.spaces.raw(obs)[None]
        if fault := self.spaces.find_fault(raw):
            raise InputError(f"In the observation, {fault.text}.")
        if past is None:
            return self.spaces.first_state(raw)
        return self.spaces.next_state(past.state, past.action, raw)


def unbatch(spaces: Spaces, obs: Any) -> list[object] | None:
    """The observations in a batch, whose arrays have one more axis. None for a single one."""
    if spaces.leaves is None:
        return unbatch_rows(spaces.columns, obs)
    try:
        arrays = [leaf.find(obs) for leaf in spaces.leaves]
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"Cannot read the observation {obs!r:.200}: {error}") from None
    if arrays[0].ndim <= spaces.leaves[0].axes:
        return None
    count = len(arrays[0])
    if sum(array.size for array in arrays) != count * spaces.values_in_observation:
        return None
    return [_pick(obs, at) for at in range(count)]


def unbatch_rows(names: list[str], obs: Any) -> list[object] | None:
    """The same for a log's rows: a list, an array, a DataFrame or a dict of arrays."""
    if hasattr(obs, "keys"):
        wanted = set(map(key, names))
        columns = {name: obs[name] for name in list(obs.keys()) if key(str(name)) in wanted}
        if not (columns and all(map(np.ndim, columns.values()))):
            return None
        if len({len(column) for column in columns.values()}) > 1:
            raise InputError("The columns of a batch of observations must be equally long.")
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    is_batch = np.ndim(obs) > 1 or any(hasattr(row, "keys") for row in np.ravel(obs)[:1])
    return list(obs) if is_batch else None


def histories(
    state: Sequence[History] | None, episode_start: np.ndarray | None, count: int
) -> list[History | None]:
    """What each of `count` observations goes on from: nothing, where its episode starts."""
    if state is None:
        return [None] * count
    starts = np.ravel(False if episode_start is None else episode_start)
    if len(state) != count or len(starts) not in (1, count):
        raise InputError(
            f"state and episode_start need an entry for each of the {count} observations."
        )
    pairs = zip(state, np.broadcast_to(starts, count), strict=True)
    return [None if is_start else history for history, is_start in pairs]


def _as_array(actions: list[Any]) -> np.ndarray:
    """A Tuple whose parts differ in kind stays whole, as a Dict does."""
    is_mixed = isinstance(actions[0], tuple) and set(map(type, actions[0])) != {int}
    return np.fromiter(actions, object, len(actions)) if is_mixed else np.array(actions)


def _pick(batch: Any, at: int) -> object:
    if isinstance(batch, Mapping):
        return {name: _pick(part, at) for name, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(_pick(part, at) for part in batch)
    return np.asarray(batch)[at]
