"""NFQ as it reads on paper: one seed at a time, with autograd and torch.optim. Start here."""

import torch
from torch import Tensor

from nfq.buffer import Rows
from nfq.network import Layout, Nets
from nfq.update.device import TorchEngine
from nfq.update.job import Job


def q_values(layout: Layout, weights: Tensor, x: Tensor) -> Tensor:
    """[rows, features] -> [rows, actions]."""
    if layout.paper:  # one pass for each action, which is an input
        levels = torch.linspace(-1, 1, layout.actions, device=x.device).repeat(len(x))
        x = torch.cat([x.repeat_interleave(layout.actions, 0), levels[:, None]], 1)
    for depth, (matrix, bias) in enumerate(layout.layers(weights[None])):
        x = (getattr(torch, layout.activation)(x) if depth else x) @ matrix[0].T + bias[0]
    if layout.paper:
        x = x.sigmoid().view(-1, layout.actions)
    mean = x.mean(1, keepdim=True)
    return mean + layout.shrink * (x - mean)


def best(q: Tensor, mask: Tensor) -> Tensor:
    return (q.masked_fill(~mask, -torch.inf) if mask.numel() else q).amax(1)


def scaled(rows: Rows, net: Nets) -> Rows:
    """The same problem in the network's units."""
    return rows._replace(
        obs=(rows.obs - net.obs_mean) * net.obs_gain,
        next_obs=(rows.next_obs - net.obs_mean) * net.obs_gain,
        reward=(rows.reward - (1 - rows.discount) * net.value_offset) / net.value_scale,
    )


class ReferenceEngine(TorchEngine):
    def k_loop(self, job: Job) -> Tensor:
        return torch.stack([self._fit_seed(job, seed) for seed in job.seeds])

    def _fit_seed(self, job: Job, seed: int) -> Tensor:
        fit, tensor = self.config.fit, self.mirror.tensor
        weights, average, moments = (state[seed] for state in self.mirror.state)
        weights = torch.nn.Parameter(weights)  # the same memory
        optimizer = self._optimizer(weights, moments, job)
        net = Nets._make(tensor(array[seed, ...]) for array in self.learner.nets)
        data = scaled(Rows(*(column[seed, : job.size] for column in self.mirror.rows)), net)
        batches = tensor(job.minibatches(seed))

        for step in range(job.steps):
            if step % fit.steps_per_target == 0:
                frozen = weights.detach().clone()
                if self.layout.paper:
                    weights.data[:], moments[:] = map(
                        tensor, job.new_network(self.layout, seed, step)
                    )
            rows = data if job.whole else Rows(*(column[batches[step]] for column in data))
            with self.phase("forward"):
                if not job.whole or step % fit.steps_per_target == 0:
                    future = best(q_values(self.layout, frozen, rows.next_obs), rows.next_mask)
                q = q_values(self.layout, weights, rows.obs)
                taken = q.gather(1, rows.action.long()[:, None])[:, 0]
                target = rows.reward + rows.discount * future.clamp(*job.bounds[seed].tolist())
                # Advantage learning (Bellemare et al., 2016) widens the gap below the best action.
                target -= fit.advantage * (best(q, rows.mask) - taken).detach()
                loss = 0.5 * (taken - target).square().mean()
            with self.phase("backward"):
                optimizer.zero_grad()
                loss.backward()
            with self.phase("optimizer"), torch.no_grad():
                weights.mul_(job.keep)
                optimizer.step()
                average.lerp_(weights, job.blend)
        return torch.stack([loss, taken.mean(), taken.min(), taken.max()]).detach()

    def _optimizer(self, weights: Tensor, moments: Tensor, job: Job) -> torch.optim.Optimizer:
        """A torch optimizer whose state is the learner's."""
        kind, names = {
            "adam": (torch.optim.Adam, ("exp_avg", "exp_avg_sq")),
            "rmsprop": (torch.optim.RMSprop, ("unused", "square_avg")),
            "rprop": (torch.optim.Rprop, ("prev", "step_size")),
            "sgd": (torch.optim.SGD, ("unused", "unused")),
        }[self.config.optimizer.name]
        optimizer = kind([weights], lr=job.lr)
        state = dict(zip(names, moments, strict=True))
        optimizer.state[weights] = {"step": torch.tensor(float(job.steps_before)), **state}
        return optimizer
