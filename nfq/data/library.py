"""Polars, which is imported on first use."""

import threading
from types import ModuleType

from nfq.base import forks
from nfq.base.errors import NfqError
from nfq.base.imports import require

ANSWER_SECONDS = 3


def require_polars() -> ModuleType:
    polars = require("polars", "logs")
    if forks.is_inherited("polars") and not _answers(polars):
        raise NfqError(
            "This process was forked after Polars had started its threads, so it cannot read or "
            'write a log. Start it with multiprocessing.get_context("spawn").'
        )
    return polars


def _answers(polars: ModuleType) -> bool:
    def work() -> None:
        polars.scan_csv(b"x\n2\n1\n").sort("x").collect()

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(ANSWER_SECONDS)
    return not thread.is_alive()
