"""How a flat row of numbers makes up an action: an array, or Dicts and Tuples of them."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from nfq.base.archive import Json


class Piece(NamedTuple):
    keys: list[str | int]  # the way to it: a Dict's are texts, and a Tuple's numbers
    shape: list[int] | None  # None for a Discrete, which is a plain int
    dtype: str

    @property
    def size(self) -> int:
        return math.prod(self.shape or ())

    @property
    def is_whole(self) -> bool:
        return np.dtype(self.dtype).kind != "f"

    def find(self, action: Any) -> Any:
        """Its part of an action or of a mask."""
        for key in self.keys:
            action = action[key]
        return action

    def build(self, numbers: np.ndarray) -> Any:
        numbers = numbers.round() if self.is_whole else numbers
        if self.shape is None:
            return int(numbers[0])
        return numbers.astype(self.dtype).reshape(self.shape)


@dataclass(frozen=True)
class Form:
    pieces: list[Piece]  # in Gymnasium's order

    def describe(self) -> list[Json]:
        return [{"keys": x.keys, "shape": x.shape, "dtype": x.dtype} for x in self.pieces]

    @classmethod
    def read_from(cls, saved: list[Json]) -> Self:
        return cls([Piece(x["keys"], x["shape"], x["dtype"]) for x in saved])

    @functools.cached_property
    def spans(self) -> list[slice]:
        """Where each piece lies in the row."""
        ends = np.cumsum([piece.size for piece in self.pieces]).tolist()
        return [slice(end - x.size, end) for x, end in zip(self.pieces, ends, strict=True)]

    @property
    def is_whole(self) -> np.ndarray:
        """For each number in the row."""
        return np.repeat([x.is_whole for x in self.pieces], [x.size for x in self.pieces])

    @property
    def names(self) -> list[str]:
        """Of the numbers in the row."""
        names = []
        for piece in self.pieces:
            stem = "_".join(map(str, ["action", *piece.keys]))
            names += [f"{stem}_{at}" for at in range(piece.size)] if piece.shape else [stem]
        return names

    def build(self, numbers: np.ndarray) -> Any:
        pairs = zip(self.pieces, self.spans, strict=True)
        return _nested([(piece.keys, piece.build(numbers[span])) for piece, span in pairs])

    def flatten(self, action: Any) -> np.ndarray:
        """An array is taken to be the row already."""
        if isinstance(action, np.ndarray) and action.dtype != object:
            return action.astype(float).ravel()
        return np.concatenate([np.ravel(x.find(action)) for x in self.pieces], dtype=float)


def _nested(found: Sequence[tuple[list[str | int], Any]]) -> Any:
    first_keys, first_value = found[0]
    if not first_keys:
        return first_value
    groups: dict[str | int, list[tuple[list[str | int], Any]]] = {}
    for (key, *deeper), value in found:
        groups.setdefault(key, []).append((deeper, value))
    parts = {key: _nested(group) for key, group in groups.items()}
    return tuple(parts.values()) if isinstance(first_keys[0], int) else parts
