"""Judges policies by whole episodes: routine checks, the solve test, and the final returns."""

import math
import statistics

import numpy as np

from nfq.base import seeding
from nfq.base.seeding import Purpose
from nfq.config import Config
from nfq.rollout.evaluate import Episodes
from nfq.sources.simulator.budget import EvalBudget, Plan, exactly
from nfq.sources.simulator.closing import Closing
from nfq.sources.simulator.environments import Environments, Players
from nfq.training.progress import FinalReturns, Progress
from nfq.training.records import Metrics, Returns, finite

SOLVE_EPISODES = 100
SOLVE_WAVE = 25  # of them are played at once
# Of many policies just below the threshold, one soon passes by luck. So a pass by less than two
# standard errors must be repeated, up to this many tests in all.
SOLVE_TESTS = 4


class EpisodeEvaluator:
    def __init__(
        self, config: Config, progress: Progress, envs: Environments, threshold: float
    ) -> None:
        self.config, self.progress, self.envs, self.threshold = config, progress, envs, threshold
        self.budget = EvalBudget(config, progress, envs.max_steps, threshold < np.inf)
        self.warnings: list[str] = []

    def play(
        self,
        policies: Players,
        positions: np.ndarray,
        purpose: Purpose,
        plan: Plan,
        first_episode: int = 0,
    ) -> Episodes:
        """`policies` holds one for every seed. With None, the actions are random."""
        seeds = self.config.seed + positions[:, None]
        iterations = self.progress.iterations[positions, None]
        players = policies and policies.take(positions)
        played = Episodes.zeros(len(positions), 0)
        while (counts := plan(played)).any():
            numbers = first_episode + played.episodes[:, None] + np.arange(counts.max())
            keys = seeding.episode_seeds(seeds, purpose, iterations, numbers)
            played = played.join(self.envs.play(players, keys, counts))
        self.progress.eval_steps[positions] += played.steps
        return played

    def affords_check(self, positions: np.ndarray) -> np.ndarray:
        progress, is_due = self.progress, self.budget.affords_check(positions)
        if self.envs.is_mid_episode:  # training must see whole episodes too
            evaluated = progress.evaluated[positions]
            waited = progress.steps[positions] - evaluated * self.config.collect.steps
            is_due &= (evaluated == 0) | (waited >= self.envs.max_steps)
        return is_due

    def check(self, positions: np.ndarray) -> Metrics:
        progress, was_solved = self.progress, self.progress.solved[positions]
        with self.envs.evaluating():
            metrics = self._check(positions)
        for position, found in metrics.items():
            progress.last_length[position] = found["eval/mean_ep_length"]
            found["eval/steps"] = int(progress.eval_steps[position])
        cut = f"Evaluation episodes are being cut at eval.max_steps={self.envs.max_steps}."
        if any("eval/capped" in found for found in metrics.values()) and cut not in self.warnings:
            self.warnings.append(cut)
        scores = [metrics[position]["eval/mean_reward"] for position in positions.tolist()]
        progress.record(positions, np.array(scores), progress.solved[positions] & ~was_solved)
        return metrics

    def _check(self, positions: np.ndarray) -> Metrics:
        progress, episodes = self.progress, self.config.eval.episodes
        plan = self.budget.check_plan(positions)
        played = self.play(progress.last, positions, Purpose.CHECK_EPISODE, plan)
        progress.check_steps[positions] += played.steps
        metrics, steps_before = _metrics(positions, played), progress.eval_steps[positions]

        has_passed = (self._lead(played) >= 0) & ~progress.solved[positions]
        passed = positions[has_passed & (played.episodes == episodes)]
        # A pass on fewer episodes must be repeated in full, before the costly test is played.
        if len(short := positions[has_passed & (played.episodes < episodes)]):
            plan = exactly(episodes)
            played = self.play(progress.last, short, Purpose.CHECK_EPISODE, plan, episodes)
            metrics |= _metrics(short, played)
            passed = np.union1d(passed, short[self._lead(played) >= 0])
        metrics |= self._solve_test(passed)
        self.budget.charge_tests(positions, progress.eval_steps[positions] - steps_before)
        return metrics

    def _solve_test(self, positions: np.ndarray) -> Metrics:
        metrics: Metrics = {}
        for test in range(SOLVE_TESTS):
            if not len(positions):
                break
            played = self.play(
                self.progress.last,
                positions,
                Purpose.CONFIRM_EPISODE,
                self._while_it_can_pass(positions),
                first_episode=test * SOLVE_EPISODES,
            )
            metrics |= _metrics(positions, played)
            lead = np.where(played.episodes == SOLVE_EPISODES, self._lead(played), -np.inf)
            is_last_test = test == SOLVE_TESTS - 1
            margin = 0 if is_last_test else 2 * played.standard_error(self._judged(played))
            is_solved = lead >= margin
            solved = positions[is_solved]
            self.progress.solved_at[solved] = self.progress.steps[solved]
            positions = positions[(lead >= 0) & ~is_solved]
        return metrics

    def _while_it_can_pass(self, positions: np.ndarray) -> Plan:
        """A test fails early if it is well behind, or if the highest returns could not save it."""
        highest, threshold = self.envs.highest_returns()[positions], self.threshold

        def plan(played: Episodes) -> np.ndarray:
            if not played.episodes.any():
                return np.full(len(positions), SOLVE_WAVE)
            returns, left = self._judged(played), SOLVE_EPISODES - played.episodes
            seen = np.where(played.lengths > 0, returns, -np.inf).max(1, initial=-np.inf)
            can_pass = returns.sum(1) + left * np.fmax(highest, seen) >= SOLVE_EPISODES * threshold
            can_pass &= self._lead(played) >= -2 * played.standard_error(returns)
            return np.where(can_pass, np.minimum(left, SOLVE_WAVE), 0)

        return plan

    def _judged(self, played: Episodes) -> np.ndarray:
        """The returns that the threshold is meant for."""
        return played.unwrapped_returns if self.config.stop.reward is None else played.returns

    def _lead(self, played: Episodes) -> np.ndarray:
        return played.mean(self._judged(played)) - self.threshold

    def finish(self) -> None:
        with self.envs.evaluating():
            closing = Closing(self.envs, self.budget, self.play)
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
