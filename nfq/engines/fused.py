"""The reference's loop on all seeds at once, on the CPU or a GPU."""

import dataclasses
import functools
import math
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from nfq.config import Settings
from nfq.engines import chains, graph, optimizers
from nfq.engines.device import working_on
from nfq.engines.job import Job, Setup, initial_moments
from nfq.engines.torch_engine import WORK_PER_THREAD, State, TorchEngine
from nfq.methods.q_learning import Scales, statistics
from nfq.networks.network import Network
from nfq.replay.rows import Rows

# Activations in one chunk of rows. A larger batch's gradient is summed chunk by chunk.
CPU_CHUNK_FLOATS = 2**22
GPU_CHUNK_FLOATS = 2**27


class Inputs(NamedTuple):
    """All that comes from the host. Nothing goes back until the loop is over."""

    positions: Tensor
    is_going: Tensor  # [P]. The others are there only to keep the shapes, and their fit is dropped.
    minibatches: Tensor  # [steps, P, batch_size], or [1, P, size] for a full batch
    schedule: Tensor  # see optimizers.schedule
    new_weights: Tensor  # [k, P, size] where a new network fits each set of targets; else empty
    initial_moments: Tensor
    scales: Scales
    noise: Tensor  # [P, batch_size, actuators]
    loose: Tensor  # those of `chains.Links` where they are used; else empty
    successors: Tensor


