"""The figures that a run ends with.

The highest of many noisy checks is mostly luck. So the returns that are reported come from new
episodes, which have chosen nothing.
"""

from typing import NamedTuple

import numpy as np

from nfq.base.seeding import Purpose
from nfq.networks.network import Params
from nfq.rollout.evaluation import Played
from nfq.training.assessment import Assessor


class Closing(NamedTuple):
    """Each is [P]."""

    best_return: np.ndarray
    last_return: np.ndarray
    random_return: np.ndarray  # NaN where it was not measured
    is_like_random: np.ndarray  # the best policy is not clearly better than random play


def close(assessor: Assessor) -> Closing:
    """Measure each seed's returns. A last policy that beats the best one takes its place."""
    progress, collect = assessor.progress, assessor.settings.collect
    everyone = np.arange(len(progress.iterations))

    def play(policies: Params | None, positions: np.ndarray, purpose: Purpose) -> Played:
        plan = assessor.budget.closing_plan(positions)
        return assessor.arena.play(policies, positions, purpose, plan)

    # The last policy has seen the most data, and the best may owe its place to a lucky check.
    differing = np.flatnonzero((progress.best.weights != progress.last.weights).any(1))
    is_last_worse = np.zeros(len(everyone), bool)
    last_return = np.zeros(len(everyone))
    if len(differing):
        last = play(progress.last, differing, Purpose.FINAL_EPISODE)
        best = play(progress.best, differing, Purpose.FINAL_EPISODE)
        last_return[differing] = last.mean(last.returns)
        is_last_worse[differing] = last_return[differing] < best.mean(best.returns)
        progress.best.put(differing[~is_last_worse[differing]], progress.last)

    best = play(progress.best, everyone, Purpose.REPORT_EPISODE)
    best_return = best.mean(best.returns)
    last_return = np.where(is_last_worse, last_return, best_return)

    random_return = np.full(len(everyone), np.nan)
    is_like_random = np.zeros(len(everyone), bool)
    unsolved = np.flatnonzero(~progress.solved)
    # A rig is not given random play unless its training began with it.
    is_safe = not collect.single or (collect.steps > 0 and collect.epsilon_steps > 0)
    if len(unsolved) and is_safe:
        random = play(None, unsolved, Purpose.REPORT_EPISODE)
        random_return[unsolved] = random.mean(random.returns)
        error = np.hypot(
            best.standard_error(best.returns)[unsolved], random.standard_error(random.returns)
        )
        is_like_random[unsolved] = best_return[unsolved] - random_return[unsolved] <= 2 * error
    return Closing(best_return, last_return, random_return, is_like_random)
