"""How observations become network inputs, and action numbers become actions.

An observation is first laid out as raw columns, one for each number or label in it. Labels are
then one-hot encoded, in the order of `gymnasium.spaces.flatten`, and history is appended.
All of it is plain values, so that it can be saved with a policy.
"""

import functools
import json
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nfq.errors import InputError


@dataclass
class Spaces:
    columns: list[str]
    categories: dict[str, list[Any]]  # column -> its labels; the raw column holds the index
    actions: list[Any]  # as an environment takes them or a log spells them; vectors are lists
    action_dtype: str | None = None  # set where actions are arrays
    # For an environment, each array in an observation: its keys and, for labels, the first one
    # of each element. None for a log, whose observation is a row of columns.
    leaves: list[dict[str, Any]] | None = None
    history: int = 0

    @functools.cached_property
    def _levels(self) -> np.ndarray:
        return np.array([len(self.categories.get(name, ())) for name in self.columns])

    @functools.cached_property
    def width(self) -> int:
        """Features for one step, without history."""
        return int(np.maximum(self._levels, 1).sum())

    @property
    def features(self) -> int:
        return self.width + self.history * (self.width + len(self.actions))

    def is_amount(self) -> np.ndarray:
        """[features]: false for the one-hot ones."""
        now = np.repeat(self._levels == 0, np.maximum(self._levels, 1))
        past = np.concatenate([now, np.zeros(len(self.actions), bool)])
        return np.concatenate([now, *[past] * self.history])

    def feature_names(self) -> list[str]:
        now = []
        for name in self.columns:
            now += [f"{name}={label}" for label in self.categories.get(name, ())] or [name]
        past = [*(f"change of {name}" for name in now), *(f"action={a}" for a in self.actions)]
        return now + [f"{name}, {age + 1} back" for age in range(self.history) for name in past]

    def action(self, index: int) -> Any:
        value = self.actions[index]
        return value if self.action_dtype is None else np.array(value, self.action_dtype)

    def action_labels(self) -> list[Any]:
        """Each action as one cell of a log."""
        return [json.dumps(a) if isinstance(a, list) else a for a in self.actions]

    def read_mask(self, mask: Any) -> np.ndarray:
        """An `action_mask` -> [actions] bool. None allows all."""
        count = len(self.actions)
        if mask is None:
            return np.ones(count, bool)
        if isinstance(mask, tuple) and np.ndim(mask[0]):  # MultiDiscrete: one for each dimension
            mask = functools.reduce(np.multiply.outer, mask)
        if np.size(mask) != count:
            raise InputError(f"action_mask has {np.size(mask)} entries for {count} actions.")
        return np.ravel(mask) != 0

    def raw(self, obs: Any) -> np.ndarray:
        """One observation -> [columns] float32. Always a copy: environments reuse their arrays."""
        try:
            parts = self._row_parts(obs) if self.leaves is None else self._leaf_parts(obs)
            with np.errstate(over="ignore"):  # the caller reports what does not fit
                raw = np.concatenate(parts, dtype=np.float32, casting="unsafe")
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise InputError(f"Cannot read the observation {obs!r:.200}: {error}") from None
        if len(raw) != len(self.columns):
            raise InputError(
                f"An observation has {len(self.columns)} values ({', '.join(self.columns):.200}), "
                f"but this one has {len(raw)}."
            )
        return raw

    def _leaf_parts(self, obs: Any) -> list[np.ndarray]:
        parts = []
        for leaf in self.leaves or ():
            value = obs
            for key in leaf["keys"]:
                value = value[key]
            value = np.asarray(value).ravel()
            parts.append(value - leaf["starts"] if leaf["starts"] else value)
        return parts

    def _row_parts(self, obs: Any) -> list[np.ndarray]:
        # A pandas Series is no Mapping, but may carry the names too.
        if isinstance(obs, Mapping) or set(self.columns) <= set(getattr(obs, "keys", set)()):
            obs = [obs[name] for name in self.columns]
        values = np.array(obs, object).ravel()
        for at, name in enumerate(self.columns[: len(values)]):
            if name in self.categories:
                values[at] = label_index(name, self.categories[name], values[at])
        return [values.astype(float)]

    def values(self, raw: np.ndarray) -> list[np.ndarray]:
        """[N, columns] -> each column as a log holds it, with labels in place of their indices."""
        return [
            np.array(self.categories[name])[column.astype(int)]
            if name in self.categories
            else column
            for name, column in zip(self.columns, raw.T, strict=True)
        ]

    def problem(self, raw: np.ndarray) -> tuple[int, str] | None:
        """The first row of [N, columns] that cannot be encoded, and why."""
        good = np.isfinite(raw)
        if self.categories:
            good &= (self._levels == 0) | ((raw >= 0) & (raw < self._levels) & (raw == raw.round()))
        if good.all():
            return None
        row, column = np.argwhere(~good)[0]
        name, value = self.columns[column], raw[row, column]
        if np.isfinite(value):
            return row, f"{name} is outside its {self._levels[column]} declared values"
        return row, f"{name} is {value} (NaN, inf and values beyond float32 cannot be used)"

    def encode(self, raw: np.ndarray) -> np.ndarray:
        """[N, columns] -> [N, width]."""
        if not self.categories:
            return raw
        sizes = np.maximum(self._levels, 1)
        first, is_label = np.cumsum(sizes) - sizes, self._levels > 0
        encoded = np.zeros((len(raw), self.width), np.float32)
        encoded[:, first[~is_label]] = raw[:, ~is_label]
        np.put_along_axis(encoded, first[is_label] + raw[:, is_label].astype(int), 1, axis=1)
        return encoded

    def first_state(self, raw: np.ndarray) -> np.ndarray:
        """[N, columns] -> [N, features], at the start of an episode: at rest, with no action."""
        now = self.encode(raw)
        return np.pad(now, ((0, 0), (0, self.features - self.width))) if self.history else now

    def next_state(self, state: np.ndarray, action: np.ndarray, raw: np.ndarray) -> np.ndarray:
        """The observation, then for each past step, newest first, its change and its action.

        Changes hold the same facts as past observations, but are not near-copies of each other.
        """
        now = self.encode(raw)
        if not self.history:
            return now
        taken = action[:, None] == np.arange(len(self.actions))
        older = state[:, self.width : -(self.width + len(self.actions))]
        return np.concatenate([now, now - state[:, : self.width], taken, older], 1)


def label_index(name: str, labels: list[Any], value: Any) -> int:
    """Where a value stands among labels, however it is typed: 2, 2.0 and "2" are one label."""
    if value in labels:
        return labels.index(value)
    plain = [_plain(label) for label in labels]
    if _plain(value) not in plain:
        raise InputError(f"{name} is {value!r}, which is not one of {labels!r:.200}.")
    return plain.index(_plain(value))


def _plain(label: Any) -> Any:
    try:
        return np.float32(json.loads(label) if isinstance(label, str) else label).ravel().tolist()
    except (TypeError, ValueError):
        return spelling_key(str(label))


def spelling_key(label: str) -> str:
    """What is left of a label without its letter case, its spacing and a final period."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")


def column_order(wanted: list[str], given: list[str]) -> list[int] | None:
    """Where each wanted column stands among those given, if all are there by name."""
    names = [name.lower() for name in given]
    if not all(name.lower() in names for name in wanted):
        return None
    return [given.index(name) if name in given else names.index(name.lower()) for name in wanted]
