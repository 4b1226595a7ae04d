"""Ctrl-C, SIGTERM and a closed terminal, delivered only where the run can take them."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import cast

STOPS = "SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"  # the last is Ctrl-Break on Windows

Handler = Callable[[int, FrameType | None], object]


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number


class Signals:
    """Inside `with`, a signal waits for the next `allowed` block, and raises there."""

    def __init__(self) -> None:
        self.pending = 0
        self.is_allowed = False
        self.previous: dict[int, Handler | int | None] = {}

    def __enter__(self) -> "Signals":
        for number in _numbers(*STOPS):
            # submitit sets SIGTERM aside, to requeue the job on a signal of its own.
            if number == signal.SIGINT or signal.getsignal(number) == signal.SIG_DFL:
                self.previous[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        for number, handler in self.previous.items():
            signal.signal(number, handler)
        if self.pending and kind is None:  # it came after the last `allowed` block
            raise Interrupted(self.pending)

    def _receive(self, number: int, _: object) -> None:
        self.pending = number
        if self.is_allowed:
            self.is_allowed = False
            raise Interrupted(number)

    @contextlib.contextmanager
    def allowed(self) -> Iterator[None]:
        self.is_allowed = True
        try:
            if self.pending:
                raise Interrupted(self.pending)
            yield
        finally:
            self.is_allowed = False


class _FromHandler(BaseException):
    """Carries its cause past the code that takes any error in an environment for its failure."""


@contextlib.contextmanager
def keeping_handlers_errors() -> Iterator[None]:
    """What the caller's own signal handlers raise reaches the caller as it is.

    submitit requeues a job by calling sys.exit in one, which may run in the middle of `env.step`.
    """

    def carrying(handler: Handler) -> Handler:
        def handle(number: int, frame: FrameType | None) -> None:
            try:
                handler(number, frame)
            except (Exception, SystemExit) as error:
                raise _FromHandler from error

        return handle

    try:
        with contextlib.ExitStack() as undo:
            for number in _numbers(*STOPS, "SIGUSR1", "SIGUSR2", "SIGALRM"):
                if callable(handler := signal.getsignal(number)):
                    undo.callback(signal.signal, number, handler)
                    signal.signal(number, carrying(handler))
            yield
    except _FromHandler as carrier:
        raise cast(BaseException, carrier.__cause__) from None


def _numbers(*names: str) -> list[int]:
    """Of the signals that this system has, and that this thread may handle."""
    if threading.current_thread() is not threading.main_thread():
        return []
    return [getattr(signal, name) for name in names if hasattr(signal, name)]
