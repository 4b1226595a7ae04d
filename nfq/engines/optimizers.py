"""The optimizers on flat weights, with torch.optim's arithmetic.

torch.optim itself takes a second to import, and keeps its step count and rate on the host.
"""

import numpy as np
import torch
from torch import Tensor

from nfq.config import Config
from nfq.engines.job import ADAM_BETAS, EPSILON, RMSPROP_DECAY, RPROP_FACTORS, RPROP_STEPS, Job
from nfq.engines.torch_engine import State


def schedule(job: Job) -> np.ndarray:
    """[steps, 4]: the rate, epsilon, `keep` and `ema_rate` of each step.

    They travel as a tensor so that a CUDA graph can replay with new ones. Adam's two bias
    corrections are folded into the first two.
    """
    rate, epsilon, keep, ema_rate = (
        np.full(job.steps, value, float) for value in (job.lr, EPSILON, job.keep, job.ema_rate)
    )
    if job.config.optimizer.name == "adam":
        step = job.steps_before + np.arange(1, job.steps + 1)
        unbias = np.sqrt(1 - ADAM_BETAS[1] ** step)
        rate *= unbias / (1 - ADAM_BETAS[0] ** step)
        epsilon *= unbias
    return np.c_[rate, epsilon, keep, ema_rate].astype(np.float32)


class FlatOptimizer:
    """Weight decay, the optimizer's step and the moving average, in place."""

    def __init__(
        self, config: Config, state: State, rates: Tensor, slowed: tuple[int, float]
    ) -> None:
        """The caller copies each step's row of the `schedule` into `rates`."""
        slowed_size, self.slowed_rate = slowed
        self.slowed = state.weights[:, :slowed_size]
        self.config, self.state = config, state
        self.first, self.second = state.moments.unbind(1)
        self.rate, self.epsilon, self.keep, self.ema_rate = rates.unbind()

    def step(self, gradient: Tensor) -> None:
        """Overwrites the gradient, since a new tensor of its size costs more than the sums."""
        weights, name = self.state.weights, self.config.optimizer.name
        slowed_before = self.slowed.clone()
        if self.config.optimizer.weight_decay:
            weights.mul_(self.keep)
        if name == "adam":
            self.first.lerp_(gradient, 1 - ADAM_BETAS[0])
            self.second.lerp_(gradient.square_(), 1 - ADAM_BETAS[1])
            change = torch.mul(self.first, self.rate, out=gradient)
            weights.addcdiv_(change, self._root(), value=-1)
        elif name == "rmsprop":
            self.second.lerp_(gradient.square(), 1 - RMSPROP_DECAY)
            change = gradient.mul_(self.rate)
            weights.addcdiv_(change, self._root(), value=-1)
        elif name == "rprop":
            self._rprop(gradient)
        else:
            weights.addcmul_(gradient, self.rate, value=-1)
        self.slowed.lerp_(slowed_before, 1 - self.slowed_rate)
        self.state.average.lerp_(weights, self.ema_rate)

    def _root(self) -> Tensor:
        # An idle weight's mean square sinks to subnormals, whose roots take thirty times as long.
        smallest_normal = torch.finfo(torch.float32).tiny
        return self.second.clamp_min(smallest_normal).sqrt_().add_(self.epsilon)

    def _rprop(self, gradient: Tensor) -> None:
        previous, step_sizes = self.first, self.second
        shrink, grow = RPROP_FACTORS
        agreement = gradient * previous
        factor = torch.ones_like(agreement)
        factor.masked_fill_(agreement > 0, grow).masked_fill_(agreement < 0, shrink)
        step_sizes.mul_(factor).clamp_(*RPROP_STEPS)
        previous.copy_(gradient.masked_fill_(agreement < 0, 0))
        self.state.weights.addcmul_(previous.sign(), step_sizes, value=-1)
