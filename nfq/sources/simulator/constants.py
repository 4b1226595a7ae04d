"""Policies that always take the same action. One that is learned should beat them."""

from typing import NamedTuple

import numpy as np

from nfq.networks.network import Greedy
from nfq.replay.buffer import Buffer
from nfq.spaces.actions import Head
from nfq.spaces.continuous import Continuous

MOST_TRIED = 8
RECENT_ROWS = 2000


class Constants(NamedTuple):
    actions: np.ndarray  # one for each seed, as rows hold it

    def take(self, positions: np.ndarray) -> "Constants":
        return Constants(self.actions[positions])

    def greedy(self, head: Head, width: int) -> Greedy:
        """Where a mask bars the action, the first one that it allows stands in."""

        def choose(episodes: np.ndarray, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
            action = self.actions[episodes // width]
            if not mask.size:
                return action
            is_allowed = mask[np.arange(len(action)), action]
            return np.where(is_allowed, action, head.first_allowed(mask))

        return choose


def candidates(head: Head, buffer: Buffer) -> list[Constants]:
    """The likeliest to be the best come first, since the budget may not reach the others."""
    by_seed = []
    for position in range(len(buffer.added)):
        taken = buffer.rows.action[position, buffer.newest(position, RECENT_ROWS)]
        if isinstance(head, Continuous):
            at_rest = head.from_units(np.zeros(head.width)).clip(-1, 1)
            usual = taken.sum(0) / max(len(taken), 1)
            by_seed.append([at_rest, usual, -np.ones_like(usual), np.ones_like(usual)])
        else:
            counts = np.bincount(taken, minlength=head.width)
            by_seed.append(list(np.argsort(-counts, kind="stable")[:MOST_TRIED]))
    return [Constants(np.array(actions)) for actions in zip(*by_seed, strict=True)]
