"""The buffer and the learner as tensors on a device, for the engines that use torch."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from nfq.buffer import Buffer, Rows
from nfq.config import Config
from nfq.errors import InputError
from nfq.network import Layout
from nfq.stopwatch import Stopwatch
from nfq.update.job import Job, Learner


def check_device(name: str) -> None:
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if (torch.device(name).index or 0) >= count:
        build = "" if torch.version.cuda else f" (torch {torch.__version__} is built without CUDA)"
        raise InputError(
            f"device={name}, but torch finds {count} CUDA GPUs{build}. Use device=cpu."
        )


class Mirror:
    """On the CPU these tensors are the arrays themselves. Elsewhere they stay on the device:
    new rows go up before a fit, and the learner comes down after it, for acting and saving."""

    def __init__(self, device: str, learner: Learner, buffer: Buffer) -> None:
        self.device, self.buffer = torch.device(device), buffer
        self.arrays = learner.nets.weights, learner.average, learner.moments
        self.state = [self.tensor(array) for array in self.arrays]
        self.rows = Rows(*map(self.tensor, buffer.rows))
        self.uploaded = buffer.added.copy()

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device)

    def upload(self, seeds: np.ndarray) -> None:
        if self.device.type == "cpu":
            return
        new = self.buffer.slots(self.uploaded[seeds].min(), self.buffer.added[seeds].max())
        place = np.ix_(seeds, np.unique(new))
        for mine, column in zip(self.rows, self.buffer.rows, strict=True):
            mine[tuple(map(self.tensor, place))] = self.tensor(column[place])
        self.uploaded[seeds] = self.buffer.added[seeds]

    def download(self) -> None:
        if self.device.type != "cpu":
            for array, tensor in zip(self.arrays, self.state, strict=True):
                array[:] = tensor.cpu().numpy()


class EventWatch:
    """Times phases of GPU work with CUDA events, which are read only once the work is over."""

    def __init__(self, watch: Stopwatch) -> None:
        self.watch = watch
        self.pending: list[tuple[str, float, Any, Any]] = []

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

    def __init__(
        self, config: Config, layout: Layout, learner: Learner, buffer: Buffer, watch: Stopwatch
    ) -> None:
        self.config, self.layout, self.learner = config, layout, learner
        self.mirror = Mirror(config.device, learner, buffer)
        self.on_gpu = self.mirror.device.type == "cuda"
        self.events = EventWatch(watch)
        self.phase: Any = self.events if self.on_gpu else watch
        if not config.profile or config.fit.cuda_graph:
            self.phase = contextlib.nullcontext

    def fit(self, job: Job) -> np.ndarray:
        threads = torch.get_num_threads()
        torch.set_num_threads(self.config.threads or threads)
        try:
            with torch.cuda.device(self.mirror.device if self.on_gpu else -1):
                self.mirror.upload(job.seeds)
                statistics = self.k_loop(job).cpu().numpy()
                self.mirror.download()
                self.events.read()
        finally:
            torch.set_num_threads(threads)
        return statistics

    def k_loop(self, job: Job) -> torch.Tensor:
        raise NotImplementedError
