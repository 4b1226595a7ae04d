"""How the kernels are compiled and cached."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from nfq.model import arrays, network, rows
from nfq.update import job

Floats = NDArray[np.float32]
Ints = NDArray[np.integer]
Bools = NDArray[np.bool_]
Function = TypeVar("Function", bound=Callable[..., object])

# The kernels, and the modules whose constants and tuples they take in.
_SOURCES = sorted(Path(__file__).parent.glob("*.py"))
_SOURCES += [Path(str(module.__file__)) for module in (arrays, network, rows, job)]
_VERSION = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCES))

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract"},  # fused multiply-add only: NaN must stay visible
    "_nrt": False,  # kernels never allocate, so views need no reference counts
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """A function that only other kernels call."""
    options: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
    return cast(Function, numba.njit(**options)(function))


def inlined(function: Function) -> Function:
    """A small kernel that is pasted into its callers. Only such a one may return a view."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def entry(function: Function) -> Function:
    """A function that Python calls, cached on disk with all that it calls."""
    # Numba notices edits only to the entry's own file. The name of the cache covers the others.
    function.__qualname__ += f"_{_VERSION:08x}"
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # there is no folder that it may write to
        return cast(Function, numba.njit(**_OPTIONS)(function))
