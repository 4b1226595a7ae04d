"""Judges policies by whole episodes: routine checks, the solve test, and the final returns.

A check is played at once, or is deferred and *settled* some iterations later. Either way, a pass is
*confirmed* by the solve test, which the last policy takes at once.
"""

import math
import statistics
from collections.abc import Callable

import numpy as np

from nfq.base.seeding import Purpose
from nfq.config import Config
from nfq.rollout.evaluate import Episodes
from nfq.sources.simulator.arena import Arena
from nfq.sources.simulator.budget import EvalBudget
from nfq.sources.simulator.closing import Closing
from nfq.sources.simulator.environments import Environments
from nfq.sources.simulator.solve_test import SolveTest
from nfq.training.progress import FinalReturns, Progress
from nfq.training.records import Metrics, Returns, finite


class EpisodeEvaluator:
    def __init__(
        self, config: Config, progress: Progress, envs: Environments, threshold: float
    ) -> None:
        self.config, self.progress, self.envs, self.threshold = config, progress, envs, threshold
        self.budget = EvalBudget(config, progress, envs.max_steps, threshold < np.inf)
        self.arena = Arena(envs, progress)
        self.deferred = self.arena.deferred
        self.solve_test = SolveTest(self.arena, threshold)
        self.warnings: list[str] = []

    def play_on(self, steps: int) -> None:
        self.deferred.play_on(steps)

    def check_within_budget(self, positions: np.ndarray) -> Metrics:
        progress, deferred = self.progress, self.deferred
        metrics, passed = self._settle(positions[deferred.is_due(positions)])
        # Only the last policy can solve, so it takes over from the one that passed.
        metrics |= self._judge(passed, self._check_in_full)
        free = np.setdiff1d(positions[~deferred.is_pending(positions)], passed)
        starting = free[self._affords_check(free)]
        if len(starting) and self._defers(int(progress.iterations[starting[0]])):
            deferred.add(starting, self.budget.check_size(starting))
            return metrics
        return metrics | self.check(starting)

    def _affords_check(self, positions: np.ndarray) -> np.ndarray:
        progress, is_due = self.progress, self.budget.affords_check(positions)
        if self.envs.is_mid_episode:  # training must see whole episodes too
            evaluated = progress.evaluated[positions]
            waited = progress.steps[positions] - evaluated * self.config.collect.steps
            is_due &= (evaluated == 0) | (waited >= self.envs.max_steps)
        return is_due

    def _defers(self, iterations: int) -> bool:
        """A rig does one thing at a time, and checks of a fixed size are on a user's schedule."""
        is_free = self.budget.adapts_episodes and not self.config.env.single
        return is_free and self.config.overlaps_after(iterations)

    def _settle(self, positions: np.ndarray) -> tuple[Metrics, np.ndarray]:
        """Scores their deferred checks. Also returns the unsolved seeds that passed."""
        progress, metrics, has_passed = self.progress, Metrics(), np.zeros(len(positions), bool)
        for at, position in enumerate(positions.tolist()):
            played = self.deferred.take(position)
            progress.eval_steps[position] += played.steps.item()
            progress.check_steps[position] += played.steps.item()
            metrics |= _metrics(positions[at, None], played)
            metrics[position]["eval_policy"] = int(self.deferred.snapshots.iterations[position])
            has_passed[at] = self.solve_test.surplus(played).item() >= 0
        progress.record(positions, self._note(positions, metrics), earlier=self.deferred.snapshots)
        return metrics, positions[has_passed & ~progress.solved[positions]]

    def check(self, positions: np.ndarray) -> Metrics:
        self.deferred.drop_latest(positions)
        self._settle(positions[self.deferred.is_pending(positions)])
        return self._judge(positions, self._check)

    def _judge(self, positions: np.ndarray, play: Callable[[np.ndarray], Metrics]) -> Metrics:
        """Scores the last policies by what `play` finds."""
        if not len(positions):
            return {}
        progress, was_solved = self.progress, self.progress.solved[positions]
        with self.envs.evaluating():
            metrics = play(positions)
        scores = self._note(positions, metrics)
        progress.record(positions, scores, progress.solved[positions] & ~was_solved)
        return metrics

    def _note(self, positions: np.ndarray, metrics: Metrics) -> np.ndarray:
        """Notes their lengths and cuts, adds the count of steps, and returns the scores."""
        for position, found in metrics.items():
            self.progress.last_length[position] = found["eval/mean_ep_length"]
            found["eval/steps"] = int(self.progress.eval_steps[position])
        cut = f"Evaluation episodes are being cut at eval.max_steps={self.envs.max_steps}."
        if any("eval/capped" in found for found in metrics.values()) and cut not in self.warnings:
            self.warnings.append(cut)
        return np.array([metrics[position]["eval/mean_reward"] for position in positions.tolist()])

    def _check(self, positions: np.ndarray) -> Metrics:
        progress, plan = self.progress, self.budget.check_plan(positions)
        played = self.arena.play(progress.last, positions, Purpose.CHECK_EPISODE, plan)
        progress.check_steps[positions] += played.steps
        has_passed = (self.solve_test.surplus(played) >= 0) & ~progress.solved[positions]
        is_full = played.episodes == self.config.eval.episodes
        short, passed = positions[has_passed & ~is_full], positions[has_passed & is_full]
        return _metrics(positions, played) | self._confirm(short, passed)

    def _check_in_full(self, positions: np.ndarray) -> Metrics:
        return self._confirm(short=positions, passed=positions[:0])

    def _confirm(self, short: np.ndarray, passed: np.ndarray) -> Metrics:
        positions, metrics = np.union1d(short, passed), Metrics()
        steps_before = self.progress.eval_steps[positions]
        for tested, played in self.solve_test.run(short, passed):
            metrics |= _metrics(tested, played)
        self.budget.charge_tests(positions, self.progress.eval_steps[positions] - steps_before)
        return metrics

    def finish(self) -> None:
        with self.envs.evaluating():
            closing = Closing(self.arena, self.budget)
            final = closing.measure_policies()
            self.compare(closing, final)
        self.progress.final = final

    def compare(self, closing: Closing, final: FinalReturns) -> None:
        self.warnings += closing.compare(final)

    def returns(self, position: int) -> Returns:
        progress = self.progress
        if progress.final is None:  # the run is not over, and these scores are those of its checks
            best, last = progress.best_score[position], progress.last_score[position]
            return {"best_check": finite(best), "last_return": finite(last)}
        final = progress.final
        return {
            "best_return": finite(final.best[position]),
            "last_return": finite(final.last[position]),
            "random_return": finite(final.random[position]),
            "constant_return": finite(final.constant[position]),
            "success_rate": finite(final.success_rate[position]),
            "capped": finite(final.capped[position]),
        }

    def status(self) -> list[str]:
        progress = self.progress
        parts = [f"{statistics.median(progress.eval_steps.tolist()):,.0f} evaluation steps"]
        parts += progress.median_score("return")
        if self.threshold < np.inf:
            parts.append(f"{progress.solved.sum()}/{len(progress.solved)} solved")
        return parts


def _metrics(positions: np.ndarray, played: Episodes) -> Metrics:
    means = [played.mean(x).tolist() for x in (played.returns, played.lengths, played.capped)]
    metrics: Metrics = {}
    for position, reward, length, capped in zip(positions.tolist(), *means, strict=True):
        metrics[position] = {"eval/mean_reward": reward, "eval/mean_ep_length": length}
        if capped:
            metrics[position]["eval/capped"] = capped
    for position, rate in zip(positions.tolist(), played.success_rate.tolist(), strict=True):
        if not math.isnan(rate):
            metrics[position]["eval/success_rate"] = rate
    return metrics
