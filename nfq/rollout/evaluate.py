"""Plays whole episodes. Each one counts once, so short ones are not favoured."""

import itertools
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from nfq.base import seeding
from nfq.base.errors import EnvError
from nfq.base.seeding import Purpose
from nfq.envs.global_random import keeping_callers_state
from nfq.networks.network import Greedy
from nfq.rollout.stepper import StepFault, Stepper
from nfq.spaces.actions import Head


class Episodes(NamedTuple):
    """Each is [policies, episodes]. An episode that was not played has zeros."""

    returns: np.ndarray
    unwrapped_returns: np.ndarray
    lengths: np.ndarray
    capped: np.ndarray  # stopped by max_steps rather than by the environment
    successes: np.ndarray  # by is_success at the last step, or NaN where info had none

    @classmethod
    def zeros(cls, *shape: int) -> "Episodes":
        return cls(*(np.zeros(shape, kind) for kind in (float, float, int, bool, float)))

    def join(self, more: "Episodes") -> "Episodes":
        return Episodes(*map(np.hstack, zip(self, more, strict=True)))

    def of_policy(self, at: int) -> "Episodes":
        return Episodes(*(column[at, None] for column in self))

    @property
    def episodes(self) -> np.ndarray:
        return np.count_nonzero(self.lengths, 1)

    @property
    def steps(self) -> np.ndarray:
        return self.lengths.sum(1)

    @property
    def success_rate(self) -> np.ndarray:
        """Some tasks give is_success only when it is true. It is NaN where none has given it."""
        is_given = (~np.isnan(self.successes) & (self.lengths > 0)).any(1)
        return np.where(is_given, self.mean(np.nan_to_num(self.successes)), np.nan)

    def mean(self, column: np.ndarray) -> np.ndarray:
        # In order, since NumPy's own sum rounds in a way that depends on the zeros in between.
        return column.cumsum(1)[:, -1] / self.episodes

    def standard_error(self, column: np.ndarray) -> np.ndarray:
        deviations = np.where(self.lengths > 0, column - self.mean(column)[:, None], 0)
        return np.sqrt(self.mean(deviations**2) / self.episodes)


# Episodes under way. Each `next` plays a little, and gives the number of steps that it took.
Playing = Generator[int, None, Episodes]


@keeping_callers_state()
def to_the_end(playing: Playing) -> Episodes:
    try:
        while True:
            next(playing)
    except StopIteration as end:
        played: Episodes = end.value
        return played


def play_episodes(
    stepper: Stepper,
    greedy: Greedy | None,
    seeds: np.ndarray,
    counts: np.ndarray,
    max_steps: int,
    pause_every: int | None = None,
) -> Playing:
    """Policy p plays the episodes of seeds[p, :counts[p]]. With no `greedy`, at random."""
    played = Episodes.zeros(seeds.size)
    wanted = np.flatnonzero(np.arange(seeds.shape[1]) < counts[:, None])
    for first in range(0, len(wanted), len(stepper.slots)):
        wave = wanted[first : first + len(stepper.slots)]
        acting = greedy or _at_random(stepper.spaces.head, seeds.ravel())
        indices: np.ndarray = np.arange(len(wave))
        try:
            stepper.start(indices, seeds.ravel()[wave])
            while len(indices):
                before = stepper.lengths[indices]
                limits = np.minimum(max_steps - before, pause_every or max_steps)
                is_over = stepper.play(acting, indices, wave[indices], limits)
                yield int((stepper.lengths[indices] - before).sum())
                played.capped[wave[indices]] = ~is_over
                indices = indices[~is_over & (stepper.lengths[indices] < max_steps)]
        except StepFault as fault:
            raise EnvError(f"At step {fault.step} of an evaluation episode, {fault}.") from None
        played.returns[wave] = stepper.returns[: len(wave)]
        played.unwrapped_returns[wave] = stepper.unwrapped_returns[: len(wave)]
        played.successes[wave] = stepper.successes[: len(wave)]
        played.lengths[wave] = stepper.lengths[: len(wave)]
    return Episodes(*(column.reshape(seeds.shape) for column in played))


def _at_random(head: Head, seeds: np.ndarray) -> Greedy:
    """For episodes that start together. Each one's actions follow from its seed alone."""
    steps, numbers = itertools.count(1), np.arange(head.chances)

    def choose(episodes: np.ndarray, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        chance = seeding.uniform(seeds[episodes, None], Purpose.EXPLORE, next(steps), numbers)
        return head.random(chance, mask)

    return choose