class FusedEngine(TorchEngine):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.replayer = graph.Replayer(list(self.state))
        # Autograd makes new tensors at every step. Once glibc has freed a block this large, it
        # keeps smaller ones for reuse, and they no longer cost a page fault for every 4 KB.
        torch.empty(30 * 2**20, dtype=torch.uint8)

    @staticmethod
    def useful_threads(settings: Settings, network: Network, batch_size: int) -> int:
        return max(settings.num_seeds * batch_size * network.size // WORK_PER_THREAD, 1)

    def k_loop(self, job: Job) -> Tensor:
        if self.settings.fit.cuda_graph:
            return self._fit_by_graph(job)
        groups = min(self.threads, len(job.positions)) if self.device.type == "cpu" else 1
        if groups == 1:
            return self._fit_together(job)
        # A thread keeps its seeds in its own cache. Torch's threads, which share out each small
        # operation, gain almost nothing here.
        parts = np.array_split(job.positions, groups)
        jobs = [dataclasses.replace(job, positions=part) for part in parts]
        with working_on(self.device, self.threads // groups), ThreadPoolExecutor(groups) as pool:
            return torch.cat(list(pool.map(self._fit_together, jobs)))

    def _fit_together(self, job: Job) -> Tensor:
        return self._loop(job, self._inputs(job, job.positions))

    def _fit_by_graph(self, job: Job) -> Tensor:
        """All seeds take part, so that one graph serves on as they finish."""
        everyone = dataclasses.replace(job, positions=np.arange(self.settings.num_seeds))
        loop = functools.partial(self._loop, everyone)
        found = self.replayer(loop, self._inputs(everyone, job.positions), self.buffer.moves)
        return found[self.tensor(job.positions)]

    def _inputs(self, job: Job, going: np.ndarray) -> Inputs:
        minibatches = np.stack([job.minibatches(position) for position in job.positions], 1)
        links = self._links(job)
        return Inputs(
            positions=self.tensor(job.positions),
            is_going=self.tensor(np.isin(job.positions, going)),
            minibatches=self.tensor(minibatches),
            schedule=self.tensor(optimizers.schedule(job)),
            new_weights=self.tensor(self._new_weights(job)),
            initial_moments=self.tensor(initial_moments(self.settings, self.network)),
            scales=self.scales(job, job.positions),
            noise=self.target_noise(job, job.positions),
            loose=self.tensor(links.loose),
            successors=self.tensor(links.successors),
        )

    def _loop(self, job: Job, inputs: Inputs) -> Tensor:
        fit = self.settings.fit
        state = State(*(tensor[inputs.positions] for tensor in self.state))
        optimizer = optimizers.FlatOptimizer(self.settings, state, inputs.schedule, self.actor_size)
        weights = state.weights.detach().requires_grad_()  # the same memory
        # What outlives a chunk is made beforehand. Small tensors that were left among each chunk's
        # large ones would keep the allocator from reusing them, at a cost of gigabytes.
        size = self._chunk_rows(job)
        shape = inputs.minibatches.shape[1:]
        next_values, losses, taken = (torch.zeros(shape, device=self.device) for _ in range(3))
        results = [losses, taken, losses[:, ::2].clone()] if self.actor_loss else [losses, taken]
        spans = [slice(first, first + size) for first in range(0, shape[1], size)]
        is_chained = inputs.successors.numel() > 0

        for step in range(job.steps):
            is_new_target = step % fit.steps_per_target == 0
            if is_new_target:
                target_weights = (state.average if fit.averaged_target else state.weights).clone()
                if fit.new_network_for_each_target:
                    state.weights.copy_(inputs.new_weights[step // fit.steps_per_target])
                    state.moments.copy_(inputs.initial_moments)
            with self.critics_phase(), self.phase("forward"):
                if step == 0 or not job.is_full_batch:
                    chunks = self._chunks(job, inputs, step)
                if not is_chained and (is_new_target or not job.is_full_batch):
                    for rows, span in zip(chunks, spans, strict=True):
                        next_values[:, span] = self.loss.next_value(
                            target_weights, rows, inputs.noise[:, span]
                        )
            weights.grad = None
            for rows, span in zip(chunks, spans, strict=True):
                next_value = None if is_chained else next_values[:, span]
                found = self._add_gradient(weights, inputs, rows, next_value)
                if step == job.steps - 1:
                    _keep_for_statistics(results, found, span)
            with self.phase("optimizer"):
                optimizer.step(step, cast(Tensor, weights.grad))

        self._write_back(state, inputs)
        return statistics(*results)

    def _write_back(self, state: State, inputs: Inputs) -> None:
        """Put the fitted seeds back among all the seeds."""
        for everyones, fitted in zip(self.state, state, strict=True):
            if self.settings.fit.cuda_graph:
                is_going = inputs.is_going.view(-1, *[1] * (fitted.dim() - 1))
                fitted = torch.where(is_going, fitted, everyones)
            everyones.index_copy_(0, inputs.positions, fitted)

    def _add_gradient(
        self, weights: Tensor, inputs: Inputs, rows: Rows[Tensor], next_value: Tensor | None
    ) -> list[Tensor]:
        """These rows' part in each seed's mean loss. Returns what `statistics` takes."""
        count = inputs.minibatches.shape[2]
        with self.critics_phase(), self.phase("forward"):
            with self.precision():
                values = self.loss.values(weights, rows)
            if next_value is None:
                _, best = values
                next_value = best.gather(1, inputs.successors)
            losses = self.loss(values, next_value, rows, inputs.scales)[:, :count]
        with self.critics_phase(), self.phase("backward"):
            losses.backward(torch.full_like(losses, 1 / count))
        found = [losses.detach(), values.taken.detach()[:, :count]]
        if self.actor_loss:
            with self.phase("actor"):
                with self.precision():
                    losses = self.actor_loss(weights, rows, inputs.scales)
                losses.backward(torch.full_like(losses, 1 / math.ceil(count / 2)))
            found.append(losses.detach())
        return found

    def _chunks(self, job: Job, inputs: Inputs, step: int) -> list[Rows[Tensor]]:
        parts = inputs.minibatches[step].split(self._chunk_rows(job), 1)
        chunks = [self.buffer.batch(inputs.positions, numbers) for numbers in parts]
        if inputs.successors.numel():
            loose = self.buffer.batch(inputs.positions, inputs.loose)
            next_states = loose._replace(obs=loose.next_obs, mask=loose.next_mask)
            chunks = [Rows(*(torch.cat(x, 1) for x in zip(chunks[0], next_states, strict=True)))]
        return [inputs.scales.apply(rows) for rows in chunks]

    def _chunk_rows(self, job: Job) -> int:
        floats = GPU_CHUNK_FLOATS if self.on_gpu else CPU_CHUNK_FLOATS
        floats_per_row = self.learner.params.obs_mean.shape[1] + self.network.units
        rows = floats // (len(job.positions) * floats_per_row)
        chunks = math.ceil(job.batch_size / max(rows, 16))
        return 2 * math.ceil(job.batch_size / chunks / 2)  # an actor takes every second row

    def _links(self, job: Job) -> chains.Links:
        fit = self.settings.fit
        lags = fit.averaged_target or fit.new_network_for_each_target
        is_own_target = fit.steps_per_target == 1 and not (lags or self.actor_loss)
        is_one_chunk = job.is_full_batch and job.size <= self._chunk_rows(job)
        # A graph needs fixed shapes, and a target needs float32.
        if is_own_target and is_one_chunk and not fit.cuda_graph and fit.precision == "float32":
            return chains.find_links([self.buffer.host.of_seed(p) for p in job.positions])
        return chains.Links(np.zeros(0, int), np.zeros(0, int))

    def _new_weights(self, job: Job) -> np.ndarray:
        fit = self.settings.fit
        if not fit.new_network_for_each_target:
            return np.zeros(0, np.float32)
        steps = range(0, job.steps, fit.steps_per_target)
        return np.array(
            [[job.new_weights(self.network, p, step) for p in job.positions] for step in steps]
        )


def _keep_for_statistics(results: list[Tensor], found: list[Tensor], span: slice) -> None:
    """Each list has the losses, the values taken and, where there is an actor, its losses."""
    results[0][:, span] = found[0]
    results[1][:, span] = found[1]
    if len(found) > 2:  # the actor takes every second row
        results[2][:, span.start // 2 : span.stop // 2] = found[2]
