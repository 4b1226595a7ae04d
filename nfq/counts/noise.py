"""Takes the noise out of rewards, where the same step has been seen many times."""

import numpy as np

from nfq.counts.graph import Graph

CANDIDATES = 64  # means that an edge's reward may have
ROUNDS = 30
ALIKE = 3  # standard deviations


def steady_rewards(graph: Graph, reward: np.ndarray) -> np.ndarray:
    """From each step's reward to each edge's.

    A plain mean would not do. Among hundreds of edges that all pay nothing, some have been lucky,
    and circling on those for ever seems to beat any prize.
    """
    counts = graph.edge_counts
    means = np.bincount(graph.edge_of_step, reward) / counts
    squares = np.square(reward - means[graph.edge_of_step])
    ends = graph.edge_ends
    # What an ending pays says nothing about other steps, so it is left as it is.
    variance = squares[~ends[graph.edge_of_step]].sum() / max((counts[~ends] - 1).sum(), 1)
    if variance > 1e-12 * np.square(means).max():
        means[~ends] = _posterior_means(means[~ends], variance / counts[~ends])
    return means


def with_alike_prizes(graph: Graph, reward: np.ndarray, by_edge: np.ndarray) -> np.ndarray:
    """Endings that pay about the same, beside how much each one varies, are given one mean.

    A prize that falls with time would otherwise seem larger by the way that reached it soonest.
    """
    is_prize = graph.edge_ends & (by_edge > 0)
    won = is_prize[graph.edge_of_step]
    if not won.any():
        return by_edge
    squares = np.square(reward - by_edge[graph.edge_of_step])[won]
    spread = np.sqrt(squares.sum() / max(won.sum() - is_prize.sum(), 1))
    mean = reward[won].mean()
    return np.where(is_prize & (np.abs(by_edge - mean) < ALIKE * spread), mean, by_edge)


def _posterior_means(means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Empirical Bayes, with a prior of any shape (Kiefer and Wolfowitz, 1956), fitted by EM."""
    pooled = np.average(means, weights=1 / variances)
    squares, count = np.square(means - pooled) / variances, len(means)
    is_widespread = squares.mean() > 1 + 3 * np.sqrt(2 / count)
    has_outlier = np.sqrt(squares.max()) > 1 + np.sqrt(2 * np.log(count))
    if not (is_widespread or has_outlier):  # noise alone explains the differences
        return np.full(count, pooled)
    candidates = np.r_[pooled, np.linspace(means.min(), means.max(), CANDIDATES)]
    log_likelihood = -np.square(means[:, None] - candidates) / (2 * variances[:, None])
    likelihood = np.exp(log_likelihood - log_likelihood.max(1, keepdims=True))
    prior = np.r_[CANDIDATES, np.ones(CANDIDATES)]
    for _ in range(ROUNDS):
        prior *= (1 / (likelihood @ prior)) @ likelihood / len(means)
    return likelihood @ (prior * candidates) / (likelihood @ prior)
