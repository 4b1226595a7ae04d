"""Threads for compiled code, which Python cannot interrupt."""

import contextlib
import contextvars
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

from nfq.base.errors import NfqError

# Multiply-adds in one call of a kernel. Signals wait for its end, about a tenth of a second.
WORK_PER_CALL = 4_000_000_000
# How long work that was told to stop is waited for. Windows takes signals only between waits.
WAIT_SECONDS = 0.2

Result = TypeVar("Result")

# Threads are used again. New ones begin on the same core, and take milliseconds to part.
_idle: list[ThreadPoolExecutor] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def in_threads(
    work: Callable[[int], None], count: int, stopping: threading.Event | None = None
) -> None:
    """Run work(0) to work(count - 1) side by side, and return only when all have ended.

    Either all begin or none does, since each may wait for the others. After a signal or a failure,
    `stopping` is set for the work to see.
    """
    if count == 1:
        return work(0)
    all_started: Future[bool] = Future()

    def run(number: int) -> None:
        if all_started.result():
            work(number)

    threads, running = [_idle_thread() for _ in range(count)], []
    try:
        try:
            for number, thread in enumerate(threads):
                running.append(thread.submit(run, number))
        except RuntimeError as error:
            raise NfqError(f"Cannot run {count} threads: {error}. Lower threads.") from None
        all_started.set_result(True)
        for outcome in running:
            outcome.result()
    except BaseException:
        if not all_started.done():
            all_started.set_result(False)
        if stopping:
            stopping.set()
        for thread in threads:
            thread.shutdown()
        raise
    _idle.extend(reversed(threads))


def _idle_thread() -> ThreadPoolExecutor:
    try:
        return _idle.pop()
    except IndexError:
        return ThreadPoolExecutor(1)


@contextlib.contextmanager
def in_background(
    work: Callable[[], Result], stopping: threading.Event
) -> Iterator[Future[Result]]:
    """It runs beside the `with` block, which waits for it. A signal or an error sets `stopping`."""
    with ThreadPoolExecutor(1) as pool:
        try:
            running = pool.submit(contextvars.copy_context().run, work)  # with NumPy's error state
        except RuntimeError as error:
            raise NfqError(f"Cannot run 2 threads: {error}. Set threads=1.") from None
        try:
            yield running
            while not running.done():
                wait([running], WAIT_SECONDS)
        finally:
            while not running.done():
                stopping.set()  # again and again, since the work clears it as it begins
                wait([running], WAIT_SECONDS)


def in_daemon_threads(work: Callable[[int], None], count: int, stop: Callable[[], None]) -> None:
    """For work that may never return. A signal or a failure calls `stop`, and leaves it behind."""
    outcomes: list[Future[None]] = [Future() for _ in range(count)]

    def run(number: int) -> None:
        try:
            work(number)
            outcomes[number].set_result(None)
        except BaseException as error:
            outcomes[number].set_exception(error)

    try:
        for number in range(count):
            threading.Thread(target=run, args=(number,), daemon=True).start()
        for outcome in outcomes:
            while not outcome.done():
                wait([outcome], WAIT_SECONDS)
            outcome.result()
    except BaseException:
        stop()
        wait(outcomes, WAIT_SECONDS)
        raise
