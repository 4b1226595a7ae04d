"""Ends a training episode whose costs run away, as a time limit would.

An unstable plant soon costs millions of times what it does near its setpoint, and one network
cannot resolve both. The last step is kept and its next state valued, so the objective is the same.
docs/continuous.md has the reasons for the rules.
"""

import numpy as np

from nfq.base.archive import Arrays
from nfq.replay.rows import Rows

# An episode's limit, as a multiple of what a first step costs: until one has run away, and after.
LOOSE, TIGHT = 12.0, 2.5
RUN_AWAY = 8.0  # the same multiple, for a cost that shows that episodes do run away
LEAP = 2.0  # a cost that passes its limit this far in one step is an event, and no runaway
# If most episodes are still cut after so many steps, the task may need to go further out.
GRACE = 5000
EASING = 0.01  # the limit's growth for each cut
WHOLE_WEIGHT = 3  # the cuts that a whole episode undoes


class Runaways:
    """Environment e of the seed at position p has the index p * num_envs + e."""

    def __init__(self, num_seeds: int, num_envs: int) -> None:
        self.num_envs, count = num_envs, num_seeds * num_envs
        self.has_gains = np.zeros(num_seeds, bool)  # a task with a reward above 0 is left alone
        self.easing = np.zeros(num_seeds)  # the logarithm of a factor on its limits
        self.factor_before = np.zeros(num_seeds)  # as this round began
        # The rest is by environment, so that the order of their steps does not matter.
        self.starts = np.zeros((count, 2))  # the number of first steps, and their total cost
        self.worst = np.zeros(count)  # the highest cost at a cut
        self.own_cost = np.zeros(count)  # where the running episode began high, or has leapt
        self.excess_cuts = np.zeros(count)  # in this round
        self.factor, self.usual_cost = np.zeros(count), np.zeros(count)

    def state(self) -> Arrays:
        return {
            "runaways/has_gains": self.has_gains,
            "runaways/easing": self.easing,
            "runaways/starts": self.starts,
            "runaways/worst": self.worst,
            "runaways/own_cost": self.own_cost,
        }

    def _by_seed(self, array: np.ndarray) -> np.ndarray:
        return array.reshape(len(self.easing), self.num_envs, *array.shape[1:])

    def _limits(self) -> tuple[np.ndarray, np.ndarray]:
        """For each seed, a first step's mean cost, and the factor on it."""
        count, total = self._by_seed(self.starts).sum(1).T
        usual_cost = total / np.maximum(count, 1)
        has_run_away = self._by_seed(self.worst).max(1) > RUN_AWAY * usual_cost
        return np.where(self.has_gains, np.inf, usual_cost), np.where(has_run_away, TIGHT, LOOSE)

    def begin_round(self) -> None:
        usual_cost, self.factor_before = self._limits()
        self.factor = (self.factor_before * np.exp(self.easing)).repeat(self.num_envs)
        self.usual_cost = usual_cost.repeat(self.num_envs)
        self.excess_cuts[:] = 0

    def end_round(
        self, positions: np.ndarray, rows: Rows[np.ndarray], follows: np.ndarray, steps_so_far: int
    ) -> list[int]:
        """The round's rows are [seeds, steps]. Returns the environments that must start anew.

        In the round that shows a runaway, copies of the near ones take the place of the far ones.
        Even a few of those would rule the scales and the loss for good.
        """
        self.has_gains[positions] |= (rows.reward > 0).any(1)
        if steps_so_far >= GRACE:
            self.easing += EASING * self._by_seed(self.excess_cuts).sum(1)
            self.easing.clip(0, out=self.easing)
        usual_cost, factor = self._limits()
        too_far: list[int] = []
        has_just_run_away = (factor < self.factor_before) & ~self.has_gains
        for at in np.flatnonzero(has_just_run_away[positions]):
            near = np.flatnonzero(rows.reward[at] >= -TIGHT * usual_cost[positions[at]])
            if len(near):
                for column in rows:
                    column[at] = column[at, np.resize(near, follows.shape[1])]
                follows[at] = False
            too_far += range(positions[at] * self.num_envs, (positions[at] + 1) * self.num_envs)
        self.own_cost[too_far] = 0
        return too_far

    def floors(self, indices: np.ndarray) -> np.ndarray:
        """The rewards below which those environments must pause, for `judge` to see them."""
        return -self.factor[indices] * np.maximum(self.usual_cost, self.own_cost)[indices]

    def start(self, indices: np.ndarray, reward: np.ndarray) -> None:
        """Those that have taken an episode's first step since the last pause, and its reward."""
        self.starts[indices] += np.c_[np.ones(len(indices)), -reward]

    def judge(
        self, indices: np.ndarray, reward: np.ndarray, length: np.ndarray, is_over: np.ndarray
    ) -> np.ndarray:
        """Whether to cut each episode, from its latest step."""
        floors = self.floors(indices)
        has_passed = (reward < floors) & ~is_over
        has_leapt = has_passed & ((length == 1) | (reward < LEAP * floors))
        is_cut = has_passed & ~has_leapt
        self.own_cost[indices[has_leapt]] = -reward[has_leapt]
        self.own_cost[indices[is_cut | is_over]] = 0
        self.worst[indices[is_cut]] = np.maximum(self.worst[indices[is_cut]], -reward[is_cut])
        self.excess_cuts[indices[is_cut]] += 1
        self.excess_cuts[indices[is_over]] -= WHOLE_WEIGHT
        return is_cut
