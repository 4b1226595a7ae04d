"""The single steps that the buffer's rows were joined from, so that they can be joined anew."""

import numpy as np

from nfq.base.archive import Arrays
from nfq.replay.buffer import Buffer, lazy_zeros
from nfq.replay.rows import Rows, empty_rows, join_steps


class SingleSteps:
    """For a buffer that keeps no rows before its ring. Each column is [P, capacity]."""

    def __init__(self, buffer: Buffer, n_step: int) -> None:
        self.buffer, self.n_step = buffer, n_step
        shape = buffer.rows.reward.shape
        self.reward = lazy_zeros(shape, np.dtype(np.float32))
        self.ended = lazy_zeros(shape, np.dtype(bool))
        self.is_joined = lazy_zeros(shape, np.dtype(bool))  # to the step after it

    def ring(self) -> Arrays:
        """Views, as in `Buffer.ring`."""
        size = self.buffer.size(int(self.buffer.added.argmax()))
        return {
            "steps/reward": self.reward[:, :size],
            "steps/ended": self.ended[:, :size],
            "steps/is_joined": self.is_joined[:, :size],
        }

    def add(self, positions: np.ndarray, rows: Rows[np.ndarray], is_joined: np.ndarray) -> None:
        """Those that the buffer has just been given."""
        added = int(self.buffer.added[positions[0]])
        at = positions[:, None], self.buffer.slots(added - is_joined.shape[1], added)
        self.reward[at] = rows.reward
        self.ended[at] = rows.discount == 0
        self.is_joined[at] = is_joined

    def states(self, position: int, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those before and after each step."""
        rows = self.buffer.rows.at(position)
        following = rows.obs[(slots + 1) % self.buffer.capacity]
        is_joined = self.is_joined[position, slots, None]
        return rows.obs[slots], np.where(is_joined, following, rows.next_obs[slots])

    def rejoin(self, position: int, reward: np.ndarray, gamma: float) -> None:
        """Give the buffer's rows another discount, and the rewards [capacity] of their steps."""
        slots = self.buffer.newest(position, self.buffer.capacity)
        steps = empty_rows((1, len(slots)), features=0, mask_width=0)
        steps.reward[0] = reward[slots]
        steps.discount[0] = np.where(self.ended[position, slots], 0, gamma)
        joined = join_steps(steps, self.is_joined[None, position, slots], self.n_step)
        self.buffer.restate(position, slots, joined.at(0))
