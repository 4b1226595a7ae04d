"""The bootstrap over a log's episodes."""

from typing import NamedTuple

import numpy as np

from nfq.sources.log.logged import Logged


class Resampled(NamedTuple):
    """The log's episodes, drawn with replacement for each sample."""

    rows: np.ndarray  # [samples, N], their numbers
    counts: np.ndarray  # [samples, N], how often each row was drawn
    starts: np.ndarray

    @classmethod
    def of(cls, data: Logged, rng: np.random.Generator, samples: int) -> "Resampled":
        starts, total = data.starts, len(data.episode)
        lengths = np.diff(starts, append=total)
        rows = np.stack([_resample(rng, starts, lengths) for _ in range(samples)])
        return cls(rows, np.stack([np.bincount(x, minlength=total) for x in rows]), starts)

    def means(self, values: np.ndarray) -> np.ndarray:
        """[samples], of values at the starts. Each has its own starts, so their variety counts."""
        weights = self.counts[:, self.starts]
        return np.average(np.broadcast_to(values, weights.shape), 1, weights)


def _resample(rng: np.random.Generator, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """As many rows as the log has, from episodes drawn with replacement."""
    total, parts, count = int(lengths.sum()), [], 0
    while count < total:
        for episode in rng.integers(len(starts), size=len(starts)).tolist():
            parts.append(np.arange(starts[episode], starts[episode] + lengths[episode]))
            count += lengths[episode]
    return np.concatenate(parts)[:total]
