"""The buffer and the learner as tensors on a device, for the engines that use torch.

On the CPU these tensors are the arrays themselves. Elsewhere they stay on the device: new rows go
up before a fit, and the learner comes down after it, for acting and saving.
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from nfq.base.errors import InputError
from nfq.base.stopwatch import Stopwatch
from nfq.model.actions import Greedy, Head, numpy_greedy
from nfq.model.actor_critic import ActorCritic
from nfq.model.enumerated import Enumerated
from nfq.model.network import Network, Params
from nfq.model.rows import Rows
from nfq.update.actor_critic_loss import ActorLoss, CriticLoss
from nfq.update.buffer import Buffer
from nfq.update.job import Job, Setup
from nfq.update.loss import Loss, Scales

# Multiply-adds in one forward pass that make a thread of torch's worth its wait.
WORK_PER_THREAD = 2_000_000


def check_device(name: str) -> None:
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if (torch.device(name).index or 0) >= count:
        build = "" if torch.version.cuda else f" (torch {torch.__version__} is built without CUDA)"
        raise InputError(
            f"device={name}, but torch finds {count} CUDA GPUs{build}. Use device=cpu."
        )


class DeviceBuffer:
    def __init__(self, buffer: Buffer, device: torch.device) -> None:
        self.host, self.device = buffer, device
        self.rows = Rows(*(torch.from_numpy(column).to(device) for column in buffer.rows))
        self.uploaded = buffer.added.copy()

    def upload(self, positions: np.ndarray) -> None:
        if self.device.type == "cpu":
            return
        added = self.host.added[positions]
        new = self.host.slots(self.uploaded[positions].min(), added.max())
        place = np.ix_(positions, np.unique(new))
        index = tuple(torch.from_numpy(axis).to(self.device) for axis in place)
        for mine, column in zip(self.rows, self.host.rows, strict=True):
            mine[index] = torch.from_numpy(column[place]).to(self.device)
        self.uploaded[positions] = added

    def batch(self, positions: Tensor, numbers: Tensor) -> Rows[Tensor]:
        """Rows [P, N] by their numbers."""
        rows = self.rows.at(positions[:, None], numbers.long())
        return rows if rows.action.is_floating_point() else rows._replace(action=rows.action.long())


class State(NamedTuple):
    """The tensors of a `Learner` that a fit changes."""

    weights: Tensor
    average: Tensor
    moments: Tensor


class EventWatch:
    """Times phases of GPU work with CUDA events, which are read only once the work is over."""

    def __init__(self, watch: Stopwatch) -> None:
        self.watch = watch
        self.pending: list[tuple[str, float, torch.cuda.Event, torch.cuda.Event]] = []

    @contextlib.contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        self.pending.append((phase, time.perf_counter(), start, end))
        start.record()
        yield
        end.record()

    def read(self) -> None:
        for phase, launched, start, end in self.pending:
            end.synchronize()
            self.watch.add(phase, launched, start.elapsed_time(end) / 1000)
        self.pending.clear()


class TorchEngine:
    """What the reference and fused engines share: the device, the threads and the timers."""

    def __init__(self, setup: Setup) -> None:
        self.settings, self.network, self.learner = setup.settings, setup.network, setup.learner
        self.threads = setup.threads
        self.device = torch.device(self.settings.device)
        self.on_gpu = self.device.type == "cuda"
        self.loss: Loss | CriticLoss
        self.actor_loss: ActorLoss | None = None
        self.actor_size = self.actuators = 0
        if isinstance(setup.network, ActorCritic):
            self.actor_size, self.actuators = setup.network.actor.size, setup.head.width
            self.loss = CriticLoss(setup.network, self.settings.fit.largest_slope)
            self.actor_loss = ActorLoss(setup.network, self.settings.fit.pull)
        else:
            self.loss = Loss(
                setup.network, cast(Enumerated, setup.head), self.settings.fit.advantage
            )
        self.buffer = DeviceBuffer(setup.buffer, self.device)
        self.arrays = self.learner.params.weights, self.learner.average, self.learner.moments
        self.state = State(*map(self.tensor, self.arrays))
        self.events = EventWatch(setup.watch)
        self.phase: Callable[[str], contextlib.AbstractContextManager[object]]
        if not self.settings.profile or self.settings.fit.cuda_graph:
            self.phase = contextlib.nullcontext
        else:
            self.phase = self.events if self.on_gpu else setup.watch

    @staticmethod
    def greedy(head: Head, network: Network, params: Params, width: int) -> Greedy:
        return numpy_greedy(head, network, params, width)

    def critics_phase(self) -> contextlib.AbstractContextManager[object]:
        return self.phase("critics") if self.actor_loss else contextlib.nullcontext()

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def scales(self, job: Job, positions: np.ndarray) -> Scales:
        params = self.learner.params
        return Scales(
            obs_mean=self.tensor(params.obs_mean[positions, None]),
            obs_gain=self.tensor(params.obs_gain[positions, None]),
            value_offset=self.tensor(params.value_offset[positions, None]),
            value_scale=self.tensor(params.value_scale[positions, None]),
            lowest=self.tensor(job.bounds[positions, :1]),
            highest=self.tensor(job.bounds[positions, 1:]),
            slope=self.tensor(job.slopes[positions, None]),
        )

    def target_noise(self, job: Job, positions: np.ndarray) -> Tensor:
        return self.tensor(np.stack([job.target_noise(p, self.actuators) for p in positions]))

    def fit(self, job: Job) -> np.ndarray:
        callers_threads = torch.get_num_threads()
        torch.set_num_threads(self.threads)
        try:
            with torch.cuda.device(self.device if self.on_gpu else -1), torch.enable_grad():
                self.buffer.upload(job.positions)
                statistics = self.k_loop(job).cpu().numpy()
                self._download()
                self.events.read()
        finally:
            torch.set_num_threads(callers_threads)
        return statistics

    def _download(self) -> None:
        if self.device.type != "cpu":
            for array, tensor in zip(self.arrays, self.state, strict=True):
                array[:] = tensor.cpu().numpy()

    def k_loop(self, job: Job) -> Tensor:
        raise NotImplementedError
