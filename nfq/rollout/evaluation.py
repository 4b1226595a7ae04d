"""Plays whole episodes. Each one counts once, so short ones are not favoured."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nfq.base import seeding
from nfq.base.errors import EnvError
from nfq.envs.base import Envs, Outcome
from nfq.envs.global_random import keeping_callers_state
from nfq.rollout.faults import find_fault
from nfq.spaces.actions import Greedy
from nfq.spaces.observations import Spaces

if TYPE_CHECKING:
    from nfq.rollout.episodes import CompiledEpisodes


class Played(NamedTuple):
    """Each is [policies, episodes]. An episode that was not played has zeros."""

    returns: np.ndarray
    unwrapped_returns: np.ndarray
    lengths: np.ndarray
    capped: np.ndarray  # stopped by max_steps rather than by the environment

    @classmethod
    def zeros(cls, *shape: int) -> "Played":
        return cls(np.zeros(shape), np.zeros(shape), np.zeros(shape, int), np.zeros(shape, bool))

    def join(self, more: "Played") -> "Played":
        return Played(*map(np.hstack, zip(self, more, strict=True)))

    @property
    def episodes(self) -> np.ndarray:
        return np.count_nonzero(self.lengths, 1)

    @property
    def steps(self) -> np.ndarray:
        return self.lengths.sum(1)

    def mean(self, column: np.ndarray) -> np.ndarray:
        # In order, since NumPy's own sum rounds in a way that depends on the zeros in between.
        return column.cumsum(1)[:, -1] / self.episodes

    def standard_error(self, column: np.ndarray) -> np.ndarray:
        deviations = np.where(self.lengths > 0, column - self.mean(column)[:, None], 0)
        return np.sqrt(self.mean(deviations**2) / self.episodes)


@dataclass
class Evaluator:
    spaces: Spaces
    envs: Envs
    slots: range  # those of `envs` that are free for evaluation
    max_steps: int
    compiled: "CompiledEpisodes | None" = None

    @keeping_callers_state()
    def play(self, greedy: Greedy | None, seeds: np.ndarray, counts: np.ndarray) -> Played:
        """Policy p plays the episodes of seeds[p, :counts[p]]. With no `greedy`, at random."""
        played = Played.zeros(seeds.size)
        wanted = np.flatnonzero(np.arange(seeds.shape[1]) < counts[:, None])
        for first in range(0, len(wanted), len(self.slots)):
            episodes = wanted[first : first + len(self.slots)]
            if self.compiled and self.compiled.takes(greedy):
                self._play_compiled(self.compiled, greedy, episodes, seeds.ravel(), played)
            else:
                self._play_together(greedy, episodes, seeds.ravel(), played)
        return Played(*(column.reshape(seeds.shape) for column in played))

    def _play_compiled(
        self,
        compiled: "CompiledEpisodes",
        greedy: Greedy | None,
        episodes: np.ndarray,
        seeds: np.ndarray,
        played: Played,
    ) -> None:
        slots: np.ndarray = self.slots.start + np.arange(len(episodes))
        outcome = self._checked(self.envs.reset(slots, seeds[episodes]), 0)
        obs = self.spaces.first_state(outcome.raw)
        while len(episodes):
            left = self.max_steps - played.lengths[episodes]
            ran = compiled.run(greedy, slots, episodes, obs, played.returns[episodes], left)
            played.returns[episodes] = played.unwrapped_returns[episodes] = ran.returns
            played.lengths[episodes] += ran.steps
            is_over = self._checked(ran.outcome, played.lengths[episodes]).is_over
            played.capped[episodes] = ~is_over
            going = ~is_over & (ran.steps < left)
            episodes, slots, obs = episodes[going], slots[going], ran.obs[going]

    def _play_together(
        self, greedy: Greedy | None, episodes: np.ndarray, seeds: np.ndarray, played: Played
    ) -> None:
        slots: np.ndarray = self.slots.start + np.arange(len(episodes))
        returns: np.ndarray = np.zeros(len(episodes))
        unwrapped: np.ndarray = np.zeros(len(episodes))
        outcome = self._checked(self.envs.reset(slots, seeds[episodes]), 0)
        obs, mask = self.spaces.first_state(outcome.raw), outcome.mask
        for step in range(1, self.max_steps + 1):
            if greedy:
                action = greedy(episodes, obs, mask)
            else:
                numbers = np.arange(self.spaces.head.chances)
                chance = seeding.uniform(
                    seeds[episodes, None], seeding.Purpose.EXPLORE, step, numbers
                )
                action = self.spaces.head.random(chance, mask)
            outcome = self._checked(self.envs.step(slots, action), step)
            obs, mask = self.spaces.next_state(obs, action, outcome.raw), outcome.mask
            returns += outcome.reward
            unwrapped += outcome.unwrapped_reward
            is_over = outcome.is_over
            if step == self.max_steps:
                played.capped[episodes] = ~is_over
                is_over[:] = True
            if np.count_nonzero(is_over):  # a quarter of the time that any() takes
                played.returns[episodes[is_over]] = returns[is_over]
                played.unwrapped_returns[episodes[is_over]] = unwrapped[is_over]
                played.lengths[episodes[is_over]] = step
                going = np.flatnonzero(~is_over)
                if not len(going):
                    return
                episodes, slots = episodes[going], slots[going]
                returns, unwrapped = returns[going], unwrapped[going]
                obs, mask = obs.take(going, 0), mask.take(going, 0)  # faster than indexing

    def _checked(self, outcome: Outcome, step: int | np.ndarray) -> Outcome:
        if fault := find_fault(self.spaces, outcome):
            step = np.broadcast_to(step, outcome.reward.shape)[fault.row]
            raise EnvError(f"At step {step} of an evaluation episode, {fault.text}.")
        return outcome
