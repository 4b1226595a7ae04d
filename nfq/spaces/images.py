"""An observation that is one image. It keeps its dtype, and history stacks whole frames."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from nfq.base.archive import Json
from nfq.base.errors import InputError
from nfq.spaces.actions import Head, read_head
from nfq.spaces.observations import Fault, Leaf, Spaces


@dataclass
class ImageSpaces(Spaces):
    """A state is history + 1 frames, oldest first, each of them flat."""

    @classmethod
    def of(cls, shape: tuple[int, ...], dtype: str, head: Head, history: int) -> Self:
        columns = [f"obs_{at}" for at in range(math.prod(shape))]
        return cls(columns, {}, head, [Leaf([], [], len(shape))], history, shape, dtype)

    def describe(self) -> Json:
        image = {"shape": self.shape, "dtype": self.dtype}
        return {"image": image, **self.head.describe(), "history": self.history}

    @classmethod
    def read_from(cls, saved: Json) -> Spaces:
        image = saved["image"]
        return cls.of(tuple(image["shape"]), image["dtype"], read_head(saved), saved["history"])

    @property
    def features(self) -> int:
        return (self.history + 1) * self.width

    @property
    def state_shape(self) -> tuple[int, ...]:
        return (self.history + 1, *self.shape) if self.history else self.shape

    def is_amount(self) -> np.ndarray:
        return np.ones(self.features, bool)

    def feature_names(self) -> list[str]:
        """One line for them all."""
        return [f"the pixels of {list(self.state_shape)}, flattened"]

    def raw(self, obs: object) -> np.ndarray:
        try:
            image = np.asarray(obs)
            with np.errstate(over="ignore", invalid="ignore"):
                raw = image.astype(self.dtype, order="C")
        except (TypeError, ValueError) as error:
            raise InputError(f"Cannot read the observation {obs!r:.200}: {error}") from None
        if image.shape not in (self.shape, (self.width,)):
            raise InputError(f"An image has the shape {self.shape}, but this has {image.shape}.")
        is_narrowed = raw.dtype == np.uint8 and image.dtype not in (np.uint8, bool)
        if is_narrowed and (raw != image).any():
            raise InputError(
                "An image holds whole numbers from 0 to 255, but this one has "
                f"{image[raw != image][0]}."
            )
        return raw.ravel()

    def find_fault(self, raw: np.ndarray) -> Fault | None:
        return None if raw.dtype == np.uint8 else super().find_fault(raw)

    def first_state(self, raw: np.ndarray) -> np.ndarray:
        """The first frame also stands for those before it."""
        return np.tile(raw, (1, self.history + 1))

    def next_state(self, state: np.ndarray, action: np.ndarray, raw: np.ndarray) -> np.ndarray:
        return np.concatenate([state[:, self.width :], raw], 1)
