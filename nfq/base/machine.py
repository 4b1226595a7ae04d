"""What this process may use of the machine."""

import contextlib
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def brief_spinning() -> Iterator[None]:
    """For importing torch, whose OpenMP reads this once, as it loads.

    By default its idle threads spin for milliseconds, and two runs side by side then take over ten
    times as long. Much less than this, and one run alone slows down.
    """
    with contextlib.ExitStack() as undo:
        if not {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & set(os.environ):
            os.environ["GOMP_SPINCOUNT"] = "5000"
            undo.callback(os.environ.pop, "GOMP_SPINCOUNT")
        yield


@functools.cache
def _thread_pools() -> "ThreadpoolController":
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """For a NumPy product just before a fit. BLAS's idle threads would spin on the fit's cores."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


def memory_bytes() -> int:
    import psutil

    total = int(psutil.virtual_memory().total)
    with contextlib.suppress(OSError, ValueError):  # a container's limit, or "max"
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total
