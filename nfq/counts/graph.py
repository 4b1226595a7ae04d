"""The counted model: how often each action in each cell has led to each other cell."""

from collections.abc import Callable

import numpy as np

MOST_SWEEPS = 1000


class Graph:
    """A node is a cell's place in `cells`. A pair is a place in a table [actions, nodes].

    An edge is a pair with the node that it led to, which for an ending is one past the last.
    """

    def __init__(
        self,
        cell: np.ndarray,
        action: np.ndarray,
        next_cell: np.ndarray,
        ended: np.ndarray,
        actions: int,
    ) -> None:
        """Each array has an entry for each step, and most steps follow the one before."""
        self.cells, nodes = np.unique(np.r_[cell, next_cell[~ended]], return_inverse=True)
        self.shape = actions, len(self.cells)
        self.ending = len(self.cells)
        self.node_of_step = nodes[: len(cell)]
        self.starts = self.node_of_step[1:][ended[:-1]]  # of episodes
        pair_of_step = action.astype(np.int64) * len(self.cells) + self.node_of_step
        target = np.full(len(cell), self.ending)
        target[~ended] = nodes[len(cell) :]

        edges, self.edge_of_step, self.edge_counts = np.unique(
            pair_of_step * (self.ending + 1) + target, return_inverse=True, return_counts=True
        )
        self.pair_of_edge, self.target_of_edge = np.divmod(edges, self.ending + 1)
        self.edge_ends = self.target_of_edge == self.ending
        self.tries = self._sum(self.edge_counts)
        self.chances = self.edge_counts / self.tries.ravel()[self.pair_of_edge]

    def _sum(self, by_edge: np.ndarray) -> np.ndarray:
        size = self.shape[0] * self.shape[1]
        return np.bincount(self.pair_of_edge, by_edge, size).reshape(self.shape)

    def mean(self, by_edge: np.ndarray) -> np.ndarray:
        """A table, over what each pair has led to. It is 0 for a pair that was never tried."""
        return self._sum(self.chances * by_edge)

    def onward(self, values: np.ndarray) -> np.ndarray:
        """A table of the next node's mean value. An ending is worth nothing."""
        return self.mean(np.append(values, 0)[self.target_of_edge])

    def settle(self, sweep: Callable[[np.ndarray], np.ndarray], tolerance: float) -> np.ndarray:
        """The nodes' values, from 0 until a sweep moves none by more than the tolerance."""
        values = np.zeros(len(self.cells))
        for _ in range(MOST_SWEEPS):
            before, values = values, sweep(values)
            if np.abs(values - before).max() <= tolerance:
                break
        return values

    @property
    def unseen_share(self) -> float:
        """The chance that a step lands in a new cell, by Good and Turing's estimate."""
        visits = self.tries.sum(0)
        return float(np.count_nonzero(visits == 1) / visits.sum())
