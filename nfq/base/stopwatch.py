"""Time for each phase, and a bounded trace of the phases."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

MAX_SPANS = 20_000


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self.tracing = False
        self.spans: list[tuple[str, float, float]] = []

    @contextlib.contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.add(phase, start, time.perf_counter() - start)

    def add(self, phase: str, start: float, seconds: float) -> None:
        self.seconds[phase] += seconds
        if self.tracing and len(self.spans) < MAX_SPANS:
            self.spans.append((phase, start, seconds))

    def trace(self) -> dict[str, Any]:
        """In the Trace Event format, which Perfetto and chrome://tracing open."""
        events = [
            {"name": phase, "ph": "X", "pid": 0, "tid": 0, "ts": 1e6 * start, "dur": 1e6 * seconds}
            for phase, start, seconds in self.spans
        ]
        return {"traceEvents": events}
