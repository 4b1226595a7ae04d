"""How the kernels are compiled and cached."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

# The kernels, and the files whose constants and tuples they take in.
_HERE = Path(__file__).parent
_SOURCES = sorted(_HERE.glob("*.py"))
_SOURCES += [_HERE / name for name in ("../job.py", "../../network.py", "../../buffer.py")]
_VERSION = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCES))

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract"},  # fused multiply-add only: NaN must stay visible
    "_nrt": False,  # kernels never allocate, so views need no reference counts
    "no_cfunc_wrapper": True,
}


def kernel(function: Callable[..., Any]) -> Any:
    """A function that only other kernels call."""
    options: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
    return numba.njit(**options)(function)


def entry(function: Callable[..., Any]) -> Any:
    """A function that Python calls, cached on disk with all that it calls."""
    # Numba notices edits only to the entry's own file. The name of the cache covers the others.
    function.__qualname__ += f"_{_VERSION:08x}"
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # there is no folder that it may write to
        return numba.njit(**_OPTIONS)(function)
