"""NPZ files that carry a kind and a format number, and hold no code."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nfq.base.errors import InputError
from nfq.base.files import atomic

FORMAT = 3

Json = dict[str, Any]
Arrays = dict[str, np.ndarray]


def save(
    path: Path,
    kind: str,
    meta: Mapping[str, Any],
    arrays: Mapping[str, Any],
    durable: bool = False,
    compressed: bool = False,
) -> None:
    """An NPZ file of arrays, with plain values as JSON under the name `meta`."""
    header = json.dumps({"kind": kind, "format": FORMAT, **meta}).encode()
    write = np.savez_compressed if compressed else np.savez
    with atomic(path, durable) as file:
        write(file, meta=np.frombuffer(header, np.uint8), **arrays)


def load(path: Path, kind: str) -> tuple[Json, Arrays]:
    with opened(path, kind) as (meta, arrays):
        return meta, dict(arrays)


@contextlib.contextmanager
def opened(path: Path, kind: str) -> Iterator[tuple[Json, Mapping[str, np.ndarray]]]:
    """Like `load`, but each array is read when it is asked for, and is not kept."""
    if not path.is_file():
        raise InputError(f"There is no {kind} at {path}.")
    with contextlib.ExitStack() as stack:
        with _reading(path, kind):
            archive = np.load(stack.enter_context(open(path, "rb")), allow_pickle=False)
            meta = json.loads(archive["meta"].tobytes())
            found, version = meta["kind"], int(meta["format"])
        if found != kind:
            raise InputError(f"{path} is an nfq {found}, not a {kind}.")
        check_format(path, version)
        yield meta, _Arrays(archive, path, kind)


class _Arrays(Mapping[str, np.ndarray]):
    def __init__(self, archive: Mapping[str, np.ndarray], path: Path, kind: str) -> None:
        self.archive, self.path, self.kind = archive, path, kind
        self.names = [name for name in archive if name != "meta"]

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.names:
            raise KeyError(name)
        with _reading(self.path, self.kind):
            return self.archive[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


@contextlib.contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
    except Exception:  # zipfile, zlib, NumPy and json each have errors of their own
        raise InputError(f"{path} is truncated, damaged, or not an nfq {kind}.") from None


def copy_into(live: Arrays, saved: Mapping[str, np.ndarray]) -> None:
    """Restore the arrays that a part names as its state."""
    for name, array in live.items():
        values = saved[name]
        if values.shape != array.shape:
            raise ValueError(f"{name} is {values.shape}, not {array.shape}")
        array[...] = values


def check_format(path: Path, version: int) -> None:
    if version > FORMAT:
        raise InputError(
            f"{path} has format {version}, and this nfq reads up to {FORMAT}. Install a newer nfq."
        )
