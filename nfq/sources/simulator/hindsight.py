"""Hindsight replay (Andrychowicz et al., 2017): a step that missed its goal has reached another.

Each round's steps are copied with goals that were reached later in their episodes. The copies
go into the buffer like any other rows.
"""

import numpy as np

from nfq.base import seeding
from nfq.base.archive import Arrays
from nfq.base.seeding import Purpose
from nfq.config import Config
from nfq.envs.goals import Goals
from nfq.replay.rows import Rows
from nfq.rollout.collect import Collected

ROUNDING = 1e-4  # by which a reward may differ when it is worked out from float32 goals
UNEXPLAINED = (
    "compute_reward does not give the rewards of most steps, so their goals were not replaced. "
    "For hindsight, a step's reward must follow from the two goals alone, also after any wrappers."
)


class Hindsight:
    def __init__(self, config: Config, goals: Goals) -> None:
        self.config, self.goals = config, goals
        # Until a real step shows which it is. A goal that pays may be one to stay at.
        self.goes_on_at_goal = np.full(config.num_seeds, goals.reward_at_goal > 0)
        self.explained = np.zeros((config.num_seeds, 2), np.int64)  # steps that were, and were not

    def state(self) -> Arrays:
        return {"hindsight/goes_on": self.goes_on_at_goal, "hindsight/explained": self.explained}

    def warn(self, warnings: list[str]) -> None:
        were, were_not = self.explained.sum(0)
        if were_not > were and UNEXPLAINED not in warnings:
            warnings.append(UNEXPLAINED)

    def extend(self, positions: np.ndarray, steps_so_far: int, collected: Collected) -> Collected:
        copies = []
        for at, position in enumerate(positions.tolist()):
            rng = seeding.generator(self.config.seed + position, Purpose.GOALS, steps_so_far)
            copies.append(self._copies(position, collected.rows.at(at), collected.goes_on[at], rng))
        columns = zip(collected.rows, zip(*copies, strict=True), strict=True)
        rows = Rows(*(np.concatenate([own, np.stack(more)], 1) for own, more in columns))
        # The later steps were not aimed at the new goal, so a copy holds only one.
        follows = np.pad(collected.follows, ((0, 0), (0, len(copies[0].reward))))
        return collected._replace(rows=rows, follows=follows)

    def _copies(
        self, position: int, rows: Rows[np.ndarray], goes_on: np.ndarray, rng: np.random.Generator
    ) -> Rows[np.ndarray]:
        goals, count = self.goals, len(rows.reward)
        achieved = rows.next_obs[:, goals.achieved[-1]]
        is_explained = self._explains(position, rows, achieved)

        step = np.resize(rng.permutation(count), self.config.new_rows - count)
        ends = np.flatnonzero(~goes_on)
        later = rng.integers(step, ends[np.searchsorted(ends, step)], endpoint=True)
        copies = rows.at(step)
        changed = np.flatnonzero(is_explained[step])  # the others stay as they were
        reached, goal = achieved[step[changed]], achieved[later[changed]]
        for states in copies.obs, copies.next_obs:
            states[changed[:, None, None], goals.desired] = goal[:, None]
        reward = copies.reward[changed] = goals.apply(goals.compute_reward, reached, goal)
        ended = self._ends(position, reached, goal, reward)
        copies.discount[changed] = np.where(ended, 0, self.config.fit.gamma)
        return copies

    def _explains(self, position: int, rows: Rows[np.ndarray], achieved: np.ndarray) -> np.ndarray:
        """Whether the goals account for a step's reward and its ending. A crash's they do not."""
        goals, ended = self.goals, rows.discount == 0
        desired = rows.obs[:, goals.desired[-1]]
        reward = goals.apply(goals.compute_reward, achieved, desired)
        is_same = np.isclose(reward, rows.reward, rtol=ROUNDING, atol=ROUNDING)
        is_at_goal = is_same & (reward >= goals.reward_at_goal)
        if is_at_goal.any():
            self.goes_on_at_goal[position] = not ended[is_at_goal].all()
        self.explained[position] += is_same.sum(), (~is_same).sum()
        return is_same & (ended == self._ends(position, achieved, desired, reward))

    def _ends(
        self, position: int, achieved: np.ndarray, desired: np.ndarray, reward: np.ndarray
    ) -> np.ndarray:
        if self.goals.compute_terminated:
            return self.goals.apply(self.goals.compute_terminated, achieved, desired) != 0
        return (reward >= self.goals.reward_at_goal) & ~self.goes_on_at_goal[position]
