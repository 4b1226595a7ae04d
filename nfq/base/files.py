"""Files that are whole or absent."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from nfq.base import machine
from nfq.base.errors import NfqError

AnyPath = str | os.PathLike[str]


class FileInUse(NfqError):
    """Windows lets no one replace a file that another program has open."""


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write into a message."""
    try:
        yield
    except OSError as error:
        if machine.IS_WINDOWS and isinstance(error, PermissionError):
            raise FileInUse(f"Cannot write {path}. Another program may have it open.") from error
        raise NfqError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextlib.contextmanager
def atomic(path: Path, durable: bool = False) -> Iterator[IO[bytes]]:
    """The path keeps its old content until the new one is complete. `durable`: on the disk, too."""
    partial = path.parent / f".{path.name}.partial"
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
        file.write(text.encode(errors="backslashreplace"))  # a path in it need not be UTF-8
