"""Walks to the actions that have been tried least, by planning in the counted model."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from nfq.counts.graph import Graph
from nfq.counts.grid import Grid
from nfq.rollout.stepper import Step
from nfq.spaces.actions import Head

DISCOUNT = 0.98  # for each step on the way to something new
TOLERANCE = 1e-3
RATE = 0.5  # the least weight of the latest step in what a pair leads to, between two plans
PERSISTENCE = 0.95  # the chance to keep an action while the state is still on its way across a cell
MOST_CORNERS = 8
# Among actions that are about as new, a random one is held, which carries the state further.
WHIM, WHIM_CHANGE = 0.01, 0.2  # its weight, and its chance to change in a step


def novelty(tries: np.ndarray) -> np.ndarray:
    return 1 / np.sqrt(1 + tries)


class Explorer:
    """For one seed and one round of collecting, during which it goes on counting.

    A pair is worth its own novelty or that which it leads to, whichever is more. Novelty is not
    summed along the way, or an action that ends the episode would be shunned.
    """

    def __init__(
        self, grid: Grid, graph: Graph, allowed: np.ndarray, rng: np.random.Generator
    ) -> None:
        """`allowed` is a table of the graph."""
        self.grid, self.graph, self.rng = grid, graph, rng
        self.tries = np.where(allowed, graph.tries, math.inf)
        own = novelty(self.tries)
        self.values = graph.settle(
            lambda values: np.maximum(own, DISCOUNT * graph.onward(values)).max(0), TOLERANCE
        )
        self.onward = DISCOUNT * graph.onward(self.values)
        self.visited: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self.latest: dict[int, tuple[int, int]] = {}  # each environment's cell and action
        self.whims = rng.random(len(self.tries))

    def _entry(self, cell: int) -> tuple[np.ndarray, np.ndarray]:
        """Each action's tries, and the novelty that it leads to."""
        if cell not in self.visited:
            node = min(int(self.graph.cells.searchsorted(cell)), len(self.graph.cells) - 1)
            if self.graph.cells[node] == cell:
                self.visited[cell] = self.tries[:, node], self.onward[:, node]
            else:
                self.visited[cell] = np.zeros(len(self.tries)), np.zeros(len(self.tries))
        return self.visited[cell]

    def _worth(self, cell: int, mask: np.ndarray) -> np.ndarray:
        tries, onward = self._entry(cell)
        worth = np.maximum(novelty(tries), onward)
        return np.where(mask, worth, -1) if mask.size else worth

    def act(self, index: int, obs: np.ndarray, mask: np.ndarray) -> int:
        """For the environment of that index."""
        cell = int(self.grid.cells(obs))
        cell_before, action = self.latest.get(index, (None, 0))
        is_crossing = cell == cell_before and not self.grid.is_exact and not mask.size
        if is_crossing and self.rng.random() < PERSISTENCE:
            return action
        if self.rng.random() < WHIM_CHANGE:
            self.whims = self.rng.random(len(self.whims))
        action = int((self._worth(cell, mask) * (1 + WHIM * self.whims)).argmax())
        self.latest[index] = cell, action
        return action

    def learn(
        self, obs: np.ndarray, action: int, next_obs: np.ndarray, next_mask: np.ndarray, ended: bool
    ) -> None:
        tries, onward = self._entry(int(self.grid.cells(obs)))
        ahead = 0 if ended else self._worth(int(self.grid.cells(next_obs)), next_mask).max()
        tries[action] += 1
        onward[action] += (DISCOUNT * ahead - onward[action]) * max(1 / tries[action], RATE)


class Moves(NamedTuple):
    """The actions that an explorer chooses among. For actuators, corners of their box."""

    actions: np.ndarray

    @classmethod
    def of(cls, head: Head) -> "Moves":
        if head.kind == "discrete":
            return cls(np.arange(head.width))
        if 2**head.width <= MOST_CORNERS:
            return cls(np.array(list(itertools.product((-1, 1), repeat=head.width)), np.float32))
        half = np.random.default_rng(0).choice((-1, 1), (MOST_CORNERS // 2, head.width))
        return cls(np.r_[half, -half].astype(np.float32))

    def nearest(self, action: np.ndarray) -> np.ndarray:
        """For each of those actions, a place in `actions`."""
        return action if action.ndim == 1 else (action @ self.actions.T).argmax(1)


class Lead(NamedTuple):
    """The explorers for one round of collecting, by their seeds' positions."""

    moves: Moves
    num_envs: int  # for each seed
    explorers: dict[int, Explorer]
    counts: dict[int, int]  # each leads so many of its seed's first environments

    def leads(self, indices: np.ndarray) -> np.ndarray:
        positions, envs = np.divmod(indices, self.num_envs)
        return envs < [self.counts.get(position, 0) for position in positions.tolist()]

    def _of(self, indices: np.ndarray) -> list[Explorer]:
        return [self.explorers[index // self.num_envs] for index in indices.tolist()]

    def act(self, indices: np.ndarray, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        pairs = zip(indices.tolist(), self._of(indices), strict=True)
        moves = [
            explorer.act(index, obs[at], mask[at]) for at, (index, explorer) in enumerate(pairs)
        ]
        return self.moves.actions[moves]

    def learn(self, indices: np.ndarray, step: Step) -> None:
        moves, mask, ended = self.moves.nearest(step.action), step.outcome.mask, step.ends_values
        for at, explorer in enumerate(self._of(indices)):
            explorer.learn(step.obs[at], moves[at], step.next_obs[at], mask[at], ended[at])
