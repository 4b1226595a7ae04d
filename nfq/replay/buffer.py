"""The replay buffer: every seed's transitions, as one preallocated array for each column."""

import math
import mmap

import numpy as np

from nfq.base.archive import Arrays
from nfq.base.errors import InputError
from nfq.config import Config
from nfq.config.schema import RING_STEPS
from nfq.replay.rows import Rows

SAVED_NAMES = "obs", "action", "reward", "next_obs", "discount", "mask", "next_mask"


def capacity_for(config: Config, kept: int) -> int:
    steps, rows, capacity = config.collect.steps, config.new_rows, config.buffer.capacity
    if capacity is None:
        return kept + (max(rows, RING_STEPS * rows // steps) if steps else 0)
    if capacity < kept + rows:
        others = f" and the {kept:,} rows that stay" if kept else ""
        others += " with their hindsight copies" if config.fit.hindsight else ""
        raise InputError(
            f"buffer.capacity={capacity} must hold collect.steps={steps}{others}. "
            f"Set it to at least {kept + rows}."
        )
    return capacity


def lazy_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """np.zeros asks for huge pages, so each seed's first row would commit 2 MB."""
    count = math.prod(shape)
    try:
        memory = mmap.mmap(-1, max(count * dtype.itemsize, 1), access=mmap.ACCESS_COPY)
    except OSError:
        raise MemoryError("The buffer does not fit: lower buffer.capacity or num_seeds.") from None
    return np.frombuffer(memory, dtype, count).reshape(shape)


class Buffer:
    """A ring for each seed, after `kept` rows (a log, hints) that are never overwritten."""

    def __init__(
        self, num_seeds: int, capacity: int, one_row: Rows[np.ndarray], kept: int = 0
    ) -> None:
        self.rows = Rows(*(lazy_zeros((num_seeds, capacity, *x.shape), x.dtype) for x in one_row))
        self.capacity = capacity
        self.kept = kept
        self.added = np.zeros(num_seeds, np.int64)
        self.restated = np.zeros(num_seeds, np.int64)  # times, so that a GPU's copy can follow

    def size(self, position: int) -> int:
        return min(int(self.added[position]), self.capacity)

    def of_seed(self, position: int) -> Rows[np.ndarray]:
        """Views [size] of all that one seed holds."""
        return self.rows.at(position, slice(self.size(position)))

    def state(self) -> Arrays:
        """All that changes, but for the rows."""
        return {"buffer/added": self.added}

    def ring(self) -> Arrays:
        """Views [P, N] of the ring, as far as any seed has filled it, by their names in files."""
        fullest = int(self.added.argmax())
        rows = self.rows.at(slice(None), slice(self.kept, self.size(fullest)))
        return {f"rows/{name}": column for name, column in zip(SAVED_NAMES, rows, strict=True)}

    def slots(self, start: int, end: int) -> np.ndarray:
        """Where the rows numbered start to end lie."""
        numbers = np.arange(start, end)
        if end <= self.capacity:
            return numbers
        ring = self.kept + (numbers - self.kept) % (self.capacity - self.kept)
        return np.where(numbers < self.kept, numbers, ring)

    def newest(self, position: int, count: int) -> np.ndarray:
        """Where one seed's latest rows lie, from the oldest on. They are at most that many."""
        added = int(self.added[position])
        return self.slots(added - min(count, self.size(position)), added)

    def take(self, positions: np.ndarray, numbers: np.ndarray) -> Rows[np.ndarray]:
        """A copy [P, N] of some rows, with their states as the network takes them."""
        return self.rows.at(positions[:, None], numbers)

    def as_stored(self, positions: np.ndarray, new: Rows[np.ndarray]) -> Rows[np.ndarray]:
        """New rows in the form that `add` takes."""
        return new

    def add(self, positions: np.ndarray, new: Rows[np.ndarray]) -> None:
        """Append rows to seeds that have all had the same number so far."""
        start = int(self.added[positions[0]])
        count = new.action.shape[1]
        slots = self.slots(start, start + count)
        for column, values in zip(self.rows, new, strict=True):
            column[positions[:, None], slots] = values
        self.added[positions] += count

    def restate(self, position: int, slots: np.ndarray, new: Rows[np.ndarray]) -> None:
        """Give rows that one seed already holds the rewards and the discounts of these [N]."""
        self.rows.reward[position, slots] = new.reward
        self.rows.discount[position, slots] = new.discount
        self.restated[position] += 1
