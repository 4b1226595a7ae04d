"""Collects a fixed number of steps for each seed. Episodes run on across calls."""

from typing import Any, NamedTuple

import numpy as np

from nfq import seeding
from nfq.buffer import Rows, empty_rows
from nfq.config import Config
from nfq.envs.base import Envs, Outcome
from nfq.errors import EnvError
from nfq.network import Actor
from nfq.seeding import Purpose
from nfq.spaces import Spaces

LONGEST_REPLAY = 100_000  # steps of one episode whose actions are kept for a resume


class Collected(NamedTuple):
    rows: Rows  # [seeds, steps]: all of one environment's steps, then the next one's
    follows: np.ndarray  # [seeds, steps], whether the next row continues this one
    episodes: dict[int, list[tuple[float, int]]]  # seed position -> the returns and lengths


def episode_seeds(seeds: np.ndarray, purpose: Purpose, *counters: Any) -> np.ndarray:
    """Below 2 ** 31, which every simulator takes."""
    return (seeding.derive(seeds, int(purpose), *counters) >> np.uint64(33)).astype(np.int64)


def find_problem(spaces: Spaces, outcome: Outcome) -> tuple[int, str] | None:
    if not np.isfinite(outcome.reward).all():
        row = int(np.isfinite(outcome.reward).argmin())
        return (
            row,
            f"reward is {outcome.reward[row]} (NaN, inf and values beyond float32 are refused)",
        )
    return spaces.problem(outcome.raw)


