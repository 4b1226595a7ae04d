"""Evaluating each seed's last policy in its environment, and the test of whether it has solved."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nfq.base.seeding import Purpose, episode_seeds
from nfq.config import Settings
from nfq.model.actions import Greedy
from nfq.model.network import Params
from nfq.rollout.evaluation import Evaluator, Played
from nfq.training.progress import Progress

SOLVE_EPISODES = 100
# Of many policies just below the threshold, one soon passes by luck. So a pass by less than two
# standard errors must be repeated, up to this many tests in all.
SOLVE_TESTS = 4

Metrics = dict[int, dict[str, float]]  # position on the seed axis -> tag -> value


@dataclass
class Assessor:
    settings: Settings
    progress: Progress
    evaluator: Evaluator
    make_greedy: Callable[[Params, int], Greedy]

    def assess(self, positions: np.ndarray) -> Metrics:
        played = self._play(positions, Purpose.CHECK_EPISODE, range(self.settings.eval.episodes))
        has_passed = played.returns.mean(1) >= self.settings.stop.threshold
        hopeful = positions[has_passed & ~self.progress.solved[positions]]
        return _metrics(positions, played) | self._solve_test(hopeful)

    def _solve_test(self, positions: np.ndarray) -> Metrics:
        metrics: Metrics = {}
        for test in range(SOLVE_TESTS):
            if not len(positions):
                break
            episodes = range(test * SOLVE_EPISODES, (test + 1) * SOLVE_EPISODES)
            played = self._play(positions, Purpose.CONFIRM_EPISODE, episodes)
            metrics |= _metrics(positions, played)
            lead = played.returns.mean(1) - self.settings.stop.threshold
            standard_error = played.returns.std(1) / math.sqrt(SOLVE_EPISODES)
            is_last_test = test == SOLVE_TESTS - 1
            margin = 0 if is_last_test else 2 * standard_error
            is_solved = lead >= margin
            solved = positions[is_solved]
            self.progress.solved_at[solved] = self.progress.steps[solved]
            positions = positions[(lead >= 0) & ~is_solved]
        return metrics

    def _play(self, positions: np.ndarray, purpose: Purpose, episodes: range) -> Played:
        seeds = self.settings.seed + positions[:, None]
        iterations = self.progress.iterations[positions, None]
        keys = episode_seeds(seeds, purpose, iterations, np.array(episodes))
        greedy = self.make_greedy(self.progress.last.take(positions), len(episodes))
        return self.evaluator.play(greedy, keys)


def _metrics(positions: np.ndarray, played: Played) -> Metrics:
    metrics: Metrics = {}
    for position, returns, lengths, capped in zip(positions.tolist(), *played, strict=True):
        metrics[position] = {
            "eval/mean_reward": float(returns.mean()),
            "eval/mean_ep_length": float(lengths.mean()),
        }
        if capped.any():
            metrics[position]["eval/capped"] = float(capped.mean())
    return metrics
