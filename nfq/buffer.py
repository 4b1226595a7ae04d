"""The transitions of every seed, as one preallocated array for each column."""

import math
import mmap
from typing import Any, NamedTuple

import numpy as np


class Rows(NamedTuple):
    """Columns that begin with [P, N]. Engines read the same tuple as tensors."""

    obs: Any  # [P, N, features] float32
    action: Any  # [P, N] int32
    reward: Any  # [P, N] float32
    next_obs: Any  # [P, N, features] float32
    discount: Any  # [P, N] float32: gamma ** steps, or 0 where the episode terminated
    mask: Any  # [P, N, actions] bool, the allowed actions; [P, N, 0] where all always are
    next_mask: Any


def empty_rows(shape: tuple[int, ...], features: int, mask_width: int) -> Rows:
    return Rows(
        obs=np.zeros((*shape, features), np.float32),
        action=np.zeros(shape, np.int32),
        reward=np.zeros(shape, np.float32),
        next_obs=np.zeros((*shape, features), np.float32),
        discount=np.zeros(shape, np.float32),
        mask=np.zeros((*shape, mask_width), bool),
        next_mask=np.zeros((*shape, mask_width), bool),
    )


def row_bytes(features: int, mask_width: int) -> int:
    return sum(column.nbytes for column in empty_rows((1,), features, mask_width))


def _untouched(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Zeros that take memory as they are written. NumPy's would take 2 MB at each seed's start."""
    count = math.prod(shape)
    memory = mmap.mmap(-1, max(count * dtype.itemsize, 1), access=mmap.ACCESS_COPY)
    return np.frombuffer(memory, dtype, count).reshape(shape)


class Buffer:
    """A ring for each seed, after `kept` rows (a log, hints) that are never overwritten."""

    def __init__(
        self, seeds: int, capacity: int, features: int, mask_width: int = 0, kept: int = 0
    ) -> None:
        one = empty_rows((), features, mask_width)
        self.rows = Rows(*(_untouched((seeds, capacity, *x.shape), x.dtype) for x in one))
        self.capacity = capacity
        self.kept = kept
        self.added = np.zeros(seeds, np.int64)

    def size(self, seed: int) -> int:
        return min(int(self.added[seed]), self.capacity)

    def slots(self, start: int, end: int) -> np.ndarray:
        """Where the rows numbered start to end lie."""
        numbers = np.arange(start, end)
        if end <= self.capacity:
            return numbers
        ring = self.kept + (numbers - self.kept) % (self.capacity - self.kept)
        return np.where(numbers < self.kept, numbers, ring)

    def add(self, seeds: np.ndarray, new: Rows) -> None:
        """Append rows to seeds that have all had the same number so far."""
        start, count = int(self.added[seeds[0]]), new.action.shape[1]
        slots = self.slots(start, start + count)
        for column, values in zip(self.rows, new, strict=True):
            column[seeds[:, None], slots] = values
        self.added[seeds] += count


def join_steps(rows: Rows, follows: np.ndarray, n_step: int) -> Rows:
    """Stretch each row over up to `n_step` steps. `follows[p, i]`: row i + 1 continues row i."""
    joined = rows
    later = np.minimum(np.arange(1, follows.shape[1] + 1), follows.shape[1] - 1)
    for _ in range(n_step - 1):
        wide = follows[..., None]
        joined = rows._replace(
            reward=rows.reward + follows * rows.discount * joined.reward[:, later],
            discount=rows.discount * np.where(follows, joined.discount[:, later], 1),
            next_obs=np.where(wide, joined.next_obs[:, later], rows.next_obs),
            next_mask=np.where(wide, joined.next_mask[:, later], rows.next_mask),
        )
    return joined
