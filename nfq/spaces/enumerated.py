"""The action head for a list of actions."""

import functools
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from nfq.base.archive import Json
from nfq.base.errors import InputError
from nfq.spaces import masks
from nfq.spaces.form import Form, Piece
from nfq.spaces.labels import label_index

MOST_LISTED = 4096
MOST_CONSTANTS = 8


@dataclass(frozen=True)
class Enumerated:
    """A list of actions. Rows hold a place in it, and the network has an output for each."""

    actions: list[Any]  # as an environment takes them or a log spells them; vectors are lists
    dtype: str | None = None  # set where the environment takes arrays
    keys: list[str | int] | None = None  # set where it takes a Dict, or with numbers a Tuple
    offered: list[Any] | None = None  # set where a plant's mask also covers unlogged actions
    form: Form | None = None  # in place of `keys`, for a Dict or a Tuple of more than Discrete

    kind: ClassVar = "discrete"  # as the key `actions` says it
    chances: ClassVar = 1  # uniform numbers in a random action

    def describe(self) -> Json:
        return {
            "actions": self.actions,
            "action_dtype": self.dtype,
            "action_keys": self.keys,
            "offered_actions": self.offered,
        } | ({"action_form": self.form.describe()} if self.form else {})

    @classmethod
    def read_from(cls, saved: Json) -> Self:
        names = "actions", "action_dtype", "action_keys", "offered_actions"
        actions, dtype, keys, offered = (saved[name] for name in names)
        form = Form.read_from(saved["action_form"]) if "action_form" in saved else None
        return cls(actions, dtype, keys, offered, form)

    @property
    def width(self) -> int:
        """The network's outputs, and the inputs that a past action takes."""
        return len(self.actions)

    @property
    def is_discretised(self) -> bool:
        """Whether these are a Box's grid, or a log's numbers or vectors with fractions."""
        if self.dtype:
            skips = any(np.ptp(levels) >= len(levels) for levels, _ in self._dimensions)
            return skips or np.dtype(self.dtype).kind == "f"
        return any(isinstance(x, float) or re.match(r"\[.*\d\.\d", str(x)) for x in self.actions)

    def empty_column(self, shape: tuple[int, ...]) -> np.ndarray:
        return np.zeros(shape, np.int32)

    def decode(self, action: Any) -> Any:
        """From a row's action to the user's."""
        value = self.actions[action]
        if self.form:
            return self.form.build(np.array(value))
        if self.keys:
            is_tuple = isinstance(self.keys[0], int)
            return tuple(value) if is_tuple else dict(zip(self.keys, value, strict=True))
        return value if self.dtype is None else np.array(value, self.dtype)

    def decode_each(self, actions: np.ndarray) -> list[Any]:
        if self.keys or self.dtype or self.form:
            return [self.decode(action) for action in actions.tolist()]
        values = self.actions
        return [values[action] for action in actions.tolist()]

    def encode(self, value: object, name: str = "The action") -> int:
        """From the user's action to a row's."""
        if self.form and isinstance(value, Mapping | tuple):
            value = self.form.flatten(value).tolist()
        elif self.keys and isinstance(value, Mapping):
            value = [value[key] for key in self.keys]
        elif isinstance(value, np.ndarray):
            value = value.tolist()
        return label_index(name, self.actions, value)

    def places_of(self, other: Any) -> list[int]:
        """Where each of another head's outputs lies among this one's."""
        return [self.encode(action, "The policy's action") for action in other.actions]

    def every_action(self) -> np.ndarray:
        """As rows hold them."""
        return np.arange(self.width)

    def labels(self) -> list[Any]:
        """Each action as one cell of a log."""
        return [json.dumps(a) if isinstance(a, list) else a for a in self.actions]

    def log_columns(self, action: np.ndarray) -> dict[str, np.ndarray]:
        return {"action": np.array(self.labels())[action]}

    def mask_columns(self, mask: np.ndarray) -> dict[str, np.ndarray]:
        """[N, width] -> a log's columns, by the ends of their names."""
        return dict(zip(map(str, self.labels()), mask.T, strict=True))

    def classes(self, action: np.ndarray) -> np.ndarray:
        """A number below `width` for each row, which only equal actions share."""
        return action

    def as_features(self, action: np.ndarray) -> np.ndarray:
        """[N] -> [N, width], for the history."""
        return action[:, None] == np.arange(self.width)

    def feature_names(self) -> list[str]:
        return [f"action={action}" for action in self.actions]

    def read_mask(self, mask: Any) -> np.ndarray:
        """An `action_mask` -> [width] bool. None allows all."""
        if mask is None:
            return np.ones(self.width, bool)
        flat = masks.as_flat(mask)
        if self.offered and len(flat) == len(self.offered):
            places = [label_index("An action", self.offered, action) for action in self.actions]
            return flat[places]
        sizes = [len(levels) for levels, _ in self._dimensions]
        by_choice = masks.end_to_end(mask, self._any_form, sizes)
        if by_choice is not None and (len(sizes) > 1 or not len(flat)):
            return self._from_dimensions(by_choice)
        if not len(flat) and masks.is_nested(mask):
            raise InputError(f"action_mask needs parts of the sizes {sizes}.")
        if len(sizes) > 1 and len(flat) == sum(sizes):  # laid end to end, as for sb3-contrib
            allowed = self._from_dimensions(flat)
            is_other_form = np.ndim(mask) > 1 or (flat.any() and not allowed.any())
            if len(flat) == self.width and is_other_form and not flat.all():
                raise InputError(
                    "action_mask is ambiguous: its entries may be for each dimension's values or "
                    "for each combination. Give a tuple of a mask for each dimension, or make the "
                    "action Discrete."
                )
            return allowed
        if len(flat) != self.width:
            raise InputError(f"action_mask has {len(flat)} entries for {self.width} actions.")
        return flat

    @functools.cached_property
    def _dimensions(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each, its levels and the place of each action's among them."""
        columns = np.array(self.actions).reshape(self.width, -1).T
        return [np.unique(column, return_inverse=True) for column in columns]

    @functools.cached_property
    def _any_form(self) -> Form:
        if self.form:
            return self.form
        if self.keys:
            return Form([Piece([key], None, "int64") for key in self.keys])
        return Form([Piece([], list(np.shape(self.actions[0])), "int64")])

    def _from_dimensions(self, end_to_end: np.ndarray) -> np.ndarray:
        allowed, start = np.ones(self.width, bool), 0
        for levels, places in self._dimensions:
            allowed &= end_to_end[start + places]
            start += len(levels)
        return allowed

    def random(self, chance: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """An allowed action for each row of uniform numbers in [0, 1), of which it needs one."""
        chance = chance[:, 0]
        if not mask.size:
            return (chance * self.width).astype(int)
        rank = chance * mask.sum(1)
        return (mask.cumsum(1) > rank[:, None]).argmax(1)

    def sample(self, rng: np.random.Generator, mask: np.ndarray) -> int:
        return int(rng.choice(np.flatnonzero(mask)))

    def first_allowed(self, mask: np.ndarray) -> np.ndarray:
        return self.random(np.zeros((len(mask), 1)), mask)

    def or_allowed(self, action: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Where the mask bars an action, the first one that it allows stands in."""
        return np.where(mask[np.arange(len(action)), action], action, self.first_allowed(mask))

    def constants(self, taken: np.ndarray) -> list[np.ndarray]:
        """Actions to try as a constant policy, given recent ones. The likeliest best come first."""
        counts = np.bincount(taken, minlength=self.width)
        return list(np.argsort(-counts, kind="stable")[:MOST_CONSTANTS])

    def draw_exploration(
        self, rng: np.random.Generator, epsilon: float, draws: np.ndarray
    ) -> np.ndarray:
        """From uniform numbers [2, N] to [N, 1]: the chance that picks a random action, or -1."""
        explore, choice = draws
        return np.where(explore < epsilon, choice, -1)[:, None]

    def steer(self, drawn: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """The mask under which the policy is asked for its best action, before `explore`."""
        return mask

    def explore(
        self, best: np.ndarray, drawn: np.ndarray, mask: np.ndarray, tolerance: float = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The actions to take, and whether each is as good as the best one."""
        action = np.where(drawn[:, 0] < 0, best, self.random(drawn, mask))
        return action, action == best
