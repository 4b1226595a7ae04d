"""Counts each seed's steps, where that can help, and puts the counts to use.

They lead some environments to what is new, take the noise out of rewards, and choose a discount.
docs/exploration.md has the rules and their reasons.
"""

import math
from collections.abc import Mapping

import numpy as np

from nfq.base import archive, seeding
from nfq.base.archive import Arrays
from nfq.base.seeding import Purpose
from nfq.counts import signs
from nfq.counts.discount import shortest_gamma
from nfq.counts.graph import Graph
from nfq.counts.grid import Grid, may_be_exact
from nfq.counts.noise import steady_rewards, with_alike_prizes
from nfq.engines.fitter import Fitter
from nfq.replay.buffer import lazy_zeros
from nfq.replay.single_steps import SingleSteps
from nfq.rollout.explorer import Explorer, Lead, Moves, novelty
from nfq.training.source import Experience

GROWTH = 1.3  # of the number of iterations, from one grid to the next
STEPS_AT_ONCE = 1024  # whose cells are found, which takes several copies of their states
SHARE = 0.5  # of the environments, that the explorer leads
ENOUGH_TRIES = 20  # of every action that it can reach
SEARCH_STEPS = 10_000  # left to collect.search, whose held actions build up a swing sooner
ENOUGH_FINDS = 10  # where cells seldom recur
MOST_UNSEEN = 0.2  # the share of steps that land in a new cell, up to which the counts are a map


