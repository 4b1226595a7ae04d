"""The reference's loop on all seeds at once, on the CPU or a GPU."""

import dataclasses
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


class FusedEngine(TorchEngine):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.recorder = graph.Recorder(self.device) if self.uses_graphs else None
        # Autograd makes new tensors at every step. Once glibc has freed a block this large, it
        # keeps smaller ones for reuse, and they no longer cost a page fault for every 4 KB.
        torch.empty(30 * 2**20, dtype=torch.uint8)

    @staticmethod
    def useful_threads(config: Config, network: Network, batch_size: int) -> int:
        return max(config.num_seeds * batch_size * network.size // WORK_PER_THREAD, 1)

    def fit_on_device(self, job: Job) -> Tensor:
        groups = min(self.threads, len(job.positions)) if self.device.type == "cpu" else 1
        if groups == 1:
            return _Fit(self, job).run()
        # A thread keeps its seeds in its own cache. Torch's threads, which share out each small
        # operation, gain almost nothing here.
        parts = np.array_split(job.positions, groups)
        fits = [_Fit(self, dataclasses.replace(job, positions=part)) for part in parts]
        with working_on(self.device, self.threads // groups), ThreadPoolExecutor(groups) as pool:
            return torch.cat(list(pool.map(_Fit.run, fits)))


class _Fit:
    """One iteration's fit. All that comes from the host is here before the first step.

    A step changes these tensors in place, so that a CUDA graph can repeat it.
    """

    def __init__(self, engine: FusedEngine, job: Job) -> None:
        self.engine, self.job = engine, job
        self.positions = engine.tensor(job.positions)
        self.state = State(*(tensor[self.positions] for tensor in engine.state))
        self.frozen = engine.freeze(self.state)
        self.scales = engine.scales(job, job.positions)
        self.extras = [engine.tensor(extra[job.positions]) for extra in job.extras]
        self.minibatches = engine.tensor(self._draw_minibatches())
        self.schedule = engine.tensor(optimizers.schedule(job))
        self.numbers = self.minibatches[:, 0].to(torch.int64, copy=True)  # of this step's rows
        self.rates = self.schedule[0].clone()
        slowed = engine.method.slowed
        self.optimizer = optimizers.FlatOptimizer(job.config, self.state, self.rates, slowed)

        # What outlives a chunk is made beforehand. Small tensors that were left among each chunk's
        # large ones would keep the allocator from reusing them, at a cost of gigabytes.
        self.targets = torch.zeros(self.numbers.shape, device=engine.device)
        self.q = torch.zeros_like(self.targets)
        self.losses = [self.q[:, :: term.stride].clone() for term in engine.method.terms]
        size = self._chunk_rows()
        self.spans = [slice(first, first + size) for first in range(0, job.batch_size, size)]

        rule: LearningRule = engine.method
        self.loose: Tensor | None = None  # see `chains.Links`
        if self._can_chain():
            links = chains.find_links([engine.buffer.host.of_seed(p) for p in job.positions])
            self.loose = engine.tensor(links.loose)
            rule = _Chained(cast(QLearning, rule), engine.tensor(links.successors))
        self.method = Instrumented(rule, engine)
        self.chunks = self._gather() if job.is_full_batch else []

    def run(self) -> Tensor:
        engine, job = self.engine, self.job
        new_target: graph.Work = self._new_target
        gradient_step: graph.Work = self._gradient_step
        if engine.recorder:
            new_target = graph.Replayed(new_target, engine.recorder)
            gradient_step = graph.Replayed(gradient_step, engine.recorder)

        for step in range(job.steps):
            if step % job.config.fit.steps_per_target == 0:
                new_target()
                if engine.method.restarts:
                    self._restart(step)
            if not job.is_full_batch:
                self.numbers.copy_(self.minibatches[:, step])
            self.rates.copy_(self.schedule[step])
            gradient_step()

        for everyones, fitted in zip(engine.state, self.state, strict=True):
            everyones.index_copy_(0, self.positions, fitted)
        return statistics_table(self.q, self.losses)

    def _new_target(self) -> None:
        if self.loose is not None:
            return
        for kept, new in zip(self.frozen, self.engine.freeze(self.state), strict=True):
            kept.copy_(new)
        self._set_targets(self.chunks)

    def _set_targets(self, chunks: list[tuple[Batch, slice]]) -> None:
        for batch, span in chunks:
            self.targets[:, span] = self.method.target(self.frozen, batch)

    def _gradient_step(self) -> None:
        chunks = self.chunks
        if not self.job.is_full_batch:
            chunks = self._gather()
            self._set_targets(chunks)
        weights = self.state.weights.detach().requires_grad_()  # the same memory
        for batch, span in chunks:
            for at, loss in enumerate(self.method.losses(weights, batch, self.targets[:, span])):
                kept, stride = self.losses[at], self.method.terms[at].stride
                # These rows' part in each seed's mean.
                loss.per_row.backward(torch.full_like(loss.per_row, 1 / kept.shape[1]))
                kept[:, span.start // stride : span.stop // stride] = loss.per_row.detach()
            self.q[:, span] = self.method.latest[0].q.detach()
        self.method.latest.clear()
        with self.engine.timer("optimizer"):
            self.optimizer.step(cast(Tensor, weights.grad))

    def _restart(self, step: int) -> None:
        engine, job = self.engine, self.job
        new = np.stack([job.new_weights(engine.network, p, step) for p in job.positions])
        self.state.weights.copy_(engine.tensor(new))
        self.state.moments.copy_(engine.tensor(initial_moments(job.config, engine.network)))

    def _gather(self) -> list[tuple[Batch, slice]]:
        with self.engine.timer("forward"):
            return [(self._batch(span), span) for span in self.spans]

    def _batch(self, span: slice) -> Batch:
        buffer = self.engine.buffer
        rows = buffer.batch(self.positions, self.numbers[:, span])
        if self.loose is not None:
            loose = buffer.batch(self.positions, self.loose)
            next_states = loose._replace(obs=loose.next_obs, mask=loose.next_mask)
            rows = Rows(*(torch.cat(x, 1) for x in zip(rows, next_states, strict=True)))
        return self.scales.batch(rows, (extra[:, span] for extra in self.extras))

    def _draw_minibatches(self) -> np.ndarray:
        """[P, steps, batch_size], or [P, 1, size] for a full batch."""
        with ThreadPoolExecutor(self.engine.threads) as pool:
            return np.stack(list(pool.map(self.job.minibatches, self.job.positions)))

    def _chunk_rows(self) -> int:
        engine, job = self.engine, self.job
        floats = GPU_CHUNK_FLOATS if engine.on_gpu else CPU_CHUNK_FLOATS
        floats_per_row = engine.learner.params.obs_mean.shape[1] + engine.network.units
        rows = floats // (len(job.positions) * floats_per_row)
        chunks = math.ceil(job.batch_size / max(rows, 16))
        return 2 * math.ceil(job.batch_size / chunks / 2)  # even, for a loss with a stride of 2

    def _can_chain(self) -> bool:
        engine, fit = self.engine, self.job.config.fit
        is_own_target = fit.steps_per_target == 1 and not engine.has_averaged_target
        is_own_target &= type(engine.method) is QLearning  # a subclass has another target
        is_one_chunk = self.job.is_full_batch and len(self.spans) == 1
        return is_own_target and is_one_chunk and fit.precision == "float32"  # as a target must be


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
