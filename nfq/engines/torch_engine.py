"""What the reference and fused engines share: the device, the batches and the timers.

On the CPU the learner's tensors are its arrays. Elsewhere they stay on the device, and come down
after each fit, for acting and saving.
"""

import contextlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nfq.engines import device_buffer
from nfq.engines.device import EventWatch, deterministic_algorithms, working_on
from nfq.engines.job import Job, Setup
from nfq.methods.method import Batch, Frozen, LearningRule, Loss
from nfq.replay.rows import Rows

# Multiply-adds in one forward pass that make a thread of torch's worth its wait.
WORK_PER_THREAD = 2_000_000

Context = contextlib.AbstractContextManager[object]


class State(NamedTuple):
    """The tensors of a `Learner` that a fit changes."""

    weights: Tensor
    average: Tensor
    moments: Tensor


class Scales(NamedTuple):
    """Each seed's scaling, shaped to broadcast over its rows."""

    obs_mean: Tensor  # [P, 1, features]
    obs_gain: Tensor
    value_offset: Tensor  # [P, 1]
    value_scale: Tensor
    value_bounds: tuple[Tensor, Tensor]

    def batch(self, rows: Rows[Tensor], extras: Iterable[Tensor]) -> Batch:
        """In the network's units: Q = offset + scale * output, put into Bellman's equation.

        On CartPole, each step then pays 0, and falling over pays minus fit.value_range.
        """
        scaled = rows._replace(
            obs=self._scaled(rows.obs),
            next_obs=self._scaled(rows.next_obs),
            reward=(rows.reward - (1 - rows.discount) * self.value_offset) / self.value_scale,
        )
        return Batch(*scaled, self.value_bounds, tuple(extras))

    def _scaled(self, obs: Tensor) -> Tensor:
        return obs.to(torch.float32, copy=True).sub_(self.obs_mean).mul_(self.obs_gain)


class TorchEngine:
    stopping = None

    def __init__(self, setup: Setup) -> None:
        self.config, self.method, self.learner = setup.config, setup.method, setup.learner
        self.network, self.threads = setup.method.network, setup.threads
        self.has_averaged_target = setup.has_averaged_target
        self.device = torch.device(self.config.device)
        self.on_gpu = self.device.type == "cuda"
        self.uses_graphs = self.on_gpu and self.config.fit.cuda_graph
        self.arrays = self.learner.params.weights, self.learner.average, self.learner.moments
        with working_on(self.device, self.threads):
            self.buffer = device_buffer.on_device(setup.buffer, self.device)
            self.state = State(*map(self.tensor, self.arrays))
        self.watch, self.events = setup.watch, EventWatch(setup.watch)

    def fit(self, job: Job) -> np.ndarray:
        with working_on(self.device, self.threads), torch.enable_grad(), self._repeatable():
            self.buffer.upload(job.positions)
            table = self.fit_on_device(job).cpu().numpy()
            if self.device.type != "cpu":
                for array, tensor in zip(self.arrays, self.state, strict=True):
                    torch.from_numpy(array).copy_(tensor)
            self.events.read()
        return table

    def fit_on_device(self, job: Job) -> Tensor:
        raise NotImplementedError

    def _repeatable(self) -> Context:
        """The built-in methods and networks use only operations that are so already."""
        is_users = self.config.net.module or self.config.fit.method
        return deterministic_algorithms() if self.on_gpu and is_users else contextlib.nullcontext()

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def scales(self, job: Job, positions: np.ndarray) -> Scales:
        params = self.learner.params
        scales = params.obs_mean, params.obs_gain, params.value_offset, params.value_scale
        mean, gain, offset, scale = (self.tensor(array[positions, None]) for array in scales)
        lowest, highest = (self.tensor(bound[positions, None]) for bound in job.bounds.T)
        return Scales(mean, gain, offset, scale, (lowest, highest))

    def freeze(self, state: State) -> Frozen:
        latest = state.weights.clone()
        return Frozen(state.average.clone() if self.has_averaged_target else latest, latest)

    def timer(self, phase: str | None) -> Context:
        if not (phase and self.config.profile) or self.uses_graphs:
            return contextlib.nullcontext()
        return self.events(phase) if self.on_gpu else self.watch(phase)

    def precision(self) -> Context:
        if self.config.fit.precision == "float32":
            return contextlib.nullcontext()
        return torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False)


class Instrumented:
    """A learning rule under an engine's timers and precision. Targets are always float32."""

    def __init__(self, rule: LearningRule, engine: TorchEngine) -> None:
        self.rule, self.engine, self.terms = rule, engine, engine.method.terms
        self.latest: list[Loss] = []

    def target(self, frozen: Frozen, batch: Batch) -> Tensor:
        with self.engine.timer(self.terms[0].timer), self.engine.timer("forward"), torch.no_grad():
            return self.rule.target(frozen, batch)

    def losses(self, weights: Tensor, batch: Batch, target: Tensor) -> Iterator[Loss]:
        timer, losses = self.engine.timer, self.rule.losses(weights, batch, target)
        self.latest = []
        for term in self.terms:
            with timer(term.timer):
                with timer("forward"), self.engine.precision():
                    self.latest.append(next(losses))
                with timer("backward"):  # which the caller does meanwhile
                    yield self.latest[-1]


def statistics_table(q: Tensor, losses: Iterable[Tensor]) -> Tensor:
    """From [P, rows], what `Statistics.of_table` reads."""
    columns = [q.mean(1), q.amin(1), q.amax(1), *(loss.mean(1) for loss in losses)]
    return torch.stack(columns, 1).detach()
