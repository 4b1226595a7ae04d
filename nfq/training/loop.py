"""The training loop: collect, fit, evaluate.

All seeds train side by side. A seed's *position* is its place on the first axis of every array, and
its value is `config.seed` plus that.
"""

import contextlib
from collections.abc import Iterator
from typing import Self, cast

import numpy as np

from nfq.base.archive import Arrays
from nfq.base.errors import InputError
from nfq.engines.fitter import Fitter
from nfq.engines.job import Statistics
from nfq.methods.choice import build_method
from nfq.policy.policy import Policy
from nfq.replay.buffer import capacity_for
from nfq.training import warm_start
from nfq.training.diagnosis import fit_metrics, has_diverged
from nfq.training.progress import Progress
from nfq.training.records import Metrics, Record
from nfq.training.source import Experience, Source
from nfq.training.waiting import WaitingRows


class Loop:
    def __init__(self, source: Source) -> None:
        self.source, self.config, self.spaces = source, source.config, source.spaces
        method = build_method(self.config, self.spaces)
        capacity = capacity_for(self.config, source.kept_rows)
        self.fitter = Fitter(
            self.config, method, self.spaces, capacity, source.mask_width, source.kept_rows
        )
        self.notes = [*source.notes, *warm_start.start_from(source.start, self.fitter)]
        self.progress = Progress(self.fitter.averaged, self.config.collect.steps)
        self.evaluator = source.open(self.fitter, self.progress)
        self.watch = self.fitter.watch
        self.waiting = WaitingRows(self.fitter) if self.config.overlap == "all" else None

    def iterate(self) -> list[Record]:
        """One iteration. Returns a record of metrics for each seed that took part."""
        positions = self._next_positions()
        if not len(positions):
            return []
        self.progress.final = None
        seconds_before = dict(self.watch.seconds)
        with self._at_work():
            if not self.config.overlaps_after(self._iteration(positions)):
                phases = self._in_turn(positions)
            elif self.waiting:
                phases = self._collecting_beside_fit(positions, self.waiting)
            else:
                phases = self._checking_beside_fit(positions)
        times = self._times(seconds_before)
        return [self._record(position, *phases) | times for position in positions.tolist()]

    def _in_turn(self, positions: np.ndarray) -> list[Metrics]:
        collected = self.store(positions, self.collect(positions))
        fitted = self.adopt(positions, self.fit(positions))
        evaluated = self.evaluate(positions)
        return [collected, fitted, evaluated]

    def _checking_beside_fit(self, positions: np.ndarray) -> list[Metrics]:
        collected = self.store(positions, self.collect(positions))
        with self.fitter.fitting(positions, self._iteration(positions)) as result:
            self._play_on(positions)
        fitted = self.adopt(positions, result())
        evaluated = self.evaluate(positions)
        return [collected, fitted, evaluated]

    def _collecting_beside_fit(self, positions: np.ndarray, waiting: WaitingRows) -> list[Metrics]:
        """The fit takes the rows that are already there, while the policy before it acts."""
        iteration = self._iteration(positions)
        if self.config.overlaps_after(iteration - 1):
            self.store(positions, waiting.take(positions))
        with self.fitter.fitting(positions, iteration) as result:
            experience = cast(Experience, self.collect(positions))
            waiting.put(positions, experience)
            self._play_on(positions)
        fitted = self.adopt(positions, result())
        evaluated = self.evaluate(positions)
        return [experience.metrics, fitted, evaluated]

    def collect(self, positions: np.ndarray) -> Experience | None:
        """Act with the last policies."""
        with self.watch("collect"):
            return self.source.collect(positions)

    def store(self, positions: np.ndarray, experience: Experience | None) -> Metrics:
        """Put the new rows into the replay buffer."""
        if experience is None:
            return {}
        with self.watch("collect"):
            self.fitter.add(positions, experience.rows, experience.follows)
            self.source.review(positions, experience)
        return experience.metrics

    def fit(self, positions: np.ndarray) -> Statistics:
        """Fit to fit.k target networks in turn, as in `methods/q_learning.py`."""
        iteration = self._iteration(positions)
        with self.watch("fit"):
            if self.config.init_from and iteration == 0:
                warm_start.rescale_keeping_values(self.fitter, positions)
            return self.fitter.fit(positions, iteration)

    def adopt(self, positions: np.ndarray, found: Statistics) -> Metrics:
        """The fitted networks become the last policies, unless they have diverged."""
        fitter, progress = self.fitter, self.progress
        diverged = progress.diverged[positions] = has_diverged(fitter, positions, found)
        progress.last.put(positions[~diverged], fitter.averaged)
        progress.iterations[positions] += 1
        return fit_metrics(fitter, positions, found, diverged)

    def evaluate(self, positions: np.ndarray) -> Metrics:
        """Check the policies that are due."""
        every, sound = self.config.eval.every, positions[~self.progress.diverged[positions]]
        if every is None:
            # Checks come irregularly, so a record without one repeats the latest scores.
            latest = self.progress.latest_checks(positions)
            with self.watch("eval"):
                return latest | self.evaluator.check_within_budget(sound)
        return self._check(sound[self.progress.iterations[sound] % every == 0]) if every else {}

    def finish(self) -> list[Record]:
        """Check the last policies that the schedule has passed over, and measure the returns."""
        positions = np.flatnonzero(self.progress.evaluated < self.progress.iterations)
        with self._at_work():
            evaluated = self._check(positions)
            with self.watch("eval"):
                self.evaluator.finish()
        return [self._record(position, evaluated) for position in positions.tolist()]

    def state(self) -> Arrays:
        """All that changes, but for the buffer's rows and the source."""
        waiting = self.waiting.state() if self.waiting else {}
        return self.fitter.state() | self.progress.state() | waiting

    @property
    def finished(self) -> bool:
        return not len(self._next_positions())

    def policy(self, seed: int | None = None, which: str = "best") -> Policy:
        """A copy of the "best" or "last" policy of a seed, by its value; by default the first."""
        first, count = self.config.seed, self.config.num_seeds
        position = 0 if seed is None else seed - first
        if not 0 <= position < count:
            raise InputError(f"This run has the seeds {first} to {first + count - 1}, not {seed}.")
        policy = self.source.policy(self.progress.params(position, which))
        policy.gamma = self.source.gamma(position)
        return policy

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.source.close()

    def _iteration(self, positions: np.ndarray) -> int:
        """How many those seeds have done."""
        return int(self.progress.iterations[positions[0]])

    def _next_positions(self) -> np.ndarray:
        if self.watch.seconds["total"] >= 60 * (self.config.stop.minutes or np.inf):
            return np.zeros(0, int)
        return self.progress.next_positions(self.config)

    def _play_on(self, positions: np.ndarray) -> None:
        with self.watch("eval"):
            self.evaluator.play_on(len(positions) * self.config.collect.steps)

    def _check(self, positions: np.ndarray) -> Metrics:
        if not len(positions):
            return {}
        with self.watch("eval"):
            return self.evaluator.check(positions)

    @contextlib.contextmanager
    def _at_work(self) -> Iterator[None]:
        """Overflow goes unreported, since `fit` catches divergence."""
        with self.watch("total"), np.errstate(all="ignore"), self.fitter.acting.context():
            yield

    def _times(self, before: dict[str, float]) -> Record:
        seconds = self.watch.seconds.items()
        times = {f"time/{phase}": total - before.get(phase, 0) for phase, total in seconds}
        if self.config.collect.steps:
            times["time/fps"] = self.config.collect.steps / times["time/total"]
        return cast(Record, times)

    def _record(self, position: int, *phases: Metrics) -> Record:
        iteration = int(self.progress.iterations[position])
        record: Record = {
            "seed": self.config.seed + position,
            "iteration": iteration,
            # With nothing to collect, curves run over gradient steps.
            "step": iteration * (self.config.collect.steps or self.config.fit.steps),
            "seconds": self.watch.seconds["total"],
        }
        for metrics in phases:
            record |= metrics.get(position, {})
        return record
