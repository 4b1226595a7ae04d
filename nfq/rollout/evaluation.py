"""Plays whole greedy episodes. Each one counts once, so short ones are not favoured."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nfq.base.errors import EnvError
from nfq.envs.base import Envs, Outcome
from nfq.model.actions import Greedy
from nfq.model.spaces import Spaces
from nfq.rollout.faults import find_fault


class Played(NamedTuple):
    """Each is [policies, episodes]."""

    returns: np.ndarray
    lengths: np.ndarray
    capped: np.ndarray  # stopped by max_steps rather than by the environment


@dataclass
class Evaluator:
    spaces: Spaces
    envs: Envs
    slots: range  # those of `envs` that are free for evaluation
    max_steps: int

    def play(self, greedy: Greedy, seeds: np.ndarray) -> Played:
        """An episode for each of seeds [policies, episodes], as many at once as there are slots."""
        count = seeds.size
        played = Played(np.zeros(count), np.zeros(count, int), np.zeros(count, bool))
        for first in range(0, count, len(self.slots)):
            episodes = np.arange(first, min(first + len(self.slots), count))
            self._play_together(greedy, episodes, seeds.ravel()[episodes], played)
        return Played(*(column.reshape(seeds.shape) for column in played))

    def _play_together(
        self, greedy: Greedy, episodes: np.ndarray, seeds: np.ndarray, played: Played
    ) -> None:
        slots: np.ndarray = self.slots.start + np.arange(len(episodes))
        returns: np.ndarray = np.zeros(len(episodes))
        outcome = self._checked(self.envs.reset(slots, seeds), 0)
        obs, mask = self.spaces.first_state(outcome.raw), outcome.mask
        for step in range(1, self.max_steps + 1):
            action = greedy(episodes, obs, mask)
            outcome = self._checked(self.envs.step(slots, action), step)
            obs, mask = self.spaces.next_state(obs, action, outcome.raw), outcome.mask
            returns += outcome.reward
            is_over = outcome.is_over
            if is_over.any():
                played.returns[episodes[is_over]] = returns[is_over]
                played.lengths[episodes[is_over]] = step
                going = np.flatnonzero(~is_over)
                if not len(going):
                    return
                episodes, slots, returns = episodes[going], slots[going], returns[going]
                obs, mask = obs.take(going, 0), mask.take(going, 0)  # faster than indexing
        played.returns[episodes] = returns
        played.lengths[episodes] = self.max_steps
        played.capped[episodes] = True

    def _checked(self, outcome: Outcome, step: int) -> Outcome:
        if fault := find_fault(self.spaces, outcome):
            raise EnvError(f"At step {step} of an evaluation episode, {fault.text}.")
        return outcome
