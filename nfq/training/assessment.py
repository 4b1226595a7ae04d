"""The routine check of each seed's last policy, and the test of whether it has solved its task."""

from collections.abc import Callable

import numpy as np

from nfq.base.seeding import Purpose
from nfq.rollout.evaluation import Played
from nfq.training.arena import Arena, Plan, exactly
from nfq.training.eval_budget import EvalBudget

SOLVE_EPISODES = 100
SOLVE_WAVE = 25  # of them are played at once
# Of many policies just below the threshold, one soon passes by luck. So a pass by less than two
# standard errors must be repeated, up to this many tests in all.
SOLVE_TESTS = 4

Metrics = dict[int, dict[str, float]]  # position on the seed axis -> tag -> value


class Assessor:
    def __init__(self, arena: Arena, highest_returns: Callable[[], np.ndarray]) -> None:
        self.highest_returns = highest_returns
        self.arena, self.settings, self.progress = arena, arena.settings, arena.progress
        self.budget = EvalBudget(self.settings, self.progress)

    def assess(self, positions: np.ndarray) -> Metrics:
        progress, episodes = self.progress, self.settings.eval.episodes
        plan = self.budget.check_plan(positions)
        played = self.arena.play(progress.last, positions, Purpose.CHECK_EPISODE, plan)
        progress.check_steps[positions] += played.steps
        metrics = _metrics(positions, played)

        has_passed = (self._lead(played) >= 0) & ~progress.solved[positions]
        passed = positions[has_passed & (played.episodes == episodes)]
        # A pass on fewer episodes must be repeated in full, before the costly test is played.
        if len(short := positions[has_passed & (played.episodes < episodes)]):
            plan = exactly(episodes)
            played = self.arena.play(progress.last, short, Purpose.CHECK_EPISODE, plan, episodes)
            metrics |= _metrics(short, played)
            passed = np.union1d(passed, short[self._lead(played) >= 0])
        metrics |= self._solve_test(passed)

        for position, found in metrics.items():
            progress.last_length[position] = found["eval/mean_ep_length"]
            found["eval/steps"] = int(progress.eval_steps[position])
        return metrics

    def _solve_test(self, positions: np.ndarray) -> Metrics:
        metrics: Metrics = {}
        for test in range(SOLVE_TESTS):
            if not len(positions):
                break
            played = self.arena.play(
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
        """A test ends once it would fail even if all other episodes had the highest return."""
        highest, threshold = self.highest_returns()[positions], self.settings.stop.threshold

        def plan(played: Played) -> np.ndarray:
            returns, left = self._judged(played), SOLVE_EPISODES - played.episodes
            seen = np.where(played.lengths > 0, returns, -np.inf).max(1, initial=-np.inf)
            can_pass = returns.sum(1) + left * np.fmax(highest, seen) >= SOLVE_EPISODES * threshold
            return np.where(can_pass | (played.episodes == 0), np.minimum(left, SOLVE_WAVE), 0)

        return plan

    def _judged(self, played: Played) -> np.ndarray:
        """The returns that the threshold is meant for."""
        return played.unwrapped_returns if self.settings.stop.is_own_threshold else played.returns

    def _lead(self, played: Played) -> np.ndarray:
        return played.mean(self._judged(played)) - self.settings.stop.threshold


def _metrics(positions: np.ndarray, played: Played) -> Metrics:
    means = [played.mean(x).tolist() for x in (played.returns, played.lengths, played.capped)]
    metrics: Metrics = {}
    for position, reward, length, capped in zip(positions.tolist(), *means, strict=True):
        metrics[position] = {"eval/mean_reward": reward, "eval/mean_ep_length": length}
        if capped:
            metrics[position]["eval/capped"] = capped
    return metrics
