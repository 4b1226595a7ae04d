"""Collects a fixed number of steps for each seed. Episodes run on across calls."""

from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nfq.base import seeding
from nfq.base.errors import EnvError
from nfq.base.seeding import Purpose
from nfq.config import Settings
from nfq.envs.base import Envs, Outcome
from nfq.envs.global_random import keeping_callers_state
from nfq.replay.rows import Rows
from nfq.rollout.exploration import Exploration, small_noise
from nfq.rollout.faults import find_fault
from nfq.rollout.sheet import Sheet
from nfq.spaces.actions import Greedy
from nfq.spaces.observations import Spaces

if TYPE_CHECKING:
    from nfq.rollout.episodes import CompiledEpisodes

LONGEST_REPLAY = 100_000  # steps of one episode whose actions are kept for a resume


class Episode(NamedTuple):
    reward: float
    length: int


class Collected(NamedTuple):
    rows: Rows[np.ndarray]  # [seeds, steps]: all of one environment's steps, then the next one's
    follows: np.ndarray  # [seeds, steps], whether the next row may be joined to this one
    episodes: dict[int, list[Episode]]  # those that ended, by position on the seed axis


class Turns(NamedTuple):
    slots: np.ndarray
    counts: np.ndarray  # the steps that each is to take
    first_rows: np.ndarray
    before: int  # the steps that each seed has had


