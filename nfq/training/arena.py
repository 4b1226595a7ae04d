"""Where the seeds' policies play their evaluation episodes. It counts every step."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nfq.base.seeding import Purpose, episode_seeds
from nfq.config import Settings
from nfq.networks.network import Params
from nfq.rollout.evaluation import Evaluator, Played
from nfq.spaces.actions import Greedy
from nfq.training.progress import Progress

# From what each seed has played so far, to how many more episodes it should play at once.
Plan = Callable[[Played], np.ndarray]


def exactly(episodes: int) -> Plan:
    return lambda played: episodes - played.episodes


@dataclass
class Arena:
    settings: Settings
    progress: Progress
    evaluator: Evaluator
    make_greedy: Callable[[Params, int], Greedy]

    def play(
        self,
        policies: Params | None,
        positions: np.ndarray,
        purpose: Purpose,
        plan: Plan,
        first_episode: int = 0,
    ) -> Played:
        """`policies` holds one for every seed. With None, the actions are random."""
        seeds = self.settings.seed + positions[:, None]
        iterations = self.progress.iterations[positions, None]
        played = Played.zeros(len(positions), 0)
        while (counts := plan(played)).any():
            width = int(counts.max())
            numbers = first_episode + played.episodes[:, None] + np.arange(width)
            keys = episode_seeds(seeds, purpose, iterations, numbers)
            greedy = self.make_greedy(policies.take(positions), width) if policies else None
            played = played.join(self.evaluator.play(greedy, keys, counts))
        self.progress.eval_steps[positions] += played.steps
        return played
