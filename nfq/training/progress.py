"""How far each seed has come, and its best and last policy."""

import numpy as np

from nfq.base.errors import InputError
from nfq.networks.network import Params


class Progress:
    def __init__(self, params: Params, steps_per_iteration: int) -> None:
        count = len(params.weights)
        self.steps_per_iteration = steps_per_iteration
        self.iterations = np.zeros(count, np.int64)
        self.evaluated = np.zeros(count, np.int64)  # the iteration of the latest evaluation
        self.solved_at = np.full(count, -1)  # in steps
        self.diverged = np.zeros(count, bool)
        self.best_score = np.full(count, np.nan)
        self.last_score = np.full(count, np.nan)
        self.since_better = np.zeros(count, np.int64)  # evaluations since the best score rose
        self.last_length = np.zeros(count)  # of the latest evaluation's episodes
        self.eval_steps = np.zeros(count, np.int64)
        self.check_steps = np.zeros(count, np.int64)  # those of them in routine checks
        self.best = params.take(np.arange(count))
        self.last = params.take(np.arange(count))

    @property
    def steps(self) -> np.ndarray:
        """Transitions collected so far."""
        return self.iterations * self.steps_per_iteration

    @property
    def solved(self) -> np.ndarray:
        return self.solved_at >= 0

    def record(
        self, positions: np.ndarray, scores: np.ndarray, has_just_solved: np.ndarray
    ) -> None:
        """Score the last policies. A tie goes to the later one, which has seen more data."""
        self.last_score[positions] = scores
        self.evaluated[positions] = self.iterations[positions]
        before = self.best_score[positions]
        has_risen = (scores > before) | np.isnan(before) | has_just_solved
        self.since_better[positions] = np.where(has_risen, 0, self.since_better[positions] + 1)
        better = positions[has_risen | (scores == before)]
        self.best_score[better] = self.last_score[better]
        self.best.put(better, self.last)

    def params(self, position: int, which: str) -> Params:
        """A copy of one seed's "best" or "last" parameters."""
        if which not in ("best", "last"):
            raise InputError(f'which must be "best" or "last", not {which!r}.')
        has_best = self.evaluated[position] > 0
        stack = self.best if which == "best" and has_best else self.last
        return stack.take(np.array([position]))
