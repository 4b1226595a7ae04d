"""What this process may use of the machine."""

import contextlib
import functools
import gc
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

IS_WINDOWS = sys.platform == "win32"
CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")

_inherited: set[str] = set()


def cores() -> int:
    """Those that the process may run on, or as many as a container's quota pays for."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = _cgroup_numbers("cpu", "cpu.max")
    quotas += _cgroup_numbers("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min([count or 1, *(math.ceil(quota / period) for quota, period in quotas)])


def memory_bytes() -> int:
    """The lowest of the machine's, a container's, a Slurm job's and `ulimit -v`."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for name in "memory.max", "memory.limit_in_bytes":
        limits += [limit for (limit,) in _cgroup_numbers("memory", name)]
    # Slurm can also enforce its limit by polling, with no cgroup. These are in MiB.
    per_cpu = _variable("SLURM_MEM_PER_CPU") * _variable("SLURM_CPUS_ON_NODE")
    if job := _variable("SLURM_MEM_PER_NODE") or per_cpu:
        limits.append(job * 2**20)
    if sys.platform == "linux":
        process = psutil.Process()
        address_space, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_space != psutil.RLIM_INFINITY:
            limits.append(max(address_space - process.memory_info().vms, 0))
    return int(min(limits))


def _variable(name: str) -> int:
    text = os.environ.get(name, "")
    return int(text) if text.isdigit() else 0


def _cgroup_numbers(controller: str, *names: str) -> list[list[int]]:
    """The limits that those files hold, in the process's cgroups and in their parents."""
    found = []
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)  # in version 2 there is one, with no controllers
        if controllers and controller not in controllers.split(","):
            continue
        own = Path(path.lstrip("/"))
        for group in own, *own.parents:
            folder = CGROUPS / controllers / group
            with contextlib.suppress(OSError):
                words = [word for name in names for word in (folder / name).read_text().split()]
                if all(word.isdigit() for word in words):  # no limit is "max" or -1
                    found.append([int(word) for word in words])
    return found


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


@contextlib.contextmanager
def no_garbage_collection() -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        if gc.isenabled():
            gc.disable()
            undo.callback(gc.enable)
        yield


def watch_forks() -> None:
    """A forked process has its parent's libraries, but not their threads. Waiting for one hangs."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: _inherited.update(sys.modules))


def is_inherited(module: str) -> bool:
    """Whether it was imported before a fork that made this process."""
    return module in _inherited
