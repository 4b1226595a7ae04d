"""NFQ as it reads on paper: one seed at a time, with autograd and torch.optim. Start here."""

import numpy as np
import torch
from torch import Tensor

from nfq.config import Settings
from nfq.engines.job import Job, initial_moments
from nfq.engines.torch_engine import WORK_PER_THREAD, TorchEngine
from nfq.methods.q_learning import statistics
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
    def useful_threads(settings: Settings, network: Network, batch_size: int) -> int:
        return max(batch_size * network.size // WORK_PER_THREAD, 1)

    def k_loop(self, job: Job) -> Tensor:
        return torch.cat([self._fit_seed(job, position) for position in job.positions])

    def _fit_seed(self, job: Job, position: int) -> Tensor:
        fit = self.settings.fit
        # A stack of one. These are views, so the learner changes with them.
        weights, average, moments = (tensor[position, None] for tensor in self.state)
        weights = torch.nn.Parameter(weights)
        optimizer = self._optimizer(weights, moments, job)
        scales = self.scales(job, np.array([position]))
        positions = self.tensor(np.array([position]))
        noise = self.target_noise(job, np.array([position]))
        actor = weights.data[:, : self.actor_size]  # empty for listed actions
        minibatches = self.tensor(job.minibatches(position))

        for step in range(job.steps):
            is_new_target = step % fit.steps_per_target == 0
            if is_new_target:
                target_weights = (average if fit.averaged_target else weights).detach().clone()
                if fit.new_network_for_each_target:
                    weights.data[:] = self.tensor(job.new_weights(self.network, position, step))
                    moments[:] = self.tensor(initial_moments(self.settings, self.network))
            with self.critics_phase(), self.phase("forward"):
                # A full batch keeps its rows, and so its targets, until the next target network.
                if is_new_target or not job.is_full_batch:
                    numbers = minibatches[step % len(minibatches), None]
                    batch = scales.apply(self.buffer.batch(positions, numbers))
                    next_value = self.loss.next_value(target_weights, batch, noise)
                with self.precision():
                    values = self.loss.values(weights, batch)
                losses = self.loss(values, next_value, batch, scales)
            with self.critics_phase(), self.phase("backward"):
                optimizer.zero_grad()
                losses.mean().backward()
            actor_losses = []
            if self.actor_loss:
                with self.phase("actor"):
                    with self.precision():
                        actor_losses.append(self.actor_loss(weights, batch, scales))
                    actor_losses[0].mean().backward()
            with self.phase("optimizer"), torch.no_grad():
                actor_before = actor.clone()
                weights.mul_(job.keep)
                optimizer.step()
                actor.lerp_(actor_before, 1 - fit.actor_rate)
                average.lerp_(weights, job.ema_rate)
        return statistics(losses, values.taken, *actor_losses)

    def _optimizer(self, weights: Tensor, moments: Tensor, job: Job) -> torch.optim.Optimizer:
        """A torch optimizer whose state is the learner's."""
        kind, names = OPTIMIZERS[self.settings.optimizer.name]
        optimizer = kind([weights], lr=job.lr)
        state = dict(zip(names, moments.unbind(1), strict=True))
        optimizer.state[weights] = {"step": torch.tensor(float(job.steps_before)), **state}
        return optimizer
