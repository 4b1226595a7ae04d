"""Working on a torch device, whatever the caller has set in torch."""

import contextlib
import time
from collections.abc import Iterator

import numpy as np
import torch

from nfq.base.errors import InputError, NfqError
from nfq.base.stopwatch import Stopwatch
from nfq.base.torch_state import plain_float32
from nfq.methods.method import Method
from nfq.networks.network import Greedy, Params


def check_device(name: str) -> None:
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    _, _, index = name.partition(":")  # torch.device would wrap an index beyond 127
    if int(index or 0) >= count:
        build = "" if torch.version.cuda else f" (torch {torch.__version__} is built without CUDA)"
        raise InputError(
            f"device={name}, but torch finds {count} CUDA GPUs{build}. Use device=cpu."
        )


def free_memory(name: str) -> int:
    """Of a GPU, in bytes. What this process's allocator holds in reserve counts as free."""
    free, _ = torch.cuda.mem_get_info(name)
    return free + torch.cuda.memory_reserved(name) - torch.cuda.memory_allocated(name)


@contextlib.contextmanager
def working_on(device: torch.device, threads: int) -> Iterator[None]:
    """True float32 and repeatable sums. The caller's settings come back afterwards."""
    with contextlib.ExitStack() as undo:
        if threads != torch.get_num_threads():  # setting them empties oneDNN's cache of kernels
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(threads)
        undo.enter_context(plain_float32())
        if device.type == "cuda":
            undo.enter_context(torch.cuda.device(device))
            undo.enter_context(torch.autocast("cuda", enabled=False))
            undo.enter_context(without_tf32())
        try:
            yield
        except torch.OutOfMemoryError:
            raise NfqError(
                f"{device} ran out of memory. Free some and resume, or resume with device=cpu. A "
                "new run needs less with a lower num_seeds, fit.batch_size or buffer.capacity."
            ) from None


@contextlib.contextmanager
def without_tf32() -> Iterator[None]:
    """cuDNN rounds a convolution's inputs to ten bits, unless it is told not to."""
    cudnn = torch.backends.cudnn
    # Once a caller has set any fp32_precision, torch's older switches for this raise.
    operations = torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn  # type: ignore[attr-defined]
    settings: list[tuple[object, str, object]] = [(x, "fp32_precision", "ieee") for x in operations]
    settings += [(cudnn, "deterministic", True), (cudnn, "benchmark", False)]
    with contextlib.ExitStack() as undo:
        for owner, name, value in settings:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield


@contextlib.contextmanager
def deterministic_algorithms() -> Iterator[None]:
    """Torch warns of an operation that has none, such as adaptive pooling's backward pass."""
    callers_mode = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode(callers_mode or "warn")
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(callers_mode)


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


def torch_context(device: str) -> contextlib.AbstractContextManager[None]:
    """One thread: between two steps, idle ones would spin on the cores of the environments."""
    return working_on(torch.device(device), threads=1)


def torch_greedy(device: str, method: Method, params: Params, width: int) -> Greedy:
    arrays = params.weights, params.obs_mean, params.obs_gain
    weights, mean, gain = (torch.from_numpy(x).to(device) for x in arrays)

    @torch.no_grad()
    def greedy(slots: np.ndarray, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        owners, firsts, group = np.unique(slots // width, return_index=True, return_inverse=True)
        place = np.arange(len(slots)) - firsts[group]  # the slots are in order
        padded = np.zeros((len(owners), place.max() + 1, obs.shape[1]), obs.dtype)
        padded[group, place] = obs
        seeds = slice(None) if len(owners) == len(weights) else torch.from_numpy(owners).to(device)
        scaled = (torch.from_numpy(padded).to(device) - mean[seeds, None]).mul_(gain[seeds, None])
        outputs = method.network.apply(weights[seeds], scaled).cpu().numpy()
        masks = np.ones((*padded.shape[:2], mask.shape[-1]), bool)
        masks[group, place] = mask
        on_host = params.weights if isinstance(seeds, slice) else params.weights[owners]
        return method.best(on_host, outputs, masks)[group, place]

    return greedy
