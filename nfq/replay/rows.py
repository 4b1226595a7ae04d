"""Transitions, as one array for each column."""

from typing import Generic, NamedTuple, TypeVar

import numpy as np

from nfq.spaces.actions import Head

Column = TypeVar("Column")  # a NumPy array or a torch tensor

NO_MASK = np.zeros(0, bool)  # allows every action


class Rows(NamedTuple, Generic[Column]):
    """Columns that usually begin with [P, N]: seeds, then rows."""

    obs: Column  # [P, N, features] float32, or an image's uint8
    action: Column  # [P, N] int32, or [P, N, actuators] float32
    reward: Column  # [P, N] float32
    next_obs: Column
    discount: Column  # [P, N] float32: gamma ** steps, or 0 where the episode terminated
    mask: Column  # [P, N, actions] bool, the allowed actions; [P, N, 0] where all always are
    next_mask: Column

    def at(self, *index: object) -> "Rows[Column]":
        """The same index applied to every column."""
        return Rows(*(column[index] for column in self))  # type: ignore[index]


def empty_rows(
    shape: tuple[int, ...],
    features: int,
    mask_width: int,
    head: Head | None = None,
    dtype: str = "float32",
) -> Rows[np.ndarray]:
    return Rows(
        obs=np.zeros((*shape, features), dtype),
        action=head.empty_column(shape) if head else np.zeros(shape, np.int32),
        reward=np.zeros(shape, np.float32),
        next_obs=np.zeros((*shape, features), dtype),
        discount=np.zeros(shape, np.float32),
        mask=np.zeros((*shape, mask_width), bool),
        next_mask=np.zeros((*shape, mask_width), bool),
    )


def join_steps(rows: Rows[np.ndarray], follows: np.ndarray, n_step: int) -> Rows[np.ndarray]:
    """Stretch each row over up to `n_step` steps. `follows[p, i]`: row i + 1 continues row i."""
    count = follows.shape[1]
    following = np.minimum(np.arange(count) + 1, count - 1)
    joined = rows
    for _ in range(min(n_step, count) - 1):
        rest = joined.at(slice(None), following)
        joined = rows._replace(
            reward=np.where(follows, rows.reward + rows.discount * rest.reward, rows.reward),
            discount=np.where(follows, rows.discount * rest.discount, rows.discount),
            next_obs=np.where(follows[..., None], rest.next_obs, rows.next_obs),
            next_mask=np.where(follows[..., None], rest.next_mask, rows.next_mask),
        )
    return joined
