"""The reference's loop on all seeds at once, on the CPU or a GPU."""

import functools
from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from nfq.config import Settings
from nfq.model.network import Network
from nfq.model.rows import Rows
from nfq.update import graph, optimizers
from nfq.update.device import WORK_PER_THREAD, State, TorchEngine
from nfq.update.job import Job, first_moments
from nfq.update.loss import Scales, statistics

# Activations in one chunk of rows. A larger batch's gradient is summed chunk by chunk.
CPU_CHUNK_FLOATS = 2**22
GPU_CHUNK_FLOATS = 2**27


class Inputs(NamedTuple):
    """All that comes from the host. Nothing goes back until the loop is over."""

    positions: Tensor
    minibatches: Tensor  # [steps, P, batch_size], or [1, P, size] for a full batch
    schedule: Tensor  # see optimizers.schedule
    new_weights: Tensor  # [k, P, size] where a new network fits each set of targets; else empty
    first_moments: Tensor
    scales: Scales


class FusedEngine(TorchEngine):
    job: Job

    @staticmethod
    def useful_threads(settings: Settings, network: Network, batch_size: int) -> int:
        return max(settings.num_seeds * batch_size * network.size // WORK_PER_THREAD, 1)

    def k_loop(self, job: Job) -> Tensor:
        self.job = job
        minibatches = np.stack([job.minibatches(position) for position in job.positions], 1)
        inputs = Inputs(
            positions=self.tensor(job.positions),
            minibatches=self.tensor(minibatches),
            schedule=self.tensor(optimizers.schedule(job)),
            new_weights=self.tensor(self._new_weights(job)),
            first_moments=self.tensor(first_moments(self.settings, self.network)),
            scales=self.scales(job, job.positions),
        )
        return self._run(inputs)

    @functools.cached_property
    def _run(self) -> Callable[[Inputs], Tensor]:
        if self.settings.fit.cuda_graph:
            return graph.Replayer(self._loop, list(self.state))
        return self._loop

    def _loop(self, inputs: Inputs) -> Tensor:
        job, fit, scales = self.job, self.settings.fit, inputs.scales
        state = State(*(tensor[inputs.positions] for tensor in self.state))
        optimizer = optimizers.FlatOptimizer(self.settings, state, inputs.schedule)
        weights = state.weights.detach().requires_grad_()  # the same memory

        for step in range(job.steps):
            is_new_target = step % fit.steps_per_target == 0
            if is_new_target:
                target_weights = state.weights.clone()
                if fit.new_network_for_each_target:
                    state.weights.copy_(inputs.new_weights[step // fit.steps_per_target])
                    state.moments.copy_(inputs.first_moments)
            with self.phase("forward"):
                if step == 0 or not job.is_full_batch:
                    chunks = self._chunks(inputs, step)
                if is_new_target or not job.is_full_batch:
                    targets = [self.loss.target(target_weights, rows, scales) for rows in chunks]
            weights.grad = None
            found = [self._add_gradient(weights, *x) for x in zip(chunks, targets, strict=True)]
            with self.phase("optimizer"):
                optimizer.step(step, cast(Tensor, weights.grad))

        for everyones, fitted in zip(self.state, state, strict=True):
            everyones.index_copy_(0, inputs.positions, fitted)
        losses, taken = (torch.cat(parts, 1) for parts in zip(*found, strict=True))
        return statistics(losses, taken)

    def _add_gradient(
        self, weights: Tensor, rows: Rows[Tensor], target: Tensor
    ) -> tuple[Tensor, Tensor]:
        """These rows' part in each seed's mean loss. Returns their losses and values."""
        with self.phase("forward"):
            losses, taken = self.loss(weights, rows, target)
        with self.phase("backward"):
            losses.backward(torch.full_like(losses, 1 / self.job.batch_size))
        return losses.detach(), taken.detach()

    def _chunks(self, inputs: Inputs, step: int) -> list[Rows[Tensor]]:
        floats = GPU_CHUNK_FLOATS if self.on_gpu else CPU_CHUNK_FLOATS
        floats_per_row = inputs.scales.obs_mean.shape[2] + sum(self.settings.net.hidden)
        rows = max(floats // (len(inputs.positions) * floats_per_row), 16)
        parts = inputs.minibatches[step].split(rows, 1)
        return [inputs.scales.apply(self.buffer.batch(inputs.positions, part)) for part in parts]

    def _new_weights(self, job: Job) -> np.ndarray:
        fit = self.settings.fit
        if not fit.new_network_for_each_target:
            return np.zeros(0, np.float32)
        steps = range(0, job.steps, fit.steps_per_target)
        return np.array(
            [[job.new_weights(self.network, p, step) for p in job.positions] for step in steps]
        )
