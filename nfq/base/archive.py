"""NPZ files that carry a kind and a format number, and hold no code."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nfq.base.errors import InputError
from nfq.base.files import atomic

FORMAT = 2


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
