"""The 2005 network on the compiled kernels, as the paper has it: a pattern set, then regression."""

import numpy as np

from nfq.buffer import Rows, empty_rows
from nfq.network import Nets, forward_one, greedy
from nfq.update.compiled import CompiledEngine, loop
from nfq.update.job import Job


class PaperEngine(CompiledEngine):
    def _fit_seed(self, job: Job, seed: int, scratch: list[loop.Scratch]) -> list[float]:
        data = Rows(*(column[seed, : job.size] for column in self.buffer.rows))
        net = Nets(*(array[seed] for array in self.learner.nets))
        # A pattern is a row with one action that ends at once, and pays its target.
        patterns = empty_rows((job.size,), self.layout.features + 1, 0)
        patterns.obs[:, :-1] = data.obs
        patterns.obs[:, -1] = np.linspace(-1, 1, self.layout.actions)[data.action]
        wider = net._replace(
            obs_mean=np.append(net.obs_mean, np.float32(0)),
            obs_gain=np.append(net.obs_gain, np.float32(1)),
        )
        held = self.config.fit.steps_per_target
        for first in range(0, job.steps, held):
            q = forward_one(self.layout, self.learner.nets.take(np.array([seed])), data.next_obs)
            best = q[np.arange(job.size), greedy(q, data.next_mask)].clip(*job.bounds[seed])
            future = net.value_offset + net.value_scale * best
            patterns.reward[:] = data.reward + data.discount * future
            net.weights[:], self.learner.moments[seed] = job.new_network(self.layout, seed, first)
            steps = range(first, first + held)
            statistics = self._take_steps(job, seed, scratch, patterns, wider, steps)
        return statistics
