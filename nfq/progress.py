"""How far each seed has come, and its best and last policy."""

import numpy as np

from nfq.errors import InputError
from nfq.network import Nets


class Progress:
    def __init__(self, seeds: int, nets: Nets) -> None:
        self.iterations = np.zeros(seeds, np.int64)
        self.evaluated = np.zeros(seeds, np.int64)  # the iteration of the latest evaluation
        self.solved_at = np.full(seeds, -1)  # in steps
        self.diverged = np.zeros(seeds, bool)
        self.best_score = np.full(seeds, np.nan)
        self.last_score = np.full(seeds, np.nan)
        self.best, self.last = nets.take(np.arange(seeds)), nets.take(np.arange(seeds))

    @property
    def solved(self) -> np.ndarray:
        return self.solved_at >= 0

    def record(self, seeds: np.ndarray, scores: np.ndarray) -> None:
        """Score the last policies. A tie goes to the later one, which has seen more data."""
        self.last_score[seeds], self.evaluated[seeds] = scores, self.iterations[seeds]
        better = seeds[(scores >= self.best_score[seeds]) | np.isnan(self.best_score[seeds])]
        self.best_score[better] = self.last_score[better]
        self.best.put(better, self.last)

    def nets(self, seed: int, which: str) -> Nets:
        if which not in ("best", "last"):
            raise InputError(f'which must be "best" or "last", not {which!r}.')
        use_best = which == "best" and self.evaluated[seed]
        return (self.best if use_best else self.last).take(np.array([seed]))

    def arrays(self) -> dict[str, np.ndarray]:
        named = {name: x for name, x in vars(self).items() if isinstance(x, np.ndarray)}
        for which, nets in ("best", self.best), ("last", self.last):
            named |= {f"{which}/{name}": x for name, x in nets._asdict().items()}
        return named

    def load(self, state: dict[str, np.ndarray]) -> None:
        """Go back to a snapshot of the trainer."""
        for name, array in self.arrays().items():
            array[...] = state[f"progress/{name}"]
