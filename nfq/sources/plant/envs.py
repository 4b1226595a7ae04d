"""The model as a batched environment, around a regulator whose law is already tuned."""

import copy

import numpy as np

from nfq.base import seeding
from nfq.envs.base import Outcome
from nfq.policy.plant.regulator import Memory, Regulator
from nfq.sources.plant.simulator import Runs
from nfq.sources.plant.tuning import Trials

NOMINAL_SHARE = 0.5  # of the episodes. The others are shared among the stressed cases.
BEFORE_A_STEP = 0.5  # the share of training episodes that begin shortly before a setpoint's step


class ModelEnvs:
    """An episode takes over from the logged controller, in one member and one case."""

    def __init__(self, trials: Trials, regulator: Regulator, slots: int, length: int) -> None:
        shared = trials.simulator
        self.simulator = copy.copy(shared)  # with lanes of its own
        self.simulator.open(slots)
        self.regulator, self.cases, self.length = regulator, trials.cases, length
        self.recording = recording = shared.recording
        enough = min(length, int(np.median(recording.left)))
        self.starts = recording.steps[(recording.left >= enough) & recording.works]
        self.starts = self.starts if len(self.starts) else recording.steps
        self.left = np.zeros(slots, int)
        self.memory = regulator.start(*self._rows(np.arange(slots)))

    def choose(self, slots: np.ndarray, seeds: np.ndarray) -> Runs:
        raise NotImplementedError

    def _runs(self, starts: np.ndarray, member: np.ndarray, case: np.ndarray) -> Runs:
        """`member` and `case` are numbers from 0 to 1."""
        stressed = 1 + (case - NOMINAL_SHARE) / (1 - NOMINAL_SHARE) * (len(self.cases) - 1)
        cases = np.where(case < NOMINAL_SHARE, 0, stressed).astype(int).clip(0, len(self.cases) - 1)
        return Runs(starts, (member * self.simulator.member_count).astype(int), self.cases[cases])

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> Outcome:
        runs = self.choose(slots, seeds)
        self.simulator.begin(slots, runs)
        self.left[slots] = np.minimum(self.recording.left[runs.starts], self.length)
        return self._outcome(slots, self.regulator.start(*self._rows(slots)), np.zeros(len(slots)))

    def step(self, slots: np.ndarray, actions: np.ndarray) -> Outcome:
        memory = Memory(*(column[slots] for column in self.memory))
        reward, _ = self.simulator.step(slots, self.regulator.move(memory, actions))
        self.left[slots] -= 1
        return self._outcome(slots, self.regulator.follow(memory, *self._rows(slots)), reward)

    def _rows(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, width = self.simulator.lanes.rows[slots], len(self.regulator.used)
        return rows[:, :width], rows[:, width:]

    def _outcome(self, slots: np.ndarray, memory: Memory, reward: np.ndarray) -> Outcome:
        for column, new in zip(self.memory, memory, strict=True):
            column[slots] = new
        return Outcome.plain(self.regulator.features(memory), reward, self.left[slots] <= 0)

    def close(self) -> None:
        pass


class TrainingEnvs(ModelEnvs):
    def choose(self, slots: np.ndarray, seeds: np.ndarray) -> Runs:
        start, member, case, kind = seeding.uniform(seeds, np.arange(4)[:, None])
        recording, setpoints = self.recording, self.recording.objective.setpoints
        later = np.minimum(self.starts + self.length // 4, len(recording.steps) - 1)
        values = recording.rows[:, setpoints]
        steps_ahead = self.starts[(values[later] != values[self.starts]).any(1)]
        starts = self.starts[(start * len(self.starts)).astype(int)]
        if len(steps_ahead):
            shortly_before = steps_ahead[(start * len(steps_ahead)).astype(int)]
            starts = np.where(kind < BEFORE_A_STEP, shortly_before, starts)
        return self._runs(starts, member, case)


class CheckEnvs(ModelEnvs):
    """Every check plays the same episodes, so that luck does not choose the best policy."""

    def __init__(
        self, trials: Trials, regulator: Regulator, slots: int, length: int, episodes: int
    ) -> None:
        super().__init__(trials, regulator, slots, length)
        self.episodes = episodes

    def choose(self, slots: np.ndarray, seeds: np.ndarray) -> Runs:
        numbers = slots % self.episodes
        starts = self.starts[(2 * numbers + 1) * len(self.starts) // (2 * self.episodes)]
        return self._runs(starts, *seeding.uniform(numbers, np.arange(2)[:, None]))
