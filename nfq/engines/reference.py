"""Runs `k_loop` of `methods/q_learning.py` for one seed at a time, with torch.optim."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from nfq.config import Config
from nfq.engines.job import Job, initial_moments
from nfq.engines.torch_engine import (
    WORK_PER_THREAD,
    Instrumented,
    State,
    TorchEngine,
    statistics_table,
)
from nfq.methods.method import Batch, Frozen
from nfq.methods.q_learning import k_loop
from nfq.networks.network import Network

# Each optimizer, and its names for the learner's two moments.
OPTIMIZERS = {
    "adam": (torch.optim.Adam, ("exp_avg", "exp_avg_sq")),
    "rmsprop": (torch.optim.RMSprop, ("unused", "square_avg")),
    "rprop": (torch.optim.Rprop, ("prev", "step_size")),
    "sgd": (torch.optim.SGD, ("unused", "unused")),
}


class ReferenceEngine(TorchEngine):
    @staticmethod
    def useful_threads(config: Config, network: Network, batch_size: int) -> int:
        return max(batch_size * network.size // WORK_PER_THREAD, 1)

    def fit_on_device(self, job: Job) -> Tensor:
        return torch.cat([_SeedsFit(self, job, position).run() for position in job.positions])


class _SeedsFit:
    """What the k-loop is given: target networks, minibatches, and itself as the optimizer."""

    def __init__(self, engine: TorchEngine, job: Job, position: int) -> None:
        self.engine, self.job, self.position = engine, job, position
        self.steps_done = 0
        # A stack of one. These are views, so the learner changes with them.
        self.state = State(*(tensor[position, None] for tensor in engine.state))
        self.weights = torch.nn.Parameter(self.state.weights)
        self.scales = engine.scales(job, np.array([position]))
        self.extras = [engine.tensor(extra[position, None]) for extra in job.extras]
        self.row_numbers = engine.tensor(job.minibatches(position))

        kind, names = OPTIMIZERS[job.config.optimizer.name]
        self.optimizer = kind([self.weights], lr=job.lr)
        moments = dict(zip(names, self.state.moments.unbind(1), strict=True))
        steps = torch.tensor(float(job.steps_before))
        self.optimizer.state[self.weights] = {"step": steps, **moments}

    def run(self) -> Tensor:
        method = Instrumented(self.engine.method, self.engine)
        k_loop(method, self.weights, self, self.job.config.fit.k, self.freeze, self.minibatches)
        return statistics_table(method.latest[0].q, (loss.per_row for loss in method.latest))

    def freeze(self) -> Frozen:
        engine, frozen = self.engine, self.engine.freeze(self.state)
        if engine.method.restarts:
            new = self.job.new_weights(engine.network, self.position, self.steps_done)
            self.state.weights[:] = engine.tensor(new)
            self.state.moments[:] = engine.tensor(initial_moments(engine.config, engine.network))
        return frozen

    def minibatches(self) -> Iterator[Batch]:
        positions = self.engine.tensor(np.array([self.position]))
        for _ in range(self.job.config.fit.steps_per_target):
            numbers = self.row_numbers[self.steps_done % len(self.row_numbers), None]
            yield self.scales.batch(self.engine.buffer.batch(positions, numbers), self.extras)

    def zero_grad(self) -> None:
        self.optimizer.zero_grad()

    def step(self) -> None:
        """Weight decay, the optimizer's own step, and the moving average."""
        weights, (slowed_size, slowed_rate) = self.state.weights, self.engine.method.slowed
        with self.engine.timer("optimizer"):
            slowed_before = weights[:, :slowed_size].clone()
            weights.mul_(self.job.keep)
            self.optimizer.step()
            weights[:, :slowed_size].lerp_(slowed_before, 1 - slowed_rate)
            self.state.average.lerp_(weights, self.job.ema_rate)
        self.steps_done += 1