def exploration_plan(
    rng: np.random.Generator, steps: int, epsilon: float, hold: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each step, whether it explores, and a uniform number that picks its random action.

    Time is cut into stretches of 1 to `hold` steps, log-uniform, and a share epsilon of them hold
    one random action: Dabney et al.'s temporally extended epsilon-greedy (2021).
    """
    explore, choice, length = rng.random((3, steps))
    lengths = ((hold + 1) ** length).astype(int)
    stretch = np.repeat(np.arange(steps), lengths)[:steps]
    return explore[stretch] < epsilon, choice[stretch]


class Collector:
    """Environment e of the seed at position p is slot p * num_envs + e."""

    def __init__(self, config: Config, spaces: Spaces, mask_width: int, envs: Envs) -> None:
        self.config, self.spaces, self.envs = config, spaces, envs
        self.width = config.collect.num_envs
        slots = config.num_seeds * self.width
        self.obs = np.zeros((slots, spaces.features), np.float32)
        self.mask = np.zeros((slots, mask_width), bool)
        self.episode = np.full(slots, -1)
        self.returns = np.zeros(slots)
        self.lengths = np.zeros(slots, np.int64)
        self.running = np.zeros(slots, bool)
        self.actions = [np.zeros(0, np.int16)] * slots  # of the episodes that are running

    def exploration(self, steps: int, is_blind: bool) -> tuple[float, int]:
        """Epsilon and the longest hold. `is_blind`: no step has yet been better than another."""
        collect = self.config.collect
        if is_blind and collect.search and collect.epsilon:
            return 1.0, collect.search
        left = max(0, 1 - steps / collect.epsilon_steps) if collect.epsilon_steps else 0
        return collect.epsilon + (1 - collect.epsilon) * left, collect.hold

    def collect(self, seeds: np.ndarray, actor: Actor, before: int, blind: np.ndarray) -> Collected:
        """The next collect.steps transitions of seeds that have each had `before`."""
        steps, width = self.config.collect.steps or 0, self.width
        # Where the steps do not divide evenly, the first environments take one more.
        turns = (steps + width - 1 - np.arange(width)) // width
        slots = (seeds[:, None] * width + np.arange(width)).ravel()
        first = (np.arange(len(seeds))[:, None] * steps + np.cumsum(turns) - turns).ravel()
        turns = np.tile(turns, len(seeds))
        explore, choice = self._plan(seeds, before, blind)
        rows = empty_rows((len(seeds) * steps,), self.spaces.features, self.mask.shape[1])
        follows = np.zeros(len(seeds) * steps, bool)
        episodes: dict[int, list[tuple[float, int]]] = {}

        live, start, is_over = slots, first, ~self.running[slots]
        for turn in range(turns[0]):
            if turn == turns[-1]:
                live, start, is_over = (x[turns > turn] for x in (live, start, is_over))
            at, step = start + turn, before + turn * width
            if is_over.any():
                self._start_episodes(live[is_over], step)
            obs, mask = self.obs[live], self.mask[live]
            best = actor(live, obs, mask)
            action = np.where(explore[at], self._random_action(choice[at], mask), best)
            outcome = self._checked(self.envs.step(live, action), live, step)
            next_obs = self.spaces.next_state(obs, action, outcome.raw)
            discount = self.config.fit.gamma * ~outcome.terminated
            new = obs, action, outcome.reward, next_obs, discount, mask, outcome.mask
            for column, values in zip(rows, new, strict=True):
                column[at] = values
            self.obs[live], self.mask[live] = next_obs, outcome.mask
            self.returns[live] += outcome.reward
            self.lengths[live] += 1
            is_over = outcome.terminated | outcome.truncated
            follows[at] = self.running[live] = ~is_over
            for slot in live[is_over].tolist():
                ended = float(self.returns[slot]), int(self.lengths[slot])
                episodes.setdefault(slot // width, []).append(ended)

        follows[(first + turns - 1)[turns > 0]] = False
        for slot, begin, count in zip(slots.tolist(), first.tolist(), turns.tolist(), strict=True):
            self._remember(slot, rows.action[begin : begin + count])
        shape = len(seeds), steps
        stacked = Rows(*(column.reshape(*shape, *column.shape[1:]) for column in rows))
        return Collected(stacked, follows.reshape(shape), episodes)

    def _plan(self, seeds: np.ndarray, before: int, blind: np.ndarray) -> list[np.ndarray]:
        plans, steps = [], self.config.collect.steps or 0
        for seed, is_blind in zip(self.config.seed + seeds, blind, strict=True):
            rng = seeding.generator(seed, Purpose.EXPLORE, before)
            plans.append(exploration_plan(rng, steps, *self.exploration(before, is_blind)))
        return [np.concatenate(parts) for parts in zip(*plans, strict=True)]

    def _random_action(self, choice: np.ndarray, mask: np.ndarray) -> np.ndarray:
        if not mask.size:
            return (choice * len(self.spaces.actions)).astype(int)
        return (mask.cumsum(1) > (choice * mask.sum(1))[:, None]).argmax(1)

    def _reset(self, slots: np.ndarray) -> Outcome:
        seeds, envs = self.config.seed + slots // self.width, slots % self.width
        keys = episode_seeds(seeds, Purpose.TRAIN_EPISODE, envs, self.episode[slots])
        return self.envs.reset(slots, keys)

    def _start_episodes(self, slots: np.ndarray, step: int) -> None:
        self.episode[slots] += 1
        outcome = self._checked(self._reset(slots), slots, step, "the reset before ")
        self.obs[slots], self.mask[slots] = self.spaces.first_state(outcome.raw), outcome.mask
        self.returns[slots] = self.lengths[slots] = 0

    def _checked(self, outcome: Outcome, slots: np.ndarray, step: int, when: str = "") -> Outcome:
        if problem := find_problem(self.spaces, outcome):
            slot = slots[problem[0]]
            seed, env = divmod(slot, self.width)
            raise EnvError(
                f"At {when}step {step + env + 1} of seed {self.config.seed + seed} (step "
                f"{1 if when else self.lengths[slot] + 1} of its episode), {problem[1]}."
            )
        return outcome

    def _remember(self, slot: int, actions: np.ndarray) -> None:
        length = self.lengths[slot] * (self.running[slot] and self.lengths[slot] <= LONGEST_REPLAY)
        both = np.concatenate([self.actions[slot], actions], dtype=np.int16)
        self.actions[slot] = both[len(both) - length :]

    def arrays(self) -> dict[str, np.ndarray]:
        names = "obs", "mask", "episode", "returns", "lengths", "running"
        return {name: getattr(self, name) for name in names}

    def replay(self, actions: list[np.ndarray]) -> int:
        """Bring environments back to mid-episode, by their seeds and actions.

        That works where pickling loses state or fails. Returns how many episodes did not repeat
        themselves; those slots go on with fresh ones.
        """
        self.actions, running = actions, self.running.sum()
        self.running &= self.lengths == [len(past) for past in actions]
        slots = np.flatnonzero(self.running)
        if not len(slots):
            return int(running)
        obs, returns = np.zeros_like(self.obs), np.zeros_like(self.returns)
        obs[slots] = self.spaces.first_state(self._reset(slots).raw)
        for turn in range(self.lengths[slots].max()):
            live = np.flatnonzero(self.running & (self.lengths > turn))
            if not len(live):
                break
            action = np.array([actions[slot][turn] for slot in live], int)
            outcome = self.envs.step(live, action)
            obs[live] = self.spaces.next_state(obs[live], action, outcome.raw)
            returns[live] += outcome.reward
            self.running[live] = ~(outcome.terminated | outcome.truncated)
        self.running &= (obs == self.obs).all(1) & (returns == self.returns)
        return int(running - self.running.sum())