class Collector:
    """Environment e of the seed at position p is slot p * num_envs + e."""

    def __init__(
        self,
        settings: Settings,
        spaces: Spaces,
        mask_width: int,
        envs: Envs,
        compiled: "CompiledEpisodes | None" = None,
    ) -> None:
        self.settings, self.spaces, self.envs, self.compiled = settings, spaces, envs, compiled
        self.num_envs, self.gamma = settings.collect.num_envs, settings.fit.gamma
        self.ended: dict[int, list[Episode]] = {}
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
        near = small_noise(self.settings.collect)
        sheet = Sheet.blank(self.spaces, self.mask.shape[1], drawn, near)
        self.ended = defaultdict(list)
        acting = None if explorations[0].is_uniform else greedy
        if self.compiled and self.compiled.takes(acting):
            self._by_episodes(self.compiled, greedy, Turns(slots, turns, first_rows, before), sheet)
        else:
            self._by_turns(acting, Turns(slots, turns, first_rows, before), sheet)

        follows = ~sheet.is_last
        for slot, first, count in np.stack([slots, first_rows, turns], 1).tolist():
            if count:
                follows[first + count - 1] = False
                self._remember(slot, sheet.rows.action[first : first + count])
        if self.settings.fit.cut_returns:  # or the values would be those of the exploring policy
            follows[:-1] &= sheet.is_greedy[1:]
        shape = len(positions), steps
        stacked = Rows(*(column.reshape(*shape, *column.shape[1:]) for column in sheet.rows))
        return Collected(stacked, follows.reshape(shape), self.ended)

    def _by_turns(self, greedy: Greedy | None, turns: Turns, sheet: Sheet) -> None:
        """All environments take one step at a time. With no `greedy`, at random."""
        head, rows, fewest = self.spaces.head, sheet.rows, turns.counts.min()
        slots, starts = turns.slots, turns.first_rows
        has_ended = True
        for turn in range(turns.counts[0]):
            if turn == fewest:
                slots, starts = slots[turns.counts > turn], starts[turns.counts > turn]
            at, step = starts + turn, turns.before + turn * self.num_envs
            if has_ended:
                self._start_episodes(slots[~self.running[slots]], step)
            obs, mask = self.obs.take(slots, 0), self.mask.take(slots, 0)
            drawn = sheet.drawn.take(at, 0)
            if greedy:
                best = greedy(slots, obs, mask)
                action, sheet.is_greedy[at] = head.explore(best, drawn, mask, sheet.near)
            else:
                action = head.random(drawn, mask)
            outcome = self.envs.step(slots, action)
            self._check(outcome, slots, step, is_reset=False)
            self.obs[slots] = next_obs = self.spaces.next_state(obs, action, outcome.raw)
            self.returns[slots] += outcome.reward
            self.lengths[slots] += 1
            rows.obs[at], rows.action[at], rows.next_obs[at] = obs, action, next_obs
            rows.reward[at] = outcome.reward
            rows.discount[at] = np.where(outcome.terminated | outcome.lost_life, 0, self.gamma)
            if mask.size:
                rows.mask[at] = mask
                rows.next_mask[at] = self.mask[slots] = outcome.mask
            has_ended = self._end_episodes(slots, at, outcome.is_over, sheet)

    def _by_episodes(
        self, compiled: "CompiledEpisodes", greedy: Greedy, turns: Turns, sheet: Sheet
    ) -> None:
        """The kernel takes each environment to the end of its episode, or of its turns."""
        done = np.zeros_like(turns.counts)
        while len(live := np.flatnonzero(done < turns.counts)):
            slots, at = turns.slots[live], turns.first_rows[live] + done[live]
            steps = turns.before + done[live] * self.num_envs
            is_new = ~self.running[slots]
            self._start_episodes(slots[is_new], steps[is_new])
            ran = compiled.run(
                greedy,
                slots,
                greedys_slots=slots,
                obs=self.obs[slots],
                returns=self.returns[slots],
                turns=turns.counts[live] - done[live],
                sheet=sheet,
                places=at,
            )
            self.obs[slots], self.returns[slots] = ran.obs, ran.returns
            self.lengths[slots] += ran.steps - 1
            self._check(ran.outcome, slots, steps + (ran.steps - 1) * self.num_envs, is_reset=False)
            self.lengths[slots] += 1
            self._end_episodes(slots, at + ran.steps - 1, ran.outcome.is_over, sheet)
            done[live] += ran.steps

    def _end_episodes(
        self, slots: np.ndarray, at: np.ndarray, is_over: np.ndarray, sheet: Sheet
    ) -> bool:
        """`at` are the slots' latest rows. Returns whether any episode has ended."""
        over = is_over.nonzero()[0].tolist()
        for slot, row in ((int(slots[n]), at[n]) for n in over):
            self.running[slot], sheet.is_last[row] = False, True
            episode = Episode(float(self.returns[slot]), int(self.lengths[slot]))
            self.ended[slot // self.num_envs].append(episode)
        return bool(over)

    def _plan(
        self, positions: np.ndarray, before: int, explorations: list[Exploration]
    ) -> np.ndarray:
        plans = []
        for position, exploration in zip(positions, explorations, strict=True):
            rng = seeding.generator(self.settings.seed + position, Purpose.EXPLORE, before)
            plans.append(exploration.plan(rng, self.settings.collect.steps, self.spaces.head))
        return np.concatenate(plans)

    def _reset(self, slots: np.ndarray) -> Outcome:
        positions, envs = np.divmod(slots, self.num_envs)
        seeds = self.settings.seed + positions
        keys = seeding.episode_seeds(seeds, Purpose.TRAIN_EPISODE, envs, self.episode[slots])
        return self.envs.reset(slots, keys)

    def _start_episodes(self, slots: np.ndarray, step: int | np.ndarray) -> None:
        if not len(slots):
            return
        self.episode[slots] += 1
        self.returns[slots] = self.lengths[slots] = 0
        outcome = self._reset(slots)
        self._check(outcome, slots, step, is_reset=True)
        self.obs[slots] = self.spaces.first_state(outcome.raw)
        self.mask[slots] = outcome.mask
        self.running[slots] = True

    def _check(
        self, outcome: Outcome, slots: np.ndarray, step: int | np.ndarray, is_reset: bool
    ) -> None:
        if fault := find_fault(self.spaces, outcome):
            slot, step = slots[fault.row], np.broadcast_to(step, slots.shape)[fault.row]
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
