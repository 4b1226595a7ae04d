"""Collects a fixed number of steps for each seed. Episodes run on across calls."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from nfq.base import seeding
from nfq.base.errors import EnvError
from nfq.base.seeding import Purpose
from nfq.config import Settings
from nfq.envs.base import Envs, Outcome
from nfq.envs.global_random import keeping_callers_state
from nfq.model.actions import Greedy
from nfq.model.rows import Rows, empty_rows
from nfq.model.spaces import Spaces
from nfq.rollout.exploration import Exploration, small_noise
from nfq.rollout.faults import find_fault

LONGEST_REPLAY = 100_000  # steps of one episode whose actions are kept for a resume


class Episode(NamedTuple):
    reward: float
    length: int


class Collected(NamedTuple):
    rows: Rows[np.ndarray]  # [seeds, steps]: all of one environment's steps, then the next one's
    follows: np.ndarray  # [seeds, steps], whether the next row may be joined to this one
    episodes: dict[int, list[Episode]]  # those that ended, by position on the seed axis


class Collector:
    """Environment e of the seed at position p is slot p * num_envs + e."""

    def __init__(self, settings: Settings, spaces: Spaces, mask_width: int, envs: Envs) -> None:
        self.settings, self.spaces, self.envs = settings, spaces, envs
        self.num_envs = settings.collect.num_envs
        slots = settings.num_seeds * self.num_envs
        self.obs = np.zeros((slots, spaces.features), spaces.dtype)
        self.mask = np.zeros((slots, mask_width), bool)
        self.episode = np.full(slots, -1)
        self.returns = np.zeros(slots)
        self.lengths = np.zeros(slots, np.int64)
        self.running = np.zeros(slots, bool)
        self.actions = [spaces.head.empty_column((0,))] * slots  # of the episodes that are running

    @keeping_callers_state()
    def collect(
        self, positions: np.ndarray, greedy: Greedy, before: int, explorations: list[Exploration]
    ) -> Collected:
        """The next collect.steps transitions of seeds that have each had `before`."""
        steps, num_envs = self.settings.collect.steps, self.num_envs
        slots = (positions[:, None] * num_envs + np.arange(num_envs)).ravel()
        # Where the steps do not divide evenly, the first environments take one more.
        even_share, rest = divmod(steps, num_envs)
        turns = np.where(slots % num_envs < rest, even_share + 1, even_share)
        first_rows = np.cumsum(turns) - turns
        drawn = self._plan(positions, before, explorations)
        head, count = self.spaces.head, len(positions) * steps
        rows = empty_rows((count,), self.obs.shape[1], self.mask.shape[1], head, self.spaces.dtype)
        follows = np.zeros(count, bool)
        is_greedy = np.zeros_like(follows)
        episodes: dict[int, list[Episode]] = defaultdict(list)

        near = small_noise(self.settings.collect)
        live, starts = slots, first_rows
        for turn in range(turns[0]):
            if turn == even_share:
                live, starts = slots[turns > turn], first_rows[turns > turn]
            at = starts + turn
            step = before + turn * num_envs
            self._start_episodes(live[~self.running[live]], step)
            obs, mask = self.obs[live], self.mask[live]
            if explorations[0].is_uniform:
                action = head.random(drawn[at], mask)
            else:
                action, is_greedy[at] = head.explore(greedy(live, obs, mask), drawn[at], mask, near)
            new = self._step(live, obs, mask, action, step)
            for column, values in zip(rows, new, strict=True):
                column[at] = values
            follows[at] = goes_on = self.running[live]
            for slot in live[~goes_on].tolist():
                episode = Episode(float(self.returns[slot]), int(self.lengths[slot]))
                episodes[slot // num_envs].append(episode)

        for slot, first, count in np.stack([slots, first_rows, turns], 1).tolist():
            if count:
                follows[first + count - 1] = False
                self._remember(slot, rows.action[first : first + count])
        if self.settings.fit.cut_returns:  # or the values would be those of the exploring policy
            follows[:-1] &= is_greedy[1:]
        shape = len(positions), steps
        stacked = Rows(*(column.reshape(*shape, *column.shape[1:]) for column in rows))
        return Collected(stacked, follows.reshape(shape), episodes)

    def _plan(
        self, positions: np.ndarray, before: int, explorations: list[Exploration]
    ) -> np.ndarray:
        plans = []
        for position, exploration in zip(positions, explorations, strict=True):
            rng = seeding.generator(self.settings.seed + position, Purpose.EXPLORE, before)
            plans.append(exploration.plan(rng, self.settings.collect.steps, self.spaces.head))
        return np.concatenate(plans)

    def _step(
        self, slots: np.ndarray, obs: np.ndarray, mask: np.ndarray, action: np.ndarray, step: int
    ) -> Rows[np.ndarray]:
        outcome = self.envs.step(slots, action)
        self._check(outcome, slots, step, is_reset=False)
        next_obs = self.spaces.next_state(obs, action, outcome.raw)
        self.obs[slots] = next_obs
        self.mask[slots] = outcome.mask
        self.returns[slots] += outcome.reward
        self.lengths[slots] += 1
        self.running[slots] = ~outcome.is_over
        discount = np.where(outcome.terminated | outcome.lost_life, 0, self.settings.fit.gamma)
        return Rows(obs, action, outcome.reward, next_obs, discount, mask, outcome.mask)

    def _reset(self, slots: np.ndarray) -> Outcome:
        positions, envs = np.divmod(slots, self.num_envs)
        seeds = self.settings.seed + positions
        keys = seeding.episode_seeds(seeds, Purpose.TRAIN_EPISODE, envs, self.episode[slots])
        return self.envs.reset(slots, keys)

    def _start_episodes(self, slots: np.ndarray, step: int) -> None:
        if not len(slots):
            return
        self.episode[slots] += 1
        self.returns[slots] = self.lengths[slots] = 0
        outcome = self._reset(slots)
        self._check(outcome, slots, step, is_reset=True)
        self.obs[slots] = self.spaces.first_state(outcome.raw)
        self.mask[slots] = outcome.mask

    def _check(self, outcome: Outcome, slots: np.ndarray, step: int, is_reset: bool) -> None:
        if fault := find_fault(self.spaces, outcome):
            slot = slots[fault.row]
            position, env = divmod(slot, self.num_envs)
            when = "At the reset before" if is_reset else "At"
            raise EnvError(
                f"{when} step {step + env + 1} of seed {self.settings.seed + position} "
                f"(step {self.lengths[slot] + 1} of its episode), {fault.text}."
            )

    def _remember(self, slot: int, actions: np.ndarray) -> None:
        length = self.lengths[slot]
        if self.running[slot] and length <= LONGEST_REPLAY:
            both = np.concatenate([self.actions[slot], actions])
            self.actions[slot] = both[-length:]
        else:
            self.actions[slot] = self.actions[slot][:0]

    def abandon_episodes(self) -> None:
        """The environments have been used for something else."""
        self.running[:] = False
        self.actions = [past[:0] for past in self.actions]

    @keeping_callers_state()
    def replay(self, actions: list[np.ndarray]) -> int:
        """Bring environments back to mid-episode, by their seeds and actions.

        That works where pickling loses state or fails. Returns how many episodes did not repeat
        themselves; those slots go on with fresh ones.
        """
        if self.settings.collect.single:  # it may be a real plant, which no replay should drive
            self.abandon_episodes()
            return 0
        self.actions = actions
        were_running = int(self.running.sum())
        self.running &= self.lengths == [len(past) for past in actions]
        slots = np.flatnonzero(self.running)
        if not len(slots):
            return were_running
        obs, returns = np.zeros_like(self.obs), np.zeros_like(self.returns)
        obs[slots] = self.spaces.first_state(self._reset(slots).raw)
        turn = 0
        while len(live := np.flatnonzero(self.running & (self.lengths > turn))):
            action = np.array([actions[slot][turn] for slot in live])
            outcome = self.envs.step(live, action)
            obs[live] = self.spaces.next_state(obs[live], action, outcome.raw)
            returns[live] += outcome.reward
            self.running[live] = ~outcome.is_over
            turn += 1
        self.running &= (obs == self.obs).all(1) & (returns == self.returns)
        return were_running - int(self.running.sum())
