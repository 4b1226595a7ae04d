"""An observation that is one image. It keeps its dtype, and history stacks whole frames."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from nfq.base.archive import Json
from nfq.base.errors import InputError
from nfq.spaces.actions import Head, read_head
from nfq.spaces.observations import Fault, Leaf, Spaces


class Frames(NamedTuple):
    """How a state's flat pixels lie."""

    stack: int
    height: int
    width: int
    channels: int
    channels_first: bool

    @classmethod
    def of(cls, shape: Sequence[int], stack: int) -> "Frames":
        """Two equal sides are the image's. Otherwise the channels are at the shorter end."""
        if len(shape) == 4:  # as FrameStackObservation gives
            return cls.of(shape[1:], stack * shape[0])
        if len(shape) == 2:
            return cls(stack, shape[0], shape[1], 1, channels_first=True)
        first, middle, last = shape
        if first != middle and (middle == last or first < last):
            return cls(stack, middle, last, first, channels_first=True)
        return cls(stack, first, middle, last, channels_first=False)

    @property
    def pixels(self) -> int:
        return self.stack * self.height * self.width * self.channels

    def as_maps(self, obs: Any) -> Any:
        """[N, pixels] -> [N, height, width, stack * channels], in NumPy or in torch."""
        if self.channels_first:
            pixels = obs.reshape(len(obs), -1, self.height * self.width)
        else:
            pixels = obs.reshape(len(obs), self.stack, -1, self.channels)
        return pixels.swapaxes(1, 2).reshape(len(obs), self.height, self.width, -1)


def read_image(obs: object, shape: tuple[int, ...], dtype: str) -> np.ndarray:
    """A flat copy. The image may be flat already."""
    try:
        image = np.asarray(obs)
        with np.errstate(over="ignore", invalid="ignore"):
            raw = image.astype(dtype, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot read the observation {obs!r:.200}: {error}") from None
    if image.shape not in (shape, (math.prod(shape),)):
        raise InputError(f"An image has the shape {shape}, but this has {image.shape}.")
    is_narrowed = raw.dtype == np.uint8 and image.dtype not in (np.uint8, bool)
    if is_narrowed and (raw != image).any():
        raise InputError(
            f"An image holds whole numbers from 0 to 255, but this one has "
            f"{image[raw != image][0]}."
        )
    return raw.ravel()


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

    @property
    def frames(self) -> Frames:
        return Frames.of(self.shape, self.history + 1)

    @property
    def has_readings(self) -> bool:
        return self.features > self.frames.pixels

    @property
    def pixel_dtype(self) -> str:
        return self.dtype

    @property
    def camera_of_pixel(self) -> np.ndarray:
        """For those of one step. Each camera has a scale of its own."""
        return np.zeros(self.width, int)

    def is_amount(self) -> np.ndarray:
        """Pixels do not count, since they are not scaled each by itself."""
        return np.zeros(self.features, bool)

    def feature_names(self) -> list[str]:
        """One line for them all."""
        return [f"the pixels of {list(self.state_shape)}, flattened"]

    def raw(self, obs: object) -> np.ndarray:
        return read_image(obs, self.shape, self.dtype)

    def find_fault(self, raw: np.ndarray) -> Fault | None:
        return None if raw.dtype == np.uint8 else super().find_fault(raw)

    def first_state(self, raw: np.ndarray) -> np.ndarray:
        """The first frame also stands for those before it."""
        return np.tile(raw, (1, self.history + 1))

    def next_state(self, state: np.ndarray, action: np.ndarray, raw: np.ndarray) -> np.ndarray:
        return np.concatenate([state[:, self.width :], raw], 1)
