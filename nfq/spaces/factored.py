"""The action head for an action of several parts, each of them a choice or an amount."""

import functools
import itertools
import json
import math
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from nfq.base.archive import Json
from nfq.base.errors import InputError
from nfq.spaces import masks
from nfq.spaces.continuous import Continuous
from nfq.spaces.enumerated import MOST_LISTED, Enumerated
from nfq.spaces.form import Form


@dataclass(frozen=True)
class Factored:
    """Rows hold a float for each part: each choice's place among its values, then the amounts.

    A mask has an entry for each value of each choice, and then one for each amount, always true.
    """

    choices: list[list[Any]]  # the values of each
    amounts: Continuous
    places: list[int]  # of the parts, in the form's row
    form: Form
    has_mask: bool = field(default=False, compare=False)  # in training, so an export needs one

    kind: ClassVar = "factored"  # as the key `actions` says it
    is_discretised: ClassVar = False

    def describe(self) -> Json:
        parts = {"choices": self.choices, "places": self.places, "has_mask": self.has_mask}
        parts["amounts"] = self.amounts.describe()
        return {"action_parts": parts, "action_form": self.form.describe()}

    @classmethod
    def read_from(cls, saved: Json) -> Self:
        x, form = saved["action_parts"], Form.read_from(saved["action_form"])
        amounts = Continuous.read_from(x["amounts"])
        return cls(x["choices"], amounts, x["places"], form, x["has_mask"])

    @functools.cached_property
    def sizes(self) -> list[int]:
        return [len(values) for values in self.choices]

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """Where each choice's entries begin in a mask."""
        return np.cumsum([0, *self.sizes])[:-1]

    @property
    def width(self) -> int:
        return sum(self.sizes) + self.amounts.width

    @property
    def chances(self) -> int:
        return len(self.places)

    def empty_column(self, shape: tuple[int, ...]) -> np.ndarray:
        return np.zeros((*shape, len(self.places)), np.float32)

    def _split(self, action: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[N, parts] -> the choices and the amounts."""
        return action[:, : len(self.sizes)].astype(int), action[:, len(self.sizes) :]

    @functools.cached_property
    def values(self) -> np.ndarray:
        """Those of all the choices, end to end."""
        return np.array([x for values in self.choices for x in values], float)

    def to_units(self, action: np.ndarray) -> np.ndarray:
        """[N, parts] -> the form's rows."""
        chosen, amounts = self._split(action)
        rows = np.zeros(action.shape)
        rows[:, self.places[: len(self.sizes)]] = self.values[self.starts + chosen]
        if amounts.size:
            rows[:, self.places[len(self.sizes) :]] = self.amounts.to_units(amounts)
        return rows

    def decode(self, action: Any) -> Any:
        return self.form.build(self.to_units(action[None])[0])

    def decode_each(self, actions: np.ndarray) -> list[Any]:
        return [self.form.build(row) for row in self.to_units(actions)]

    def encode(self, value: Any, name: str = "The action") -> np.ndarray:
        if self.listing and isinstance(value, str | list):  # as a log spells it
            return self.every_action()[self.listing.encode(value, name)]
        try:
            row = self.form.flatten(value).reshape(len(self.places))[self.places]
            pairs = zip(self.choices, row.tolist(), strict=False)
            chosen = [values.index(number) for values, number in pairs]
        except (KeyError, IndexError, TypeError, ValueError):
            raise InputError(f"{name} is {value!r:.200}, which is not in the space.") from None
        amounts = self.amounts.encode(row[len(chosen) :], name)
        return np.array([*chosen, *amounts], np.float32)

    def places_of(self, other: Any) -> list[int]:
        if other != self:
            raise InputError("The policy has other actions than the environment.")
        return list(range(self.width))

    @functools.cached_property
    def listing(self) -> Enumerated | None:
        """The same actions as a list, where there can be one."""
        if self.amounts.width or math.prod(self.sizes) > MOST_LISTED:
            return None
        pieces, combinations = self.form.pieces, list(map(list, itertools.product(*self.choices)))
        if not pieces[0].keys:
            table = np.reshape(combinations, (len(combinations), *(pieces[0].shape or ())))
            return Enumerated(table.tolist(), None if pieces[0].shape is None else pieces[0].dtype)
        if all(piece.shape is None and len(piece.keys) == 1 for piece in pieces):
            return Enumerated(combinations, keys=[piece.keys[0] for piece in pieces])
        return Enumerated(combinations, form=self.form)

    def every_action(self) -> np.ndarray:
        """In the order of `listing`."""
        if not self.listing:
            raise InputError("These actions cannot be listed. Use policy.value(obs, action).")
        return np.indices(self.sizes, np.float32).reshape(len(self.sizes), -1).T

    def listed_places(self, action: np.ndarray) -> np.ndarray:
        """[N, parts] -> [N], in `listing`."""
        return np.asarray(np.ravel_multi_index(tuple(action.astype(int).T), self.sizes))

    def log_columns(self, action: np.ndarray) -> dict[str, np.ndarray]:
        if self.listing:
            return self.listing.log_columns(self.listed_places(action))
        rows = self.to_units(action)
        if self.form.is_whole.all() and not self.amounts.width:
            return {"action": np.array([json.dumps(row) for row in rows.astype(int).tolist()])}
        rows = np.where(self.form.is_whole, rows.round(), rows)
        return {f"action_{at}": column for at, column in enumerate(rows.T)}

    def mask_columns(self, mask: np.ndarray) -> dict[str, np.ndarray]:
        if not self.listing:
            return dict(zip(self._value_names(), mask.T, strict=False))
        entries = self.starts + self.every_action().astype(int)
        return self.listing.mask_columns(np.all(mask[:, entries], axis=2))

    def classes(self, action: np.ndarray) -> np.ndarray:
        """They are too many to be told apart."""
        return np.zeros(len(action), int)

    def as_features(self, action: np.ndarray) -> np.ndarray:
        """[N, parts] -> [N, width], for the history: each choice one-hot, then the amounts."""
        chosen, amounts = self._split(action)
        one_hot = np.zeros((len(action), sum(self.sizes)), np.float32)
        np.put_along_axis(one_hot, self.starts + chosen, 1, axis=1)
        return np.hstack([one_hot, amounts])

    def _value_names(self) -> list[str]:
        pairs = zip(self.places, self.choices, strict=False)
        return [f"{place}={value}" for place, values in pairs for value in values]

    def feature_names(self) -> list[str]:
        return [f"action_{name}" for name in self._value_names()] + self.amounts.feature_names()

    def read_mask(self, mask: Any) -> np.ndarray:
        """An `action_mask` -> [width] bool. It allows nothing if a choice has no value left.

        One that has an entry for each action of `listing` keeps that length.
        """
        allowed, sizes = np.ones(self.width, bool), [0] * len(self.places)
        if mask is None:
            return allowed
        for place, size in zip(self.places, self.sizes, strict=False):
            sizes[place] = size
        flat = masks.end_to_end(mask, self.form, sizes)
        flat = masks.as_flat(mask) if flat is None else flat
        if len(flat) == sum(self.sizes):
            allowed[: len(flat)] = flat
            return allowed & np.logical_or.reduceat(flat, self.starts).all()
        if self.listing and len(flat) == self.listing.width:
            return flat
        raise InputError(
            f"action_mask needs a mask for each choice, of the sizes {self.sizes!r:.200}: end to "
            f"end, or nested as the action is. It is {mask!r:.200}."
        )

    def random(self, chance: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """An allowed action for each row of uniform numbers in [0, 1)."""
        action = (2 * chance - 1).astype(np.float32)
        count = len(self.sizes)
        action[:, :count] = np.floor(chance[:, :count] * self.sizes)
        for at in range(count if mask.size else 0):
            allowed = mask[:, self.starts[at] :][:, : self.sizes[at]]
            rank = chance[:, at] * allowed.sum(1)
            action[:, at] = (allowed.cumsum(1) > rank[:, None]).argmax(1)
        return action

    def sample(self, rng: np.random.Generator, mask: np.ndarray) -> np.ndarray:
        return self.random(rng.random((1, self.chances)), mask[None])[0]

    def first_allowed(self, mask: np.ndarray) -> np.ndarray:
        action = self.random(np.zeros((len(mask), self.chances)), mask)
        action[:, len(self.sizes) :] = 0
        return action

    def or_allowed(self, action: np.ndarray, mask: np.ndarray) -> np.ndarray:
        is_barred = np.zeros(action.shape, bool)
        entries = self.starts + self._split(action)[0]
        is_barred[:, : len(self.sizes)] = ~np.take_along_axis(mask, entries, 1)
        return np.where(is_barred, self.first_allowed(mask), action)

    def constants(self, taken: np.ndarray) -> list[np.ndarray]:
        chosen, amounts = self._split(taken)
        pairs = zip(chosen.T, self.sizes, strict=True)
        usual = [np.bincount(column, minlength=size).argmax() for column, size in pairs]
        first, last = [0] * len(self.sizes), [size - 1 for size in self.sizes]
        options = np.array([first, usual, first, last]), np.array(self.amounts.constants(amounts))
        return list(np.hstack(options).astype(np.float32))

    def draw_exploration(
        self, rng: np.random.Generator, epsilon: float, draws: np.ndarray
    ) -> np.ndarray:
        """For each part the chance that picks a random value, or -1. Then noise for the amounts."""
        explore, choice = rng.random((2, draws.shape[1], self.chances))
        noise = self.amounts.draw_exploration(rng, epsilon, draws)
        return np.hstack([np.where(explore < epsilon, choice, -1), noise])

    @functools.cached_property
    def _part_of_entry(self) -> np.ndarray:
        return np.repeat(np.arange(self.chances), self.sizes + [1] * self.amounts.width)

    def steer(self, drawn: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """A mask that forces the random choices, so that the later parts are the best for them."""
        chance = drawn[:, : self.chances]
        is_forced = (chance >= 0)[:, self._part_of_entry]
        is_forced[:, sum(self.sizes) :] = False
        forced = self.as_features(self.random(chance.clip(0), mask)) != 0
        return np.where(is_forced, forced, mask if mask.size else True)

    def explore(
        self, best: np.ndarray, drawn: np.ndarray, mask: np.ndarray, tolerance: float = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """`best` has been steered. It counts as the best where no part is random."""
        chance, noise = np.hsplit(drawn, [self.chances])
        action, amounts = best.copy(), slice(len(self.sizes), None)
        noisy = (best[:, amounts] + noise).clip(-1, 1)
        action[:, amounts] = np.where(chance[:, amounts] < 0, noisy, 2 * chance[:, amounts] - 1)
        return action, chance.max(1) < 0
