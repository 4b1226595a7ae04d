"""A network that takes the action as an input, fitted by regression on a set of patterns."""

import numpy as np

from nfq.engines.compiled.engine import CompiledEngine
from nfq.engines.job import Job, Setup, initial_moments
from nfq.networks.network import Network, Params, forward_one
from nfq.replay.rows import empty_rows
from nfq.spaces.actions import Greedy, Head, numpy_greedy


class PatternEngine(CompiledEngine):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.head = setup.head

    @staticmethod
    def greedy(head: Head, network: Network, params: Params, width: int) -> Greedy:
        return numpy_greedy(head, network, params, width)

    def _fit_seed(self, job: Job, position: int, members: range) -> list[float]:
        fit, rows = self.settings.fit, self.buffer.of_seed(position)
        params = self.learner.params.take(position)
        # A pattern is a row with one action that ends at once, and pays its target.
        patterns = empty_rows((job.size,), rows.obs.shape[1] + 1, 0)
        patterns.obs[:, :-1] = rows.obs
        patterns.obs[:, -1] = np.linspace(-1, 1, self.head.width)[rows.action]
        with_action = params._replace(
            obs_mean=np.append(params.obs_mean, np.float32(0)),
            obs_gain=np.append(params.obs_gain, np.float32(1)),
        )
        for first in range(0, job.steps, fit.steps_per_target):
            target_params = self.learner.params.take(np.array([position]))
            next_q = forward_one(self.network, target_params, rows.next_obs)
            best = next_q[np.arange(job.size), self.head.best(next_q, rows.next_mask)]
            next_value = params.value_offset + params.value_scale * best.clip(*job.bounds[position])
            patterns.reward[:] = rows.reward + rows.discount * next_value
            if fit.new_network_for_each_target:
                params.weights[:] = job.new_weights(self.network, position, first)
                self.learner.moments[position] = initial_moments(self.settings, self.network)
            steps = range(first, first + fit.steps_per_target)
            statistics = self._take_steps(job, position, members, patterns, with_action, steps)
        return statistics
