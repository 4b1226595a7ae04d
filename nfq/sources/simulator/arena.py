"""Plays evaluation episodes, each on a seed of its own, at once or during the next fits."""

import numpy as np

from nfq.base import seeding
from nfq.base.seeding import Purpose
from nfq.rollout.evaluate import Episodes, Playing, to_the_end
from nfq.sources.simulator.budget import Plan
from nfq.sources.simulator.deferred import DeferredChecks
from nfq.sources.simulator.environments import Environments, Players
from nfq.training.progress import Progress, Snapshots

PAUSE_EVERY = 25  # steps of a deferred check's episodes


class Arena:
    def __init__(self, envs: Environments, progress: Progress) -> None:
        self.config, self.envs, self.progress = envs.config, envs, progress
        self.deferred = DeferredChecks(progress, envs.max_steps, self._start_deferred)

    def play(
        self,
        policies: Players,
        positions: np.ndarray,
        purpose: Purpose,
        plan: Plan,
        first_episode: int = 0,
    ) -> Episodes:
        """`policies` holds one for every seed. With None, the actions are random."""
        self.deferred.free_environments()
        iterations = self.progress.iterations
        playing = self._start(policies, iterations, positions, purpose, plan, first_episode)
        played = to_the_end(playing)
        self.progress.eval_steps[positions] += played.steps
        return played

    def _start(
        self,
        policies: Players,
        iterations: np.ndarray,
        positions: np.ndarray,
        purpose: Purpose,
        plan: Plan,
        first_episode: int = 0,
        pause_every: int | None = None,
    ) -> Playing:
        seeds = self.config.seed + positions[:, None]
        players = policies and policies.take(positions)
        played = Episodes.zeros(len(positions), 0)
        while (counts := plan(played)).any():
            numbers = first_episode + played.episodes[:, None] + np.arange(counts.max())
            keys = seeding.episode_seeds(seeds, purpose, iterations[positions, None], numbers)
            more = yield from self.envs.play(players, keys, counts, pause_every)
            played = played.join(more)
        return played

    def _start_deferred(self, snapshots: Snapshots, positions: np.ndarray, plan: Plan) -> Playing:
        policies, iterations = snapshots
        purpose = Purpose.CHECK_EPISODE
        return self._start(policies, iterations, positions, purpose, plan, pause_every=PAUSE_EVERY)
