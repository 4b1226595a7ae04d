"""Checks that are played during the next few fits, a little in each, and count once they are due.

When one is due is settled as it begins, so nothing depends on timing. A checkpoint holds only its
policy and its size: a resumed run plays it again from the start.
"""

import sys
from collections.abc import Callable, Iterator

import numpy as np

from nfq.base.archive import Arrays
from nfq.envs.global_random import keeping_callers_state
from nfq.rollout.evaluate import Episodes, Playing
from nfq.sources.simulator.budget import CheckSize, Plan
from nfq.training.progress import Progress, Snapshots

LONGER = 2  # a policy's episodes may have grown by this factor since the last check

Start = Callable[[Snapshots, np.ndarray, Plan], Playing]


class DeferredChecks:
    """A seed has at most one. They share one set of environments, and so are played in turn."""

    def __init__(self, progress: Progress, max_steps: int, start: Start) -> None:
        self.progress, self.max_steps, self.start = progress, max_steps, start
        count = len(progress.iterations)
        self.snapshots = Snapshots(progress.last.take(np.arange(count)), np.zeros(count, np.int64))
        self.size = CheckSize(np.zeros(count, np.int64), np.zeros(count, np.int64))
        self.due = np.zeros(count, np.int64)  # the iteration after which each counts, or 0
        self.played: dict[int, Episodes] = {}  # by position, those that wait to be due
        self.playing: Iterator[int] | None = None

    def state(self) -> Arrays:
        return self.snapshots.params.named("deferred/policy/") | {
            "deferred/iterations": self.snapshots.iterations,
            "deferred/episodes": self.size.episodes,
            "deferred/steps": self.size.steps,
            "deferred/due": self.due,
        }

    def add(self, positions: np.ndarray, size: CheckSize) -> None:
        """Of the last policies. Each is due once training has taken as many steps as it may."""
        progress = self.progress
        self.snapshots.params.put(positions, progress.last)
        self.snapshots.iterations[positions] = progress.iterations[positions]
        self.size.episodes[positions], self.size.steps[positions] = size
        length = np.clip(LONGER * progress.last_length[positions], 1, self.max_steps)
        iterations = np.ceil(size.episodes * length / progress.steps_per_iteration)
        self.due[positions] = progress.iterations[positions] + iterations

    def is_pending(self, positions: np.ndarray) -> np.ndarray:
        return self.due[positions] > 0

    def is_due(self, positions: np.ndarray) -> np.ndarray:
        return self.is_pending(positions) & (self.due <= self.progress.iterations)[positions]

    def drop_latest(self, positions: np.ndarray) -> None:
        """Those of the last policies that have not begun, since another check is about to."""
        is_latest = self.snapshots.iterations == self.progress.iterations
        for position in positions[is_latest[positions] & self.is_pending(positions)].tolist():
            self.free_environments()
            if position not in self.played:
                self.due[position] = 0

    def take(self, position: int) -> Episodes:
        """One seed's check, played to its end."""
        while position not in self.played:
            self.play_on(sys.maxsize)
        self.due[position] = 0
        return self.played.pop(position)

    @keeping_callers_state()
    def play_on(self, steps: int) -> None:
        """About so many, as far as there are any to play."""
        playing = self.playing or self._play_oldest()
        self.playing = None  # in case it ends or fails
        for taken in playing:
            steps -= taken
            if steps <= 0:
                self.playing = playing
                return

    def free_environments(self) -> None:
        """By ending the checks that have begun."""
        if self.playing:
            self.play_on(sys.maxsize)

    def _play_oldest(self) -> Iterator[int]:
        positions = np.array([x for x in np.flatnonzero(self.due) if x not in self.played])
        if not len(positions):
            return
        iterations = self.snapshots.iterations[positions]
        positions = positions[iterations == iterations.min()]
        size = CheckSize(self.size.episodes[positions], self.size.steps[positions])
        played = yield from self.start(self.snapshots, positions, size.plan(self.max_steps))
        for at, position in enumerate(positions.tolist()):
            self.played[position] = played.of_policy(at)
