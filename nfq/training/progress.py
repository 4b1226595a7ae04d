"""How far each seed has come, and its best and last policy."""

import statistics
from typing import NamedTuple

import numpy as np

from nfq.base.archive import Arrays
from nfq.base.errors import InputError
from nfq.config import Config
from nfq.networks.network import Params
from nfq.training.records import Metrics


class FinalReturns(NamedTuple):
    """From new episodes, since the highest of many noisy checks is mostly luck. Each is [P]."""

    best: np.ndarray
    last: np.ndarray
    random: np.ndarray  # NaN where it was not measured
    constant: np.ndarray  # the same, of the best constant action that was tried
    # These are of the best policy's episodes.
    best_error: np.ndarray
    success_rate: np.ndarray  # NaN where info has no is_success
    capped: np.ndarray  # the share that was cut at eval.max_steps


class Snapshots(NamedTuple):
    """A policy of each seed."""

    params: Params
    iterations: np.ndarray  # [P], after which each was taken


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
        self.final: FinalReturns | None = None  # until another iteration begins

    def state(self) -> Arrays:
        policies = self.best.named("progress/best/") | self.last.named("progress/last/")
        return policies | {
            "progress/iterations": self.iterations,
            "progress/evaluated": self.evaluated,
            "progress/solved_at": self.solved_at,
            "progress/diverged": self.diverged,
            "progress/best_score": self.best_score,
            "progress/last_score": self.last_score,
            "progress/since_better": self.since_better,
            "progress/last_length": self.last_length,
            "progress/eval_steps": self.eval_steps,
            "progress/check_steps": self.check_steps,
        }

    @property
    def steps(self) -> np.ndarray:
        """Transitions collected so far."""
        return self.iterations * self.steps_per_iteration

    @property
    def latest(self) -> Snapshots:
        return Snapshots(self.last, self.iterations)

    @property
    def solved(self) -> np.ndarray:
        return self.solved_at >= 0

    def next_positions(self, config: Config) -> np.ndarray:
        """The unfinished seeds that are furthest behind. They differ only after a resume."""
        going = (self.iterations < config.most_iterations) & ~self.diverged
        going &= self.since_better < (config.stop.patience or np.inf)
        if config.stop.solved:
            going &= ~self.solved
        behind = self.iterations.min(where=going, initial=self.iterations.max())
        return np.flatnonzero(going & (self.iterations == behind))

    def latest_checks(self, positions: np.ndarray) -> Metrics:
        return {
            position: {
                "eval/mean_reward": float(self.last_score[position]),
                "eval/mean_ep_length": float(self.last_length[position]),
                "eval_from": int(self.evaluated[position]),
            }
            for position in positions[self.evaluated[positions] > 0].tolist()
        }

    def median_score(self, name: str) -> list[str]:
        """As a phrase, if any seed has been evaluated."""
        scores = self.last_score[self.evaluated > 0].tolist()
        return [f"{name} {statistics.median(scores):.4g}"] if scores else []

    def record(
        self,
        positions: np.ndarray,
        scores: np.ndarray,
        has_just_solved: np.ndarray | bool = False,
        earlier: Snapshots | None = None,
    ) -> None:
        """Score the last policies, or earlier ones. A tie goes to the one that has seen more."""
        policies, iterations = earlier or self.latest
        self.last_score[positions] = scores
        self.evaluated[positions] = iterations[positions]
        before = self.best_score[positions]
        has_risen = (scores > before) | np.isnan(before) | has_just_solved
        self.since_better[positions] = np.where(has_risen, 0, self.since_better[positions] + 1)
        better = positions[has_risen | (scores == before)]
        self.best_score[better] = self.last_score[better]
        self.best.put(better, policies)

    def params(self, position: int, which: str) -> Params:
        """A copy of one seed's "best" or "last" parameters."""
        check_which(which)
        has_best = self.evaluated[position] > 0
        stack = self.best if which == "best" and has_best else self.last
        return stack.take(np.array([position]))


def check_which(which: str) -> None:
    if which not in ("best", "last"):
        raise InputError(f'which must be "best" or "last", not {which!r}.')
