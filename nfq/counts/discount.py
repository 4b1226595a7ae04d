"""The shortest horizon that loses little in the counted model, where a task is to reach a prize.

With a horizon far beyond the way there, a wasted step costs less than the network's errors. Its
policy then stands still, or walks in circles.
"""

import numpy as np

from nfq.counts.graph import Graph

SHORTEST, GROWTH = 8, 1.3  # of the horizons that are tried, in steps
LOSS = 0.02  # that a shorter horizon may cause, as a share of what the best policy gains
PRECISION = 1e-5  # of values, as a share of the prize


def shortest_gamma(graph: Graph, reward: np.ndarray, longest: float) -> float:
    """`reward` is by edge. Without an ending that beats all other steps, it is `longest`."""
    ends = graph.edge_ends
    if ends.all() or not ends.any() or not len(graph.starts):
        return longest
    usual = np.average(reward[~ends], weights=graph.edge_counts[~ends])
    if reward[ends].max() * (1 - longest) <= max(usual, 0):
        return longest

    tolerance = PRECISION * reward[ends].max()
    task = _Model(graph, graph.mean(reward), min(usual, 0), tolerance)
    prizes = _Model(graph, graph.mean(np.where(ends, reward, 0).clip(0)), 0, tolerance)
    optimum = task.start_value(task.policy(longest), longest)
    gain = optimum - task.unknown_step / (1 - longest)
    horizon: float = SHORTEST
    while (gamma := 1 - 1 / horizon) < longest:
        policy = task.policy(gamma)
        # At this share of its worth, a prize is one horizon away.
        is_in_sight = prizes.start_value(policy, gamma) > prizes.start_value(policy, longest) / np.e
        if is_in_sight:
            # Judged by half of it, or a near prize and a far one would be left all but tied.
            hasty = task.policy(1 - 2 / horizon)
            if optimum - task.start_value(hasty, longest) <= LOSS * gain:
                return gamma
        horizon *= GROWTH
    return longest


class _Model:
    def __init__(
        self, graph: Graph, pay: np.ndarray, unknown_step: float, tolerance: float
    ) -> None:
        """`pay` is a table. An action that was never tried leads to `unknown_step` for ever."""
        self.graph, self.pay = graph, pay
        self.unknown_step, self.tolerance = unknown_step, tolerance

    def _q(self, values: np.ndarray, gamma: float) -> np.ndarray:
        known = self.pay + gamma * self.graph.onward(values)
        return np.where(self.graph.tries, known, self.unknown_step / (1 - gamma))

    def policy(self, gamma: float) -> np.ndarray:
        values = self.graph.settle(lambda x: self._q(x, gamma).max(0), self.tolerance)
        return self._q(values, gamma).argmax(0)

    def start_value(self, policy: np.ndarray, gamma: float) -> float:
        taken = policy, np.arange(len(policy))
        values = self.graph.settle(lambda x: self._q(x, gamma)[taken], self.tolerance)
        return float(values[self.graph.starts].mean())
