"""Files that are whole or absent, carry a format version, and hold no code."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from nfq.errors import InputError, NfqError

FORMAT = 1


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write into a message."""
    try:
        yield
    except OSError as error:
        raise NfqError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextlib.contextmanager
def atomic(path: Path, durable: bool = False) -> Iterator[IO[bytes]]:
    """The path keeps its old content until the new one is complete. `durable`: on the disk, too."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with writing(path):
            with open(partial, "wb") as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(partial, path)
    except BaseException:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise


def write_text(path: Path, text: str, durable: bool = False) -> None:
    with atomic(path, durable) as file:
        file.write(text.encode())


def save(
    path: Path, kind: str, meta: Mapping[str, Any], arrays: Mapping[str, Any], durable: bool = False
) -> None:
    """An NPZ file of arrays, with plain values as JSON under the name `meta`."""
    header = json.dumps({"kind": kind, "format": FORMAT, **meta}).encode()
    with atomic(path, durable) as file:
        np.savez(file, meta=np.frombuffer(header, np.uint8), **arrays)


def load(path: Path, kind: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    if not path.is_file():
        raise InputError(f"There is no {kind} at {path}.")
    try:
        with open(path, "rb") as file, np.load(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        meta = json.loads(arrays.pop("meta").tobytes())
        found, version = meta["kind"], int(meta["format"])
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
    except Exception:  # zipfile, zlib, NumPy and json each have errors of their own
        raise InputError(f"{path} is truncated, damaged, or not an nfq {kind}.") from None
    if found != kind:
        raise InputError(f"{path} is an nfq {found}, not a {kind}.")
    check_format(path, version)
    return meta, arrays


def check_format(path: Path, version: int) -> None:
    if version > FORMAT:
        raise InputError(
            f"{path} has format {version}, and this nfq reads up to {FORMAT}. Install a newer nfq."
        )
