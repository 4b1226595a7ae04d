"""Policies that always take the same action. One that is learned should beat them."""

from typing import NamedTuple

import numpy as np

from nfq.networks.network import Greedy
from nfq.replay.buffer import Buffer
from nfq.spaces.actions import Head

RECENT_ROWS = 2000


class Constants(NamedTuple):
    actions: np.ndarray  # one for each seed, as rows hold it

    def take(self, positions: np.ndarray) -> "Constants":
        return Constants(self.actions[positions])

    def greedy(self, head: Head, width: int) -> Greedy:
        def choose(episodes: np.ndarray, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
            action = self.actions[episodes // width]
            return head.or_allowed(action, mask) if mask.size else action

        return choose


def candidates(head: Head, buffer: Buffer) -> list[Constants]:
    """The likeliest to be the best come first, since the budget may not reach the others."""
    by_seed = []
    for position in range(len(buffer.added)):
        taken = buffer.rows.action[position, buffer.newest(position, RECENT_ROWS)]
        by_seed.append(head.constants(taken))
    return [Constants(np.array(actions)) for actions in zip(*by_seed, strict=True)]
