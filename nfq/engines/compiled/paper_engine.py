"""A network that takes the action as an input, fitted by regression on a set of patterns."""

from typing import cast

import numpy as np

from nfq.engines.compiled.engine import CompiledEngine
from nfq.engines.job import Job, initial_moments
from nfq.methods.method import Method, numpy_greedy
from nfq.methods.paper import ActionAsInput
from nfq.networks.network import Greedy, Params, forward_one
from nfq.replay.rows import empty_rows


class PaperEngine(CompiledEngine):
    @staticmethod
    def greedy(method: Method, params: Params, width: int) -> Greedy:
        return numpy_greedy(method, params, width)

    def _fit_seed(self, job: Job, position: int, members: range) -> list[float]:
        fit, rows = self.config.fit, self.buffer.of_seed(position)
        params = self.learner.params.take(position)
        # A pattern is a row with one action that ends at once, and pays its target.
        patterns = empty_rows((job.size,), rows.obs.shape[1] + 1, 0)
        patterns.obs[:, :-1] = rows.obs
        patterns.obs[:, -1] = np.linspace(-1, 1, cast(ActionAsInput, self.network).outputs)[
            rows.action
        ]
        with_action = params._replace(
            obs_mean=np.append(params.obs_mean, np.float32(0)),
            obs_gain=np.append(params.obs_gain, np.float32(1)),
        )
        for first in range(0, job.steps, fit.steps_per_target):
            target_params = self.learner.params.take(np.array([position]))
            next_q = forward_one(self.network, target_params, rows.next_obs)
            allowed = rows.next_mask if rows.next_mask.size else True
            best = next_q.max(1, where=allowed, initial=-np.inf)
            next_value = params.value_offset + params.value_scale * best.clip(*job.bounds[position])
            patterns.reward[:] = rows.reward + rows.discount * next_value
            params.weights[:] = job.new_weights(self.network, position, first)
            self.learner.moments[position] = initial_moments(self.config, self.network)
            steps = range(first, first + fit.steps_per_target)
            statistics = self._take_steps(job, position, members, patterns, with_action, steps)
        return statistics
