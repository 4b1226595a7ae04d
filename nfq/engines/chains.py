"""Within an episode a row's next state is the following row's state.

On a full batch with new targets at every step, one forward pass then serves both.
"""

from typing import NamedTuple

import numpy as np

from nfq.replay.rows import Rows


def is_chained(rows: Rows[np.ndarray]) -> np.ndarray:
    """[N], for one seed: whether a row's next state is the following row's state."""
    same_obs = (rows.next_obs[:-1] == rows.obs[1:]).all(1)
    same_mask = (rows.next_mask[:-1] == rows.mask[1:]).all(1)
    return np.append(same_obs & same_mask, False)


class Links(NamedTuple):
    """For a batch of N rows, followed by X more that hold the next states which it lacks."""

    loose: np.ndarray  # [P, X], the rows whose next states those are
    successors: np.ndarray  # [P, N + X], the place of each row's next state


def find_links(seeds_rows: list[Rows[np.ndarray]]) -> Links:
    is_loose = np.stack([~is_chained(rows) & (rows.discount != 0) for rows in seeds_rows])
    count, extra = is_loose.shape[1], is_loose.sum(1).max()
    loose = np.argsort(~is_loose, axis=1, kind="stable")[:, :extra]
    # Any place will do where there is no next state.
    following = np.minimum(np.arange(count) + 1, count - 1)
    successors = np.where(is_loose, count + is_loose.cumsum(1) - 1, following)
    return Links(loose, np.pad(successors, ((0, 0), (0, extra))))
