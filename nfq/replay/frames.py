"""The replay buffer for images. Each frame is stored once, and rows hold frames' numbers."""

import math
from typing import NamedTuple

import numpy as np

from nfq.base.archive import Arrays
from nfq.replay.buffer import Buffer, lazy_zeros
from nfq.replay.rows import Rows
from nfq.spaces.images import ImageSpaces

# An episode has one frame more than it has rows. A ring that proves too short grows.
SPARE = 1.125
FEWEST_SEARCHED = 256  # of the newest frames, for one that is already stored


class Packing(NamedTuple):
    """A frame is one step's pixels, and then the bytes of its other readings as float32."""

    stack: int
    pixels: int
    readings: int
    dtype: np.dtype  # of the pixels, and so of the frame

    @classmethod
    def of(cls, spaces: ImageSpaces) -> "Packing":
        stack = spaces.history + 1
        pixels = spaces.frames.pixels // stack
        return cls(stack, pixels, spaces.width - pixels, np.dtype(spaces.pixel_dtype))

    @property
    def first_reading(self) -> int:
        """It lies at a whole number of floats."""
        per_float = 4 // self.dtype.itemsize if self.readings else 1
        return math.ceil(self.pixels / per_float) * per_float

    @property
    def width(self) -> int:
        return self.first_reading + self.readings * 4 // self.dtype.itemsize

    def pack(self, state: np.ndarray) -> np.ndarray:
        """[features] -> [stack, width]."""
        if not self.readings:
            return state.reshape(self.stack, -1).astype(self.dtype, copy=False)
        frames, end = np.zeros((self.stack, self.width), self.dtype), self.stack * self.pixels
        frames[:, : self.pixels] = state[:end].reshape(self.stack, -1)
        frames[:, self.first_reading :].view(np.float32)[:] = state[end:].reshape(self.stack, -1)
        return frames

    def unpack(self, frames: np.ndarray) -> np.ndarray:
        """[P, N, stack, width] -> [P, N, features]."""
        pixels = frames[..., : self.pixels].reshape(*frames.shape[:2], -1)
        if not self.readings:
            return pixels
        readings = frames[..., self.first_reading :].view(np.float32)
        return np.concatenate([pixels, readings.reshape(*frames.shape[:2], -1)], 2)


class FrameBuffer(Buffer):
    """A seed's frames are numbered as they come. Frame n lies at n % length in its ring."""

    def __init__(
        self, num_seeds: int, capacity: int, one_row: Rows[np.ndarray], packing: Packing
    ) -> None:
        self.packing, numbers = packing, np.zeros(packing.stack, np.int64)
        super().__init__(num_seeds, capacity, one_row._replace(obs=numbers, next_obs=numbers))
        shape = num_seeds, math.ceil(SPARE * capacity), packing.width
        self.frames = lazy_zeros(shape, packing.dtype)
        self.frames_added = np.zeros(num_seeds, np.int64)

    def state(self) -> Arrays:
        return super().state() | {"buffer/frames_added": self.frames_added}

    def needed(self, position: int) -> range:
        """The numbers of the frames that a seed's rows may refer to."""
        rows, end = self.of_seed(position), int(self.frames_added[position])
        return range(min(rows.obs.min(initial=end), rows.next_obs.min(initial=end)), end)

    def read(self, position: int, numbers: range) -> np.ndarray:
        return self.frames[position, _places(numbers, self.frames)]

    def write(self, position: int, first: int, frames: np.ndarray) -> None:
        self.frames[position, _places(range(first, first + len(frames)), self.frames)] = frames

    def make_room(self, count: int, kept: list[range]) -> None:
        """For `count` frames in each ring. `kept` numbers those of each seed that must stay."""
        num_seeds, length, width = self.frames.shape
        if count <= length:
            return
        old = self.frames
        self.frames = lazy_zeros((num_seeds, math.ceil(SPARE * count), width), old.dtype)
        for position, numbers in enumerate(kept):
            for first in numbers[::FEWEST_SEARCHED]:  # in parts, or there would be a third copy
                part = range(first, min(first + FEWEST_SEARCHED, numbers.stop))
                self.write(position, first, old[position, _places(part, old)])

    def as_stored(self, positions: np.ndarray, new: Rows[np.ndarray]) -> Rows[np.ndarray]:
        # Found beforehand, since no row refers to the new frames until `add`.
        oldest = [self.needed(position).start for position in range(len(self.frames))]
        numbers = np.stack(
            [self._store(p, new.at(at), oldest) for at, p in enumerate(positions.tolist())]
        )
        return new._replace(obs=numbers[:, :, 0], next_obs=numbers[:, :, 1])

    def take(self, positions: np.ndarray, numbers: np.ndarray) -> Rows[np.ndarray]:
        rows = super().take(positions, numbers)

        def states(stacks: np.ndarray) -> np.ndarray:
            frames = self.frames[positions[:, None, None], stacks % self.frames.shape[1]]
            return self.packing.unpack(frames)

        return rows._replace(obs=states(rows.obs), next_obs=states(rows.next_obs))

    def _store(self, position: int, rows: Rows[np.ndarray], oldest: list[int]) -> np.ndarray:
        """Returns the numbers [N, 2, stack] of the frames in each row's state and next state.

        Frames are known by their content, so nothing here needs to know how rows form episodes.
        """
        needed, width = self.needed(position), self.frames.shape[2]
        recent = needed[-max(2 * len(rows.obs), FEWEST_SEARCHED) :]
        known = dict(zip(map(bytes, self.read(position, recent)), recent, strict=True))
        numbers: list[int] = []
        fresh: list[np.ndarray] = []
        for obs, next_obs in zip(rows.obs, rows.next_obs, strict=True):
            for frame in (*self.packing.pack(obs), *self.packing.pack(next_obs)):
                next_number = needed.stop + len(fresh)
                numbers.append(known.setdefault(frame.tobytes(), next_number))
                if numbers[-1] == next_number:
                    fresh.append(frame)
        # The frames of the rows that these will replace stay too: the last checkpoint needs them.
        count = len(needed) + len(fresh)
        if count > self.frames.shape[1]:
            self.make_room(count, list(map(range, oldest, self.frames_added.tolist())))
        self.write(position, needed.stop, np.reshape(fresh, (-1, width)))
        self.frames_added[position] += len(fresh)
        return np.reshape(numbers, (len(rows.obs), 2, -1))


def _places(numbers: range, frames: np.ndarray) -> np.ndarray:
    return np.arange(numbers.start, numbers.stop) % frames.shape[1]
