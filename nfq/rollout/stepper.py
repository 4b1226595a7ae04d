"""Plays environments for some steps. Collecting, evaluating, resuming and `nfq eval` all use it.

Its environments are named by `indices` from 0. Index i plays in slot `slots[i]` of the `Envs`.
"""

import collections
import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from nfq.base.errors import EnvError
from nfq.envs.base import Envs, Outcome
from nfq.networks.network import Greedy
from nfq.replay.rows import Rows, empty_rows
from nfq.spaces.observations import Fault, Spaces

Act = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from states and masks to actions


class StepFault(EnvError):
    """An environment has returned what it may not. The caller knows how to say when."""

    def __init__(self, text: str, index: int, step: int) -> None:
        super().__init__(text)
        self.index, self.step = index, step  # the step of its episode, or 0 for the reset


class Step(NamedTuple):
    obs: np.ndarray
    mask: np.ndarray
    action: np.ndarray
    outcome: Outcome
    next_obs: np.ndarray

    @property
    def ends_values(self) -> np.ndarray:
        return self.outcome.terminated | self.outcome.lost_life


class Leader(Protocol):
    """Acts in place of the policy, and sees what comes of it."""

    def act(self, indices: np.ndarray, obs: np.ndarray, mask: np.ndarray) -> np.ndarray: ...

    def learn(self, indices: np.ndarray, step: Step) -> None: ...


class Rollout(NamedTuple):
    """The rows of one round of collecting, while they are being filled in."""

    rows: Rows[np.ndarray]
    is_greedy: np.ndarray
    gamma: float
    drawn: np.ndarray  # each step's part of `Exploration.plan`
    tolerance: float  # within which a continuous action counts as greedy

    @classmethod
    def blank(
        cls, spaces: Spaces, mask_width: int, gamma: float, drawn: np.ndarray, tolerance: float
    ) -> "Rollout":
        rows = empty_rows((len(drawn),), spaces.features, mask_width, spaces.head, spaces.dtype)
        rows.mask[:] = rows.next_mask[:] = True  # where only a log has masks
        return cls(rows, np.zeros(len(drawn), bool), gamma, drawn, tolerance)

    def store(self, at: np.ndarray, step: Step) -> None:
        rows = self.rows
        rows.obs[at], rows.action[at], rows.next_obs[at] = step.obs, step.action, step.next_obs
        rows.reward[at] = step.outcome.reward
        rows.discount[at] = np.where(step.ends_values, 0, self.gamma)
        if step.mask.size:
            rows.mask[at], rows.next_mask[at] = step.mask, step.outcome.mask


class Stepper:
    """`play` and `record` return whether each one's episode is over.

    They may stop short of their limits, and `lengths` then shows how far each has come.
    """

    def __init__(self, envs: Envs, spaces: Spaces, has_mask: bool, slots: range) -> None:
        self.envs, self.spaces, self.slots = envs, spaces, slots
        self.obs = np.zeros((len(slots), spaces.features), spaces.dtype)
        self.mask = np.zeros((len(slots), spaces.head.width if has_mask else 0), bool)
        self.returns = np.zeros(len(slots))
        self.unwrapped_returns = np.zeros(len(slots))  # before the user's wrappers
        self.lengths = np.zeros(len(slots), np.int64)
        self.successes = np.full(len(slots), np.nan)  # as of the latest step
        self.floors = np.full(len(slots), -np.inf)  # each pauses at a reward below its own

    def start(self, indices: np.ndarray, seeds: np.ndarray) -> Outcome:
        self.returns[indices] = self.unwrapped_returns[indices] = self.lengths[indices] = 0
        outcome = self.envs.reset(self.slots.start + indices, seeds)
        self.check(outcome, indices, 0)
        self.obs[indices], self.mask[indices] = self.spaces.first_state(outcome.raw), outcome.mask
        return outcome

    def steps(self, indices: np.ndarray, act: Act, limit: int) -> Iterator[Step]:
        """They all step together, until one ends or pauses, or they have taken `limit` steps."""
        slots = self.slots.start + indices
        obs, mask = self.obs[indices], self.mask[indices]
        returns, unwrapped_returns = self.returns[indices], self.unwrapped_returns[indices]
        floors = self.floors[indices]
        for taken in range(1, limit + 1):
            action = act(obs, mask)
            outcome = self.envs.step(slots, action)
            self.check(outcome, indices, taken)
            step = Step(
                obs, mask, action, outcome, self.spaces.next_state(obs, action, outcome.raw)
            )
            yield step
            obs, mask = step.next_obs, outcome.mask
            returns += outcome.reward
            unwrapped_returns += outcome.unwrapped_reward
            # It counts in a quarter of the time that any() takes.
            if np.count_nonzero(outcome.is_over | (outcome.reward < floors)):
                break
        self.obs[indices], self.mask[indices] = obs, mask
        self.returns[indices], self.unwrapped_returns[indices] = returns, unwrapped_returns
        self.successes[indices] = outcome.success
        self.lengths[indices] += taken

    def play(
        self, greedy: Greedy, indices: np.ndarray, owners: np.ndarray, limits: np.ndarray
    ) -> np.ndarray:
        steps = self.steps(indices, functools.partial(greedy, owners), int(limits.min()))
        (last,) = collections.deque(steps, maxlen=1)
        return last.outcome.is_over

    def record(
        self,
        greedy: Greedy | None,
        indices: np.ndarray,
        limits: np.ndarray,
        rollout: Rollout,
        first_rows: np.ndarray,
    ) -> np.ndarray:
        """Explore around `greedy`, or with None at random. Each one's rows follow each other."""
        head, at = self.spaces.head, first_rows.copy()

        def explore(obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
            drawn = rollout.drawn.take(at, 0)
            if greedy is None:
                return head.random(drawn, mask)
            best = greedy(indices, obs, head.steer(drawn, mask))
            action, rollout.is_greedy[at] = head.explore(best, drawn, mask, rollout.tolerance)
            return action

        for step in self.steps(indices, explore, int(limits.min())):
            rollout.store(at, step)
            at += 1
        return step.outcome.is_over

    def follow(
        self,
        leader: Leader,
        indices: np.ndarray,
        limits: np.ndarray,
        rollout: Rollout,
        first_rows: np.ndarray,
    ) -> np.ndarray:
        """As `record`. None of these steps counts as greedy."""
        act = functools.partial(leader.act, indices)
        for taken, step in enumerate(self.steps(indices, act, int(limits.min()))):
            rollout.store(first_rows + taken, step)
            leader.learn(indices, step)
        return step.outcome.is_over

    def check(self, outcome: Outcome, indices: np.ndarray, taken: int) -> None:
        """The outcome is that of `taken` steps beyond `lengths`."""
        is_finite = np.isfinite(outcome.reward)
        if np.count_nonzero(is_finite) == len(is_finite):
            fault = self.spaces.find_fault(outcome.raw)
        else:
            row = int(is_finite.argmin())
            rule = "NaN, inf and values beyond float32 are refused"
            fault = Fault(row, f"reward is {outcome.reward[row]} ({rule})")
        if fault:
            index = int(indices[fault.row])
            raise StepFault(fault.text, index, int(self.lengths[index]) + taken)
