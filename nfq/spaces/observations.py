"""How observations become network inputs.

An observation is first laid out as raw columns, one for each number or label in it. Labels are
then one-hot encoded, in the order of `gymnasium.spaces.flatten`, and history is appended.
All of it is plain values, so that it can be saved with a policy.
"""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nfq.base.archive import Json
from nfq.base.errors import InputError
from nfq.spaces.actions import Head, read_head
from nfq.spaces.enumerated import Enumerated
from nfq.spaces.factored import Factored
from nfq.spaces.labels import in_column_order, label_index


class Leaf(NamedTuple):
    """One array in an environment's observation."""

    keys: list[str | int]  # the way to it, through Dicts and Tuples
    starts: list[int]  # for labels, the first one of each element
    axes: int

    def find(self, obs: Any) -> np.ndarray:
        for key in self.keys:
            obs = obs[key]
        return np.asarray(obs)

    def read(self, obs: object) -> np.ndarray:
        values = self.find(obs).ravel()
        return values - self.starts if self.starts else values


class Fault(NamedTuple):
    row: int
    text: str


@dataclass
class Spaces:
    columns: list[str]
    categories: dict[str, list[Any]]  # column -> its labels; the raw column holds the index
    head: Head
    leaves: list[Leaf] | None = None  # None for a log, whose observation is a row of columns
    history: int = 0
    shape: tuple[int, ...] = ()  # set where the observation is one Box
    dtype: str = "float32"  # of raw columns and states

    def describe(self) -> Json:
        leaves = None
        if self.leaves is not None:
            leaves = [{"keys": x.keys, "starts": x.starts, "axes": x.axes} for x in self.leaves]
        observations = {"columns": self.columns, "categories": self.categories, "leaves": leaves}
        return observations | self.head.describe() | {"history": self.history}

    @classmethod
    def read_from(cls, saved: Json) -> "Spaces":
        leaves = saved["leaves"] and [
            Leaf(leaf["keys"], leaf["starts"], leaf["axes"]) for leaf in saved["leaves"]
        ]
        head = read_head(saved)
        return cls(saved["columns"], saved["categories"], head, leaves, saved["history"])

    @functools.cached_property
    def _levels(self) -> np.ndarray:
        """[columns]: the number of labels, or 0 for an amount."""
        return np.array([len(self.categories.get(name, ())) for name in self.columns], int)

    @functools.cached_property
    def width(self) -> int:
        """Features for one step, without history."""
        return int(np.maximum(self._levels, 1).sum())

    @property
    def features(self) -> int:
        return self.width + self.history * (self.width + self.head.width)

    @property
    def state_shape(self) -> tuple[int, ...]:
        """As a user's module takes the features."""
        return self.shape if self.shape and not self.history else (self.features,)

    @property
    def listing(self) -> Enumerated | None:
        """The list of actions that a policy can stand for. A factored history has other inputs."""
        if isinstance(self.head, Factored):
            return None if self.history else self.head.listing
        return self.head if isinstance(self.head, Enumerated) else None

    @property
    def values_in_observation(self) -> int:
        return len(self.columns)

    def places_in_state(self, features: np.ndarray) -> np.ndarray:
        """[copies, features]: where some of one step's readings lie. The newest copy is last."""
        return features[None]

    def is_amount(self) -> np.ndarray:
        """[features]: false for the one-hot ones."""
        now = np.repeat(self._levels == 0, np.maximum(self._levels, 1))
        past = np.concatenate([now, np.zeros(self.head.width, bool)])
        return np.concatenate([now, *[past] * self.history])

    def feature_names(self) -> list[str]:
        now = []
        for name in self.columns:
            if name in self.categories:
                now += [f"{name}={label}" for label in self.categories[name]]
            else:
                now.append(name)
        past = [f"change of {name}" for name in now] + self.head.feature_names()
        return now + [f"{name}, {age + 1} back" for age in range(self.history) for name in past]

    def raw(self, obs: object) -> np.ndarray:
        """One observation -> [columns] float32. Always a copy: environments reuse their arrays."""
        is_ready = type(obs) is np.ndarray and obs.dtype == np.float32 and obs.shape == self.shape
        if is_ready and self.shape and self.leaves:
            return np.array(obs).ravel()
        try:
            if self.leaves is None:
                parts = [self._read_row(obs)]
            else:
                parts = [leaf.read(obs) for leaf in self.leaves]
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

    def _read_row(self, obs: Any) -> np.ndarray:
        values = np.array(in_column_order(obs, self.columns), object).ravel()
        for at, name in enumerate(self.columns[: len(values)]):
            if name in self.categories:
                values[at] = label_index(name, self.categories[name], values[at])
        return values.astype(float)

    def values(self, raw: np.ndarray) -> list[np.ndarray]:
        """[N, columns] -> each column as a log holds it, with labels in place of their indices."""
        columns = list(raw.T)
        for at, name in enumerate(self.columns):
            if name in self.categories:
                columns[at] = np.array(self.categories[name])[columns[at].astype(int)]
        return columns

    def find_fault(self, raw: np.ndarray) -> Fault | None:
        """The first row of [N, columns] that cannot be encoded, and why."""
        good = np.isfinite(raw)
        if self.categories:
            is_index = (raw >= 0) & (raw < self._levels) & (raw == raw.round())
            good &= is_index | (self._levels == 0)
        if np.count_nonzero(good) == good.size:
            return None
        row, column = np.argwhere(~good)[0]
        name, value = self.columns[column], raw[row, column]
        if np.isfinite(value):
            return Fault(row, f"{name} is outside its {self._levels[column]} declared values")
        return Fault(row, f"{name} is {value} (NaN, inf and values beyond float32 cannot be used)")

    def encode(self, raw: np.ndarray) -> np.ndarray:
        """[N, columns] -> [N, width]."""
        if not self.categories:
            return raw
        sizes = np.maximum(self._levels, 1)
        first = np.cumsum(sizes) - sizes
        is_label = self._levels > 0
        encoded = np.zeros((len(raw), self.width), np.float32)
        encoded[:, first[~is_label]] = raw[:, ~is_label]
        np.put_along_axis(encoded, first[is_label] + raw[:, is_label].astype(int), 1, axis=1)
        return encoded

    def first_state(self, raw: np.ndarray) -> np.ndarray:
        """[N, columns] -> [N, features], at the start of an episode: at rest, with no action."""
        now = self.encode(raw)
        if not self.history:
            return now
        return np.pad(now, ((0, 0), (0, self.features - self.width)))

    def next_state(self, state: np.ndarray, action: np.ndarray, raw: np.ndarray) -> np.ndarray:
        """The observation, then for each past step, newest first, its change and its action.

        Changes hold the same facts as past observations, but are not near-copies of each other.
        """
        now = self.encode(raw)
        if not self.history:
            return now
        change = now - state[:, : self.width]
        older = state[:, self.width : -(self.width + self.head.width)]
        return np.concatenate([now, change, self.head.as_features(action), older], 1)
