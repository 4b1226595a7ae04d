"""Whether a policy has solved its task: a mean over 100 fresh episodes reaches the threshold."""

from collections.abc import Iterator

import numpy as np

from nfq.base.seeding import Purpose
from nfq.rollout.evaluate import Episodes
from nfq.sources.simulator.arena import Arena
from nfq.sources.simulator.budget import Plan, exactly

SOLVE_EPISODES = 100
SOLVE_WAVE = 25  # of them are played at once
# Of many policies just below the threshold, one soon passes by luck. So a pass by less than two
# standard errors must be repeated, up to this many tests in all.
SOLVE_TESTS = 4


class SolveTest:
    def __init__(self, arena: Arena, threshold: float) -> None:
        self.config, self.envs, self.progress = arena.config, arena.envs, arena.progress
        self.play, self.threshold = arena.play, threshold

    def surplus(self, played: Episodes) -> np.ndarray:
        """How far each policy's mean lies above the threshold."""
        return played.mean(self._judged(played)) - self.threshold

    def run(self, short: np.ndarray, passed: np.ndarray) -> Iterator[tuple[np.ndarray, Episodes]]:
        """For the last policies of seeds that have passed a short check, or a full one.

        It yields who has played what, and notes in the progress who has solved.
        """
        progress, episodes = self.progress, self.config.eval.episodes
        if len(short):  # a full check comes before the costly test
            plan = exactly(episodes)
            played = self.play(progress.last, short, Purpose.CHECK_EPISODE, plan, episodes)
            yield short, played
            passed = np.union1d(passed, short[self.surplus(played) >= 0])
        for test in range(SOLVE_TESTS):
            if not len(passed):
                return
            plan, first = self._while_it_can_pass(passed), test * SOLVE_EPISODES
            played = self.play(progress.last, passed, Purpose.CONFIRM_EPISODE, plan, first)
            yield passed, played
            surplus = np.where(played.episodes == SOLVE_EPISODES, self.surplus(played), -np.inf)
            is_last_test = test == SOLVE_TESTS - 1
            margin = 0 if is_last_test else 2 * played.standard_error(self._judged(played))
            is_solved = surplus >= margin
            progress.solved_at[passed[is_solved]] = progress.steps[passed[is_solved]]
            passed = passed[(surplus >= 0) & ~is_solved]

    def _while_it_can_pass(self, positions: np.ndarray) -> Plan:
        """A test fails early if it is well behind, or if the highest returns could not save it."""
        highest, threshold = self.envs.highest_returns()[positions], self.threshold

        def plan(played: Episodes) -> np.ndarray:
            if not played.episodes.any():
                return np.full(len(positions), SOLVE_WAVE)
            returns, left = self._judged(played), SOLVE_EPISODES - played.episodes
            seen = np.where(played.lengths > 0, returns, -np.inf).max(1, initial=-np.inf)
            can_pass = returns.sum(1) + left * np.fmax(highest, seen) >= SOLVE_EPISODES * threshold
            can_pass &= self.surplus(played) >= -2 * played.standard_error(returns)
            return np.where(can_pass, np.minimum(left, SOLVE_WAVE), 0)

        return plan

    def _judged(self, played: Episodes) -> np.ndarray:
        """The returns that the threshold is meant for."""
        return played.unwrapped_returns if self.config.stop.reward is None else played.returns
