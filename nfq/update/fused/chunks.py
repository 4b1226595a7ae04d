"""Rows of the buffer, gathered and scaled into the form that the fused loop reads."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nfq.buffer import Rows
from nfq.network import Nets


class Picks(NamedTuple):
    """Which rows make a chunk."""

    rows: Tensor  # [P, N]
    extra: Tensor  # [P, X], the rows whose next state needs a column of its own
    successor: Tensor  # [P, N], the column of each row's next state


class Chunk(NamedTuple):
    states: Tensor  # [P, features, N + X]
    successor: Tensor  # [P, actions, N]
    action: Tensor  # [P, 1, N]
    reward: Tensor  # [P, 1, N]
    discount: Tensor  # [P, 1, N]
    barred: Tensor | None  # [P, actions, N], -inf where an action is not allowed, else 0
    next_barred: Tensor | None


def share_columns(first: int, shared: np.ndarray, continues: np.ndarray) -> list[np.ndarray]:
    """The Picks for rows `first` onwards, as arrays. Arguments are [P, N].

    Within an episode the next state is the next row's state, and after its end there is none.
    """
    seeds, count = shared.shape
    needs = continues & ~(shared & (np.arange(count) < count - 1))
    extra = np.argsort(~needs, axis=1, kind="stable")[:, : needs.sum(1).max()]
    following = np.minimum(np.arange(1, count + 1), count - 1)
    successor = np.where(needs, count + needs.cumsum(1) - 1, following)
    return [np.tile(first + np.arange(count), (seeds, 1)), first + extra, successor]


def own_columns(rows: Tensor) -> Picks:
    count = rows.shape[1]
    return Picks(rows, rows, torch.arange(count, 2 * count, device=rows.device).expand_as(rows))


def gather(data: Rows, seeds: Tensor, scales: Nets, picks: Picks, actions: int) -> Chunk:
    at = seeds[:, None], picks.rows
    states = torch.cat([data.obs[at], data.next_obs[seeds[:, None], picks.extra]], 1)
    states = (states - scales.obs_mean[:, None]) * scales.obs_gain[:, None]
    discount = data.discount[at]
    reward = data.reward[at] - (1 - discount) * scales.value_offset[:, None]

    def barred(mask: Tensor) -> Tensor | None:
        return mask[at].mT.float().log() if mask.numel() else None

    return Chunk(
        states.mT.contiguous(),
        picks.successor[:, None].expand(-1, actions, -1),
        data.action[at].long()[:, None],
        (reward / scales.value_scale[:, None])[:, None],
        discount[:, None],
        barred(data.mask),
        barred(data.next_mask),
    )