class Survey:
    def __init__(self, fitter: Fitter) -> None:
        self.fitter, self.config = fitter, fitter.config
        count = self.config.num_seeds
        self.moves = Moves.of(fitter.spaces.head)
        self.steps = SingleSteps(fitter.buffer, self.config.fit.n_step)
        # The oldest rows are left out: those of a checkpoint may already be overwritten.
        self.span = fitter.buffer.capacity - self.config.collect.steps
        self.cells = lazy_zeros((count, fitter.buffer.capacity, 2), np.dtype(np.int64))
        self.gain = np.zeros((count, fitter.spaces.features))
        self.is_exact = np.zeros(count, bool)
        self.is_counted = np.zeros(count, bool)
        self.gamma = np.full(count, self.config.fit.gamma)
        self.graphs: dict[int, Graph] = {}  # of the seeds that are counted

    def add(self, positions: np.ndarray, experience: Experience) -> None:
        """The rows that the buffer has just been given."""
        count = experience.follows.shape[1]
        added = int(self.fitter.buffer.added[positions[0]])
        is_joined = experience.follows & (added - count >= self.config.fit.n_step_from)
        self.steps.add(positions, experience.rows, is_joined)
        is_due = _stage(added // count) > _stage(added // count - 1)
        for position in positions.tolist():
            was_counted = self.is_counted[position]
            if is_due:
                self._fit_grid(position)
            if self.is_counted[position]:
                self._count(position, self.span if is_due else count)
                self._restate_rows(position, is_due)
            elif was_counted:
                self._stop_counting(position)

    def _fit_grid(self, position: int) -> None:
        slots = self.fitter.buffer.newest(position, self.span)
        rows = self.fitter.buffer.rows.at(position)
        action, reward = rows.action[slots], self.steps.reward[position, slots]
        ended = self.steps.ended[position, slots]
        is_auto = self.config.collect.novelty == "auto"
        self.is_counted[position] = False
        if not len(slots) or (is_auto and signs.pays_to_stay(reward, ended)):
            return

        def states(at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return self.steps.states(position, slots[at])

        must_be_exact = is_auto and signs.is_shaped(action[~ended], reward[~ended])
        if must_be_exact and not may_be_exact(states, len(slots)):
            return
        grid = Grid.fit(states, self.moves.nearest(action))
        self.gain[position], self.is_exact[position] = grid
        self.is_counted[position] = grid.is_exact or not must_be_exact

    def _grid(self, position: int) -> Grid:
        return Grid(self.gain[position], bool(self.is_exact[position]))

    def _count(self, position: int, new: int) -> None:
        """Find the cells of so many of the newest steps, and the graph of all."""
        grid, rows = self._grid(position), self.fitter.buffer.rows.at(position)
        slots = self.fitter.buffer.newest(position, new)
        for part in np.array_split(slots, len(slots) // STEPS_AT_ONCE + 1):
            before, after = self.steps.states(position, part)
            self.cells[position, part] = np.c_[grid.cells(before), grid.cells(after)]
        slots = self.fitter.buffer.newest(position, self.span)
        cell, next_cell = self.cells[position, slots].T
        move, ended = self.moves.nearest(rows.action[slots]), self.steps.ended[position, slots]
        self.graphs[position] = Graph(cell, move, next_cell, ended, len(self.moves.actions))

    def _restate_rows(self, position: int, is_due: bool) -> None:
        graph, slots = self.graphs[position], self.fitter.buffer.newest(position, self.span)
        reward = self.steps.reward[position].copy()
        if graph.unseen_share <= MOST_UNSEEN and self.config.actions == "discrete":
            by_edge = steady_rewards(graph, reward[slots])
            if self._grid(position).is_lossless:
                goes_on = ~self.steps.ended[position, slots]
                reward[slots[goes_on]] = by_edge[graph.edge_of_step[goes_on]]
            if is_due and self.config.fit.shorten:
                by_edge = with_alike_prizes(graph, reward[slots], by_edge)
                self.gamma[position] = shortest_gamma(graph, by_edge, self.config.fit.gamma)
        self._rejoin(position, reward)

    def _stop_counting(self, position: int) -> None:
        del self.graphs[position]
        self.gamma[position] = self.config.fit.gamma
        self._rejoin(position, self.steps.reward[position])

    def _rejoin(self, position: int, reward: np.ndarray) -> None:
        self.steps.rejoin(position, reward, self.gamma[position])
        self.fitter.scaler.set_gamma(position, self.gamma[position])

    def lead(self, positions: np.ndarray, steps_so_far: int) -> Lead:
        """For the next round of collecting."""
        num_envs = self.config.collect.num_envs
        lead = Lead(self.moves, num_envs, {}, {})
        for position in self.graphs.keys() & positions.tolist():
            rng = seeding.generator(self.config.seed + position, Purpose.NOVELTY, steps_so_far)
            graph = self.graphs[position]
            explorer = Explorer(self._grid(position), graph, self._allowed(position), rng)
            lead.explorers[position] = explorer
            lead.counts[position] = int(self._share(position, explorer) * num_envs + rng.random())
        return lead

    def _allowed(self, position: int) -> np.ndarray:
        graph, mask = self.graphs[position], self.fitter.buffer.rows.mask[position]
        allowed = np.ones(graph.shape, bool)
        if mask.size:
            allowed[:, graph.node_of_step] = mask[self.fitter.buffer.newest(position, self.span)].T
        return allowed

    def _share(self, position: int, explorer: Explorer) -> float:
        if self.config.collect.novelty != "auto":
            return float(self.config.collect.novelty)
        if not self.config.collect.epsilon:
            return 0
        graph, slots = self.graphs[position], self.fitter.buffer.newest(position, self.span)
        reward, ended = self.steps.reward[position, slots], self.steps.ended[position, slots]
        finds = signs.finds(reward, ended)
        if not self.is_exact[position] and reward.max() <= 0:  # the task is to end its costs
            is_searching = self.config.collect.search and reward.max() == reward.min() < 0
            if finds or (is_searching and len(slots) < SEARCH_STEPS):
                return 0
        if graph.unseen_share > MOST_UNSEEN:
            return SHARE if finds < ENOUGH_FINDS else 0
        within_reach = np.median(explorer.values[graph.node_of_step])
        return SHARE if within_reach > novelty(np.array(ENOUGH_TRIES)) else 0

    def _state(self) -> Arrays:
        return {
            "survey/gain": self.gain,
            "survey/is_exact": self.is_exact,
            "survey/is_counted": self.is_counted,
            "survey/gamma": self.gamma,
        }

    def save(self) -> Arrays:
        return {name: array.copy() for name, array in self._state().items()} | self.steps.ring()

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:
        """Once the buffer is restored."""
        archive.copy_into(self._state() | self.steps.ring(), saved)
        for position, is_counted in enumerate(self.is_counted):
            if is_counted:
                self._count(position, self.span)
                self._restate_rows(position, is_due=False)
            else:  # an iteration that failed may have restated them
                self._rejoin(position, self.steps.reward[position])


def _stage(iterations: int) -> int:
    return math.floor(math.log(iterations, GROWTH)) if iterations else -1
