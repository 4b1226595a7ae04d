"""The kinds of compiled function."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from nfq.base import kernel_cache
from nfq.base.kernel_compiler import EntryCompiler, PartCompiler

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Ints = NDArray[np.integer]
Bools = NDArray[np.bool_]
Function = TypeVar("Function", bound=Callable[..., object])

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
    return cast(Function, numba.njit(pipeline_class=PartCompiler, **options)(function))


def inlined(function: Function) -> Function:
    """A small kernel that is pasted into its callers. Only such a one may return a view."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def helper(function: Function) -> Function:
    """A plain Python function that a task's step may call, whether or not that is compiled."""
    return cast(Function, register_jitable(**_PLAIN)(function))


def entry(function: Function, rounds_like_python: bool = False) -> Function:
    """A function that Python calls, cached on disk with all that it calls."""
    options = _PLAIN if rounds_like_python else _OPTIONS
    compiled = numba.njit(pipeline_class=EntryCompiler, **options)(function)
    kernel_cache.attach(compiled)
    return cast(Function, compiled)
