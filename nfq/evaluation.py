"""Plays whole greedy episodes. Each one counts once, so short ones are not favoured."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nfq.collector import find_problem
from nfq.envs.base import Envs, Outcome
from nfq.errors import EnvError
from nfq.network import Actor
from nfq.spaces import Spaces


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

    def play(self, make_actor: Callable[[int], Actor], seeds: np.ndarray) -> Played:
        """An episode for each of seeds [policies, episodes], as many at once as there are slots."""
        actor = make_actor(seeds.shape[1])
        played = Played(*(np.zeros(seeds.size, kind) for kind in (float, int, bool)))
        for first in range(0, seeds.size, len(self.slots)):
            episodes = np.arange(first, min(first + len(self.slots), seeds.size))
            self._play_together(actor, episodes, seeds.ravel()[episodes], played)
        return Played(*(column.reshape(seeds.shape) for column in played))

    def _play_together(
        self, actor: Actor, live: np.ndarray, seeds: np.ndarray, out: Played
    ) -> None:
        slots: np.ndarray = self.slots.start + np.arange(len(live))
        returns: np.ndarray = np.zeros(len(live))
        outcome = self._checked(self.envs.reset(slots, seeds), 0)
        obs, mask = self.spaces.first_state(outcome.raw), outcome.mask
        for step in range(1, self.max_steps + 1):
            action = actor(live, obs, mask)
            outcome = self._checked(self.envs.step(slots, action), step)
            obs, mask = self.spaces.next_state(obs, action, outcome.raw), outcome.mask
            returns += outcome.reward
            over = outcome.terminated | outcome.truncated
            if over.any():
                out.returns[live[over]], out.lengths[live[over]] = returns[over], step
                kept = np.flatnonzero(~over)
                live, slots, returns, obs, mask = (
                    x.take(kept, 0) for x in (live, slots, returns, obs, mask)
                )
                if not len(live):
                    return
        out.returns[live], out.lengths[live], out.capped[live] = returns, self.max_steps, True

    def _checked(self, outcome: Outcome, step: int) -> Outcome:
        if problem := find_problem(self.spaces, outcome):
            raise EnvError(f"At step {step} of an evaluation episode, {problem[1]}.")
        return outcome
