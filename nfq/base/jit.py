"""How the kernels are compiled and cached."""

import functools
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache
from numba.extending import register_jitable
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.integer]
Bools = NDArray[np.bool_]
Function = TypeVar("Function", bound=Callable[..., object])

# The kernels, and the modules whose constants and tuples they take in.
SOURCES = (
    *("base/jit.py", "base/seeding.py", "model/arrays.py", "model/network.py", "model/rows.py"),
    *("envs/classic.py", "envs/paper.py", "envs/native.py", "update/job.py"),
    *("update/compiled/*.py", "rollout/episodes.py", "plant/step.py"),
)
_PATHS = [path for name in SOURCES for path in sorted(Path(__file__).parents[1].glob(name))]
_VERSION = zlib.crc32(b"".join(path.read_bytes() for path in _PATHS))

_PLAIN: dict[str, Any] = {
    "error_model": "numpy",
    "_nrt": False,  # kernels never allocate, so views need no reference counts
    "no_cfunc_wrapper": True,
}
# Of fast math, only fused multiply-adds are allowed. The rest would hide a NaN from the checks.
_OPTIONS: dict[str, Any] = {**_PLAIN, "nogil": True, "fastmath": {"contract"}}


def kernel(function: Function) -> Function:
    """A function that only other kernels call."""
    options: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
    return cast(Function, numba.njit(**options)(function))


def inlined(function: Function) -> Function:
    """A small kernel that is pasted into its callers. Only such a one may return a view."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def helper(function: Function) -> Function:
    """A plain Python function that a task's step may call, whether or not that is compiled."""
    return cast(Function, register_jitable(**_PLAIN)(function))


def entry(function: Function, rounds_like_python: bool = False) -> Function:
    """A function that Python calls, cached on disk with all that it calls."""
    # Numba notices edits only to the entry's own file. The name of the cache covers the others.
    function.__qualname__ += f"_{_VERSION:08x}"
    compiled = numba.njit(**(_PLAIN if rounds_like_python else _OPTIONS))(function)
    try:
        compiled._cache = _QuickCache(function)
    except RuntimeError:
        _say("nfq cannot cache its compiled kernels. Set NUMBA_CACHE_DIR to a writable folder.")
    return cast(Function, compiled)


class _QuickCache(FunctionCache):
    """Numba's own first imports all that compiling needs, which takes a third of a short run."""

    def load_overload(self, sig: object, target_context: BaseContext) -> object:
        with self._guard_against_spurious_io_errors():
            if compiled := self._load_overload(sig, target_context):
                return compiled
        _say("Compiling kernels for this machine. Later runs will find them cached.")
        return None


@functools.cache
def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
