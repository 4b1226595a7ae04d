"""Replays a function's GPU work as a CUDA graph: one launch in place of a hundred."""

import contextlib
from collections.abc import Callable

import torch

from nfq.base.errors import InputError, explain
from nfq.base.machine import no_garbage_collection

# It changes tensors that were made beforehand, in the same way at each call, and keeps no others.
Work = Callable[[], None]


class Recorder:
    """An engine's graphs. They share their memory, so a new one costs about one call."""

    def __init__(self, device: torch.device) -> None:
        self.stream = torch.cuda.Stream(device)
        self.latest: torch.cuda.CUDAGraph | None = None  # which keeps that memory

    def capture(self, work: Work) -> Work:
        """`torch.cuda.graph` would wait for the GPU, and hand its memory back to the driver."""
        graph = torch.cuda.CUDAGraph()
        pool = self.latest.pool() if self.latest else None
        try:
            with torch.cuda.stream(self.stream), contextlib.ExitStack() as undo:
                undo.enter_context(no_garbage_collection())  # freeing a graph ends the capture
                graph.capture_begin(pool, capture_error_mode="thread_local")
                undo.callback(graph.capture_end)
                work()
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, InputError) as error:  # the second is from a user's module
            raise InputError(
                f"This fit cannot be a CUDA graph. Set fit.cuda_graph=false. {explain(error):.300}"
            ) from error
        self.latest = graph
        return graph.replay


class Replayed:
    """Does the work. The first call lets cuBLAS and cuDNN set up, and the second is captured."""

    def __init__(self, work: Work, recorder: Recorder) -> None:
        self.work, self.recorder = work, recorder
        self.calls = 0

    def __call__(self) -> None:
        if self.calls == 1:
            self.work = self.recorder.capture(self.work)
        self.calls += 1
        self.work()
