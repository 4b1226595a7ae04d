"""Collects a fixed number of steps for each seed. Episodes run on across calls."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from nfq.base import archive, seeding
from nfq.base.archive import Arrays
from nfq.base.errors import EnvError
from nfq.base.seeding import Purpose
from nfq.config import Config
from nfq.envs.global_random import keeping_callers_state
from nfq.networks.network import Greedy
from nfq.replay.rows import Rows
from nfq.rollout.exploration import Exploration, greedy_tolerance
from nfq.rollout.explorer import Lead
from nfq.rollout.runaways import Runaways
from nfq.rollout.stepper import Rollout, StepFault, Stepper

LONGEST_REPEAT = 100_000  # steps of one episode whose actions are kept for a resume


class Episode(NamedTuple):
    reward: float
    length: int
    success: float  # NaN where info has no is_success


class Collected(NamedTuple):
    rows: Rows[np.ndarray]  # [seeds, steps]: all of one environment's steps, then the next one's
    follows: np.ndarray  # [seeds, steps], whether the next row may be joined to this one
    episodes: dict[int, list[Episode]]  # those that ended, by position on the seed axis
    goes_on: np.ndarray  # [seeds, steps], whether the next row is of the same episode


class Collector:
    """Environment e of the seed at position p has the index p * num_envs + e."""

    def __init__(self, config: Config, stepper: Stepper, mask_width: int) -> None:
        self.config, self.stepper, self.mask_width = config, stepper, mask_width
        self.spaces, self.num_envs = stepper.spaces, config.collect.num_envs
        count = len(stepper.slots)
        self.episode = np.full(count, -1)
        self.running = np.zeros(count, bool)
        self.actions = [self.spaces.head.empty_column((0,))] * count  # of the running episodes
        self.runaways = None
        if config.collect.cut_runaways:
            self.runaways = Runaways(config.num_seeds, self.num_envs)

    @keeping_callers_state()
    def collect(
        self,
        positions: np.ndarray,
        greedy: Greedy,
        steps_so_far: int,
        explorations: list[Exploration],
        lead: Lead | None = None,
    ) -> Collected:
        """The next collect.steps transitions of each of those seeds."""
        steps, num_envs, stepper = self.config.collect.steps, self.num_envs, self.stepper
        all_indices = (positions[:, None] * num_envs + np.arange(num_envs)).ravel()
        # Where the steps do not divide evenly, the first environments take one more.
        even_share, rest = divmod(steps, num_envs)
        shares = np.where(all_indices % num_envs < rest, even_share + 1, even_share)
        first_rows = np.cumsum(shares) - shares
        rollout = self._blank_rollout(positions, steps_so_far, explorations)
        acting = None if explorations[0].is_uniform else greedy
        follows = np.ones(len(positions) * steps, bool)
        ended: dict[int, list[Episode]] = defaultdict(list)

        if self.runaways:
            self.runaways.begin_round()
        done = np.zeros_like(shares)
        is_led = lead.leads(all_indices) if lead else np.zeros(len(shares), bool)
        while len(live := np.flatnonzero(done < shares)):
            record = functools.partial(stepper.record, acting)
            if lead and is_led[live].any():  # those go first
                live, record = live[is_led[live]], functools.partial(stepper.follow, lead)
            indices, at = all_indices[live], first_rows[live] + done[live]
            lengths_before = np.where(self.running[indices], stepper.lengths[indices], 0)
            try:
                self._start_episodes(indices[~self.running[indices]])
                if self.runaways:
                    stepper.floors[indices] = self.runaways.floors(indices)
                is_over = record(indices, shares[live] - done[live], rollout, at)
            except StepFault as fault:
                turns = (done[live] - lengths_before)[indices == fault.index].item()
                raise self._error(fault, steps_so_far + turns * num_envs) from None
            taken = stepper.lengths[indices] - lengths_before
            done[live] += taken
            last_rows = at + taken - 1
            if self.runaways:
                reward, is_new = rollout.rows.reward, lengths_before == 0
                self.runaways.start(indices[is_new], reward[at[is_new]])
                lengths = stepper.lengths[indices]
                is_over |= self.runaways.judge(indices, reward[last_rows], lengths, is_over)
            follows[last_rows[is_over]] = False
            for index in indices[is_over].tolist():
                ended[index // num_envs].append(self._end_episode(index))

        for index, first, count in np.stack([all_indices, first_rows, shares], 1).tolist():
            if count:
                follows[first + count - 1] = False
                self._remember(index, rollout.rows.action[first : first + count])
        goes_on = follows.copy()
        follows &= ~is_led.repeat(shares)  # a led step says nothing of what the policy does next
        if self.config.fit.cut_returns:  # or the values would be those of the exploring policy
            follows[:-1] &= rollout.is_greedy[1:]
        shape = len(positions), steps
        stacked = Rows(*(column.reshape(*shape, *column.shape[1:]) for column in rollout.rows))
        follows = follows.reshape(shape)
        if self.runaways:
            self._abandon(self.runaways.end_round(positions, stacked, follows, steps_so_far))
            stepper.floors[:] = -np.inf
        return Collected(stacked, follows, ended, goes_on.reshape(shape))

    def _blank_rollout(
        self, positions: np.ndarray, steps_so_far: int, explorations: list[Exploration]
    ) -> Rollout:
        config, plans = self.config, []
        for position, exploration in zip(positions, explorations, strict=True):
            rng = seeding.generator(config.seed + position, Purpose.EXPLORE, steps_so_far)
            plans.append(exploration.plan(rng, config.collect.steps, self.spaces.head))
        drawn, tolerance = np.concatenate(plans), greedy_tolerance(config.collect)
        return Rollout.blank(self.spaces, self.mask_width, config.fit.gamma, drawn, tolerance)

    def _start_episodes(self, indices: np.ndarray) -> None:
        if len(indices):
            self.episode[indices] += 1
            self.stepper.start(indices, self._episode_seeds(indices))
            self.running[indices] = True

    def _end_episode(self, index: int) -> Episode:
        self.running[index] = False
        figures = self.stepper.returns, self.stepper.lengths, self.stepper.successes
        return Episode(*(column[index].item() for column in figures))

    def _episode_seeds(self, indices: np.ndarray) -> np.ndarray:
        positions, envs = np.divmod(indices, self.num_envs)
        seeds = self.config.seed + positions
        return seeding.episode_seeds(seeds, Purpose.TRAIN_EPISODE, envs, self.episode[indices])

    def _error(self, fault: StepFault, steps_before_episode: int) -> EnvError:
        position, env = divmod(fault.index, self.num_envs)
        when, own_step = ("At", fault.step) if fault.step else ("At the reset before", 1)
        step = steps_before_episode + (own_step - 1) * self.num_envs + env + 1
        return EnvError(
            f"{when} step {step} of seed {self.config.seed + position} "
            f"(step {own_step} of its episode), {fault}."
        )

    def _remember(self, index: int, actions: np.ndarray) -> None:
        length = self.stepper.lengths[index]
        if self.running[index] and length <= LONGEST_REPEAT:
            both = np.concatenate([self.actions[index], actions])
            self.actions[index] = both[-length:]
        else:
            self.actions[index] = self.actions[index][:0]

    def abandon_episodes(self) -> None:
        """The environments have been used for something else."""
        self._abandon(range(len(self.running)))

    def _abandon(self, indices: Iterable[int]) -> None:
        for index in indices:
            self.running[index], self.actions[index] = False, self.actions[index][:0]

    def _state(self) -> Arrays:
        return {
            "collector/obs": self.stepper.obs,
            "collector/mask": self.stepper.mask,
            "collector/returns": self.stepper.returns,
            "collector/lengths": self.stepper.lengths,
            "collector/episode": self.episode,
            "collector/running": self.running,
        } | (self.runaways.state() if self.runaways else {})

    def save(self) -> Arrays:
        return {name: array.copy() for name, array in self._state().items()} | {
            "replay/actions": np.concatenate(self.actions),
            "replay/ends": np.cumsum([len(past) for past in self.actions]),
        }

    def restore(self, saved: Mapping[str, np.ndarray], rounding: float) -> int:
        """Returns how many running episodes did not repeat themselves. Fresh ones follow those."""
        archive.copy_into(self._state(), saved)
        if self.config.env.single:  # it may be a real plant, which must not be driven again
            self.abandon_episodes()
            return 0
        self.actions = np.split(saved["replay/actions"], saved["replay/ends"][:-1])
        were_running = int(self.running.sum())
        self.running &= self.stepper.lengths == [len(past) for past in self.actions]
        try:
            self._repeat_episodes(rounding)
        except StepFault:
            self.abandon_episodes()
        return were_running - int(self.running.sum())

    @keeping_callers_state()
    def _repeat_episodes(self, rounding: float) -> None:
        """Back to mid-episode by seeds and actions, which works where pickling would not."""
        stepper, indices, turns = self.stepper, np.flatnonzero(self.running), itertools.count()
        obs, returns, lengths = stepper.obs.copy(), stepper.returns.copy(), stepper.lengths.copy()

        def as_before(indices: np.ndarray, *_: np.ndarray) -> np.ndarray:
            turn = next(turns)
            return np.array([self.actions[index][turn] for index in indices])

        if len(indices):
            stepper.start(indices, self._episode_seeds(indices))
        while len(indices := np.flatnonzero(self.running & (stepper.lengths < lengths))):
            left = lengths[indices] - stepper.lengths[indices]
            self.running[indices] = ~stepper.play(as_before, indices, indices, left)
        allowed = rounding * np.abs(obs).max(1, keepdims=True)
        self.running &= np.isclose(obs, stepper.obs, rtol=0, atol=allowed).all(1)
        self.running &= np.isclose(returns, stepper.returns, rtol=rounding, atol=0)
