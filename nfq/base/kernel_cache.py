"""Compiled entries on disk. Each is one file, named after all that its machine code depends on.

Numba's own cache notices edits only to the entry's file, fails on a damaged file, and imports the
whole compiler before it loads anything, which takes a third of a short run.
"""

import contextlib
import functools
import hashlib
import inspect
import pickle
import sys
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import serialize, sigutils, types
from numba.core.base import BaseContext
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic

from nfq.base import kernel_compiler

CHECKSUM_BYTES = 4
CANNOT_WRITE = "nfq cannot cache its compiled kernels. Set NUMBA_CACHE_DIR to a writable folder."


def attach(entry: Any) -> None:
    try:
        entry._cache = _Cache(entry)
    except RuntimeError:  # Numba has found no folder
        _say(CANNOT_WRITE)


class _Cache(NullCache):
    def __init__(self, entry: Any) -> None:
        self.entry = entry
        self.format = CompileResultCacheImpl(entry.py_func)

    def load_overload(self, signature: object, context: BaseContext) -> CompileResult | None:
        try:
            content = self._path(signature).read_bytes()
        except OSError:
            content = b""
        checksum, code = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
        if code and checksum == _checksum(code):
            return self.format.rebuild(context, pickle.loads(code))
        _say("Compiling kernels for this machine. Later runs will find them cached.")
        return None

    def save_overload(self, signature: object, result: CompileResult) -> None:
        code, path = serialize.dumps(self.format.reduce(result)), self._path(signature)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")  # other processes may be saving it too
        try:
            draft.write_bytes(_checksum(code) + code)
            draft.replace(path)
        except OSError:
            with contextlib.suppress(OSError):
                draft.unlink()
            _say(CANNOT_WRITE)

    def _path(self, signature: object) -> Path:
        function = self.entry.py_func
        arguments, _ = sigutils.normalize_signature(signature)
        processor = self.entry.targetctx.codegen().magic_tuple()
        versions = sys.version, numba.__version__, np.__version__
        facts = [processor, versions, list(map(_layout, arguments)), fingerprint(self.entry)]
        digest = hashlib.sha256(repr(facts).encode()).hexdigest()[:24]
        name = f"{function.__module__}.{function.__qualname__}-{digest}.kernel"
        return Path(self.format.locator.get_cache_path(), name)


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(CHECKSUM_BYTES)


def _layout(kind: Any) -> object:
    """The name of a named tuple's type leaves out its fields."""
    if hasattr(kind, "instance_class"):
        return kind.instance_class.__module__, str(kind), kind.fields, list(map(_layout, kind))
    return str(kind)


def fingerprint(entry: Dispatcher) -> list[str]:
    """The code and the constants that an entry reaches, and how they are compiled."""
    package = entry.py_func.__module__.partition(".")[0]
    found: list[str] = []
    seen: set[int] = set()

    def visit(value: Any) -> None:
        module = getattr(value, "__module__", None) or getattr(value, "__name__", "")
        if isinstance(value, FunctionType | type | ModuleType):
            if module.partition(".")[0] not in (package, "nfq"):
                found.append(f"{module}.{value.__name__}")
                return
            if id(value) in seen:
                return
            seen.add(id(value))
        for part in _parts(value):
            if isinstance(part, str):
                found.append(part)
            else:
                visit(part)

    visit((entry, kernel_compiler.EntryCompiler, kernel_compiler.PartCompiler))
    return found


def _parts(value: Any) -> Iterator[Any]:
    """What a value is made of: text, and further values."""
    if isinstance(value, Dispatcher):
        yield from (value.py_func, value.targetoptions)
    elif isinstance(value, _Intrinsic):
        yield value._defn
    elif isinstance(value, FunctionType):
        yield value.__module__  # which loading the compiled code imports
        yield from (value.__code__, value.__defaults__)
        yield [cell.cell_contents for cell in value.__closure__ or ()]
        yield from _globals_read(value)
    elif isinstance(value, CodeType):
        yield from (value.co_code.hex(), repr(value.co_names), value.co_consts)
    elif isinstance(value, type):
        yield repr(getattr(value, "_fields", None))
        yield [x for x in vars(value).values() if isinstance(x, FunctionType | type)]
    elif isinstance(value, tuple | list):
        yield from (str(len(value)), *value)
    elif isinstance(value, set | frozenset):
        yield sorted(map(repr, value))
    elif isinstance(value, dict):
        yield list(value.items())
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.tolist()}"
    elif isinstance(value, types.ExternalFunction):
        yield f"{value.symbol} {value.sig}"
    elif isinstance(value, int | float | np.generic | slice | None):
        yield repr(value)


def _globals_read(function: FunctionType) -> Iterator[Any]:
    """Also those that it reads as `module.name`."""
    names = sorted(_names(function.__code__))
    for value in (function.__globals__[name] for name in names if name in function.__globals__):
        yield value
        if inspect.ismodule(value) and value.__name__.startswith("nfq."):
            yield [vars(value)[name] for name in names if name in vars(value)]


def _names(code: CodeType) -> set[str]:
    inner = (_names(x) for x in code.co_consts if isinstance(x, CodeType))
    return set(code.co_names).union(*inner)


@functools.cache
def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
