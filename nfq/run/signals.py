"""Ctrl-C, SIGTERM and a closed terminal, delivered only where the run can take them."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number


class Signals:
    """Inside `with`, a signal waits for the next `allowed` block, and raises there."""

    def __init__(self) -> None:
        self.pending = 0
        self.is_allowed = False
        self.previous: dict[int, Callable[[int, FrameType | None], object] | int | None] = {}

    def __enter__(self) -> "Signals":
        if threading.current_thread() is threading.main_thread():
            for number in {signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGINT)}:
                # submitit sets SIGTERM aside, to requeue the job on a signal of its own.
                if number == signal.SIGINT or signal.getsignal(number) == signal.SIG_DFL:
                    self.previous[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self.previous.items():
            signal.signal(number, handler)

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
