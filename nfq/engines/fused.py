"""The reference's loop on all seeds at once, on the CPU or a GPU."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from nfq.config import Config
from nfq.engines import chains, graph, optimizers
from nfq.engines.device import working_on
from nfq.engines.job import Job, Setup, initial_moments
from nfq.engines.torch_engine import (
    WORK_PER_THREAD,
    Instrumented,
    Scales,
    State,
    TorchEngine,
    statistics_table,
)
from nfq.methods.method import Batch, Frozen, LearningRule, Loss
from nfq.methods.q_learning import QLearning, only_allowed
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
    extras: tuple[Tensor, ...]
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
    def useful_threads(config: Config, network: Network, batch_size: int) -> int:
        return max(config.num_seeds * batch_size * network.size // WORK_PER_THREAD, 1)

    def fit_on_device(self, job: Job) -> Tensor:
        if self.config.fit.cuda_graph:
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
        everyone = dataclasses.replace(job, positions=np.arange(self.config.num_seeds))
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
            initial_moments=self.tensor(initial_moments(self.config, self.network)),
            scales=self.scales(job, job.positions),
            extras=tuple(self.tensor(extra[job.positions]) for extra in job.extras),
            loose=self.tensor(links.loose),
            successors=self.tensor(links.successors),
        )

    def _loop(self, job: Job, inputs: Inputs) -> Tensor:
        fit, terms = self.config.fit, self.method.terms
        state = State(*(tensor[inputs.positions] for tensor in self.state))
        optimizer = optimizers.FlatOptimizer(
            self.config, state, inputs.schedule, self.method.slowed
        )
        weights = state.weights.detach().requires_grad_()  # the same memory
        is_chained = inputs.successors.numel() > 0
        rule: LearningRule = self.method
        if is_chained:
            rule = _Chained(cast(QLearning, self.method), inputs.successors)
        method = Instrumented(rule, self)
        # What outlives a chunk is made beforehand. Small tensors that were left among each chunk's
        # large ones would keep the allocator from reusing them, at a cost of gigabytes.
        seeds, count = inputs.minibatches.shape[1:]
        targets, q = (torch.zeros(seeds, count, device=self.device) for _ in range(2))
        losses = [q[:, :: term.stride].clone() for term in terms]
        size = self._chunk_rows(job)
        spans = [slice(first, first + size) for first in range(0, count, size)]

        for step in range(job.steps):
            is_new_target = step % fit.steps_per_target == 0
            if is_new_target:
                frozen = self.freeze(state)
                if self.method.restarts:
                    state.weights.copy_(inputs.new_weights[step // fit.steps_per_target])
                    state.moments.copy_(inputs.initial_moments)
            if step == 0 or not job.is_full_batch:
                with self.timer("forward"):
                    chunks = [(self._batch(inputs, step, span), span) for span in spans]
            if not is_chained and (is_new_target or not job.is_full_batch):
                for batch, span in chunks:
                    targets[:, span] = method.target(frozen, batch)
            weights.grad = None
            for batch, span in chunks:
                for at, loss in enumerate(method.losses(weights, batch, targets[:, span])):
                    # These rows' part in each seed's mean.
                    loss.per_row.backward(torch.full_like(loss.per_row, 1 / losses[at].shape[1]))
                if step == job.steps - 1:
                    q[:, span] = method.latest[0].q.detach()
                    for kept, term, loss in zip(losses, terms, method.latest, strict=True):
                        rows = slice(span.start // term.stride, span.stop // term.stride)
                        kept[:, rows] = loss.per_row.detach()
            with self.timer("optimizer"):
                optimizer.step(step, cast(Tensor, weights.grad))

        self._write_back(state, inputs)
        return statistics_table(q, losses)

    def _write_back(self, state: State, inputs: Inputs) -> None:
        """Put the fitted seeds back among all the seeds."""
        for everyones, fitted in zip(self.state, state, strict=True):
            if self.config.fit.cuda_graph:
                is_going = inputs.is_going.view(-1, *[1] * (fitted.dim() - 1))
                fitted = torch.where(is_going, fitted, everyones)
            everyones.index_copy_(0, inputs.positions, fitted)

    def _batch(self, inputs: Inputs, step: int, span: slice) -> Batch:
        rows = self.buffer.batch(inputs.positions, inputs.minibatches[step, :, span])
        if inputs.successors.numel():
            loose = self.buffer.batch(inputs.positions, inputs.loose)
            next_states = loose._replace(obs=loose.next_obs, mask=loose.next_mask)
            rows = Rows(*(torch.cat(x, 1) for x in zip(rows, next_states, strict=True)))
        return inputs.scales.batch(rows, (extra[:, span] for extra in inputs.extras))

    def _chunk_rows(self, job: Job) -> int:
        floats = GPU_CHUNK_FLOATS if self.on_gpu else CPU_CHUNK_FLOATS
        floats_per_row = self.learner.params.obs_mean.shape[1] + self.network.units
        rows = floats // (len(job.positions) * floats_per_row)
        chunks = math.ceil(job.batch_size / max(rows, 16))
        return 2 * math.ceil(job.batch_size / chunks / 2)  # even, for a loss with a stride of 2

    def _links(self, job: Job) -> chains.Links:
        fit = self.config.fit
        is_own_target = fit.steps_per_target == 1 and not self.has_averaged_target
        is_own_target &= type(self.method) is QLearning  # a subclass has another target
        is_one_chunk = job.is_full_batch and job.size <= self._chunk_rows(job)
        # A graph needs fixed shapes, and a target needs float32.
        if is_own_target and is_one_chunk and not fit.cuda_graph and fit.precision == "float32":
            return chains.find_links([self.buffer.host.of_seed(p) for p in job.positions])
        return chains.Links(np.zeros(0, int), np.zeros(0, int))

    def _new_weights(self, job: Job) -> np.ndarray:
        fit = self.config.fit
        if not self.method.restarts:
            return np.zeros(0, np.float32)
        steps = range(0, job.steps, fit.steps_per_target)
        return np.array(
            [[job.new_weights(self.network, p, step) for p in job.positions] for step in steps]
        )


class _Chained(NamedTuple):
    """Q-learning on a batch of `chains.Links`, with the targets from the loss's own pass."""

    method: QLearning
    successors: Tensor  # [P, N + X], the place of each row's next state

    def target(self, frozen: Frozen, batch: Batch) -> Tensor:
        raise NotImplementedError("It is never asked for.")

    def losses(self, weights: Tensor, batch: Batch, target: Tensor) -> Iterator[Loss]:
        q = self.method.network.apply(weights, batch.obs)
        next_value = only_allowed(q.detach(), batch.mask).amax(2).gather(1, self.successors)
        own_target = batch.reward + batch.discount * next_value.clamp(*batch.value_bounds)
        per_row, q_taken = self.method.squared_error(q, batch, own_target)
        count = target.shape[1]  # the rows after these only hold next states
        yield Loss(per_row[:, :count], q_taken[:, :count])
