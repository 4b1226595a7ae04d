"""How many evaluation episodes a run can afford.

Up to half as many steps as training took go to the routine checks, and up to as many again to the
figures at the end. Each has a small allowance beside, so that a short run is evaluated too.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nfq.config import Config
from nfq.config.schema import EvalConfig
from nfq.rollout.evaluate import Episodes
from nfq.training.progress import Progress

ALLOWANCE = 4000
EAGER_STEPS = 5000  # of training. Later ones earn half as much, and pay for solve tests too
CHECKS_AHEAD = 8  # a check takes this part of what is left, so that they stay frequent
FEWEST_EPISODES = 3  # in a check whose score chooses the best policy
SHORT_RUN = 10_000  # steps. A longer one leaves the closing figures only what checks have not taken
# Two to choose between policies, two for the winner's return, one to choose a constant action, and
# one each for its return and that of random play.
CLOSING_SHARES = 7
MOST_CLOSING_EPISODES = 2000
SOLVED_EPISODES = 30  # a seed may solve in few steps, but its return still needs a fair measure

# From what each seed has played so far, to how many more episodes it should play at once.
Plan = Callable[[Episodes], np.ndarray]


def exactly(episodes: int) -> Plan:
    return lambda played: episodes - played.episodes


class CheckSize(NamedTuple):
    """For each seed, how many episodes a check wants, and how many steps those may take."""

    episodes: np.ndarray
    steps: np.ndarray

    def plan(self, max_steps: int) -> Plan:
        def plan(played: Episodes) -> np.ndarray:
            # No more start at once than could all run to the cap.
            affordable = (self.steps - played.steps) // max_steps
            counts = np.minimum(self.episodes - played.episodes, affordable)
            return np.maximum(counts, np.where(played.episodes == 0, 1, 0))

        return plan


class EvalBudget:
    def __init__(
        self, config: Config, progress: Progress, max_steps: int, has_threshold: bool
    ) -> None:
        self.eval, self.progress = config.eval, progress
        self.max_steps, self.has_threshold = max_steps, has_threshold
        # Patience compares one check with the next, so those must be alike.
        is_usual = self.eval.every is None and self.eval.episodes == EvalConfig().episodes
        self.adapts_episodes = is_usual and not config.stop.patience

    def _left(self, positions: np.ndarray) -> np.ndarray:
        earned = self.progress.steps[positions] // 2 - self._later_steps(positions) // 4
        return earned + max(ALLOWANCE, self.max_steps) - self.progress.check_steps[positions]

    def _later_steps(self, positions: np.ndarray) -> np.ndarray:
        return np.maximum(self.progress.steps[positions] - EAGER_STEPS, 0)

    def charge_tests(self, positions: np.ndarray, steps: np.ndarray) -> None:
        """A solve test puts off the next check, but by at most half of the run so far."""
        self.progress.check_steps[positions] += np.minimum(steps, self._later_steps(positions) // 8)

    def _fewest_episodes(self, positions: np.ndarray) -> np.ndarray:
        if not self.adapts_episodes:
            return np.full(len(positions), self.eval.episodes)
        # Until a seed has solved, a check mainly asks whether the solve test is worth playing.
        return np.where(self.has_threshold & ~self.progress.solved[positions], 1, FEWEST_EPISODES)

    def affords_check(self, positions: np.ndarray) -> np.ndarray:
        expected = self._fewest_episodes(positions) * self.progress.last_length[positions]
        return self._left(positions) >= np.maximum(expected, self.max_steps)

    def check_plan(self, positions: np.ndarray) -> Plan:
        if not self.adapts_episodes:
            return exactly(self.eval.episodes)
        return self.check_size(positions).plan(self.max_steps)

    def check_size(self, positions: np.ndarray) -> CheckSize:
        left = self._left(positions)
        length = np.maximum(self.progress.last_length[positions], 1)
        wanted = (left // (CHECKS_AHEAD * length)).astype(int)
        return CheckSize(wanted.clip(self._fewest_episodes(positions), self.eval.episodes), left)

    def closing_steps(self) -> np.ndarray:
        """[P], in one share."""
        trained = self.progress.steps
        if self.eval.every is not None:
            return trained // 2 // CLOSING_SHARES
        left = (trained - self.progress.eval_steps).clip(trained // 8, trained // 2)
        return np.where(trained < SHORT_RUN, trained // 2 + ALLOWANCE, left) // CLOSING_SHARES

    def closing_plan(self, positions: np.ndarray, steps: np.ndarray) -> Plan:
        fewest = 1 if self.adapts_episodes else self.eval.episodes
        first = (steps // self.max_steps).clip(fewest, self.eval.episodes)
        first[self.progress.solved[positions]] = max(SOLVED_EPISODES, self.eval.episodes)
        return _within(steps, first)

    def trial_plan(self, steps: np.ndarray) -> Plan:
        return _within(steps, np.ones(len(steps), int))


def _within(steps: np.ndarray, first: np.ndarray) -> Plan:
    """The number of episodes never depends on their returns, which would bias the mean."""

    def plan(played: Episodes) -> np.ndarray:
        if not played.episodes.any():
            return first
        affordable = (steps - played.steps) * played.episodes // played.steps
        # A few short episodes say little about the next, so the number grows by stages.
        stage = played.episodes // 2 + 1
        most = np.minimum(stage, MOST_CLOSING_EPISODES - played.episodes)
        return np.maximum(np.minimum(affordable, most), 0)

    return plan
