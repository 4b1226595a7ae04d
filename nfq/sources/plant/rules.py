"""The controllers that a policy is set beside: the logged one, and a PID."""

import itertools
from typing import NamedTuple

import numpy as np

from nfq.policy.plant.regulator import nearest_settings
from nfq.sources.plant import armax
from nfq.sources.plant.recording import Recording
from nfq.sources.plant.simulator import Control

LAGS = 4


def _errors(recording: Recording, rows: np.ndarray) -> np.ndarray:
    return np.column_stack([x.value(rows) - rows[:, x.column] for x in recording.objective.tracked])


class Logger:
    """The logged controller, as a linear rule that is fitted to its moves.

    It makes the logged moves, and answers any departure from the log by the rule. What the rule
    does not explain, such as an operator's moves, thus stays as it was.
    """

    def __init__(self, recording: Recording) -> None:
        self.recording, objective = recording, recording.objective
        self.tracked = [target.column for target in objective.tracked]
        self.moves = recording.positions - recording.positions[recording.log.previous]
        changes = recording.rows - recording.rows[recording.log.previous]
        answered = [_errors(recording, recording.rows)]
        answered += [_past(changes[:, self.tracked], range(LAGS)), _past(self.moves, range(1, 3))]
        others = _past(changes[:, objective.given], range(LAGS))
        x, count = np.hstack([*answered, others]), sum(part.shape[1] for part in answered)
        self.weights = np.zeros((count, objective.actuators.width))
        for at, moves in enumerate(self.moves.T):
            rows = recording.is_free(at, LAGS)
            if moves[rows].any():
                weights = armax.solve(x[rows].T @ x[rows], x[rows].T @ moves[rows])
                self.weights[:, at] = weights[:count]
        self.switches = [self._switch(at) for at in range(objective.actuators.width)]

    def _switch(self, at: int) -> tuple[int, float, float] | None:
        """For an actuator with a few settings: the tracked column that it answers, and the errors
        at which it goes up and down."""
        moves, errors = self.moves[:, at], _errors(self.recording, self.recording.rows)
        if self.recording.levels[at] is None:
            return None
        ups, downs = errors[moves > 0], errors[moves < 0]
        distinctness = np.abs(ups.mean(0) - downs.mean(0)) / (ups.std(0) + downs.std(0) + 1e-30)
        column = int(distinctness.argmax())
        ups, downs = ups[:, column], downs[:, column]
        share = 0.1 if np.median(ups) > np.median(downs) else 0.9  # it is past them as it switches
        return column, float(np.quantile(ups, share)), float(np.quantile(downs, 1 - share))

    def control(self) -> Control:
        recording, objective = self.recording, self.recording.objective
        low, high = objective.actuators.low, objective.actuators.high
        departures: list[np.ndarray] = []  # of the tracked readings, newest first
        answers: list[np.ndarray] = []  # the moves' departures
        held: np.ndarray | None = None

        def control(rows: np.ndarray, steps: np.ndarray) -> np.ndarray:
            nonlocal held
            positions = rows[:, objective.positions]
            if held is None:
                departures.extend([np.zeros((len(rows), len(self.tracked)))] * LAGS)
                answers.extend([np.zeros_like(positions)] * 2)
                held = np.tile(recording.dwells, (len(rows), 1))
            departures.insert(0, (rows - recording.rows[steps])[:, self.tracked])
            changes = [new - old for new, old in itertools.pairwise(departures)]
            answer = np.hstack([-departures[0], *changes, *answers]) @ self.weights
            wanted = positions + self.moves[steps] + answer
            for at, switch in enumerate(self.switches):
                if switch:
                    wanted[:, at] = self._switched(at, *switch, rows)
            wanted = np.where(recording.works[steps, None], wanted, recording.positions[steps])
            moved = nearest_settings(
                wanted.clip(low, high), positions, held, recording.levels, recording.dwells
            )
            held = np.where(moved == positions, held, 0) + 1
            answers.insert(0, moved - positions - self.moves[steps])
            del departures[LAGS:], answers[2:]
            return moved

        return control

    def _switched(
        self, at: int, column: int, up: float, down: float, rows: np.ndarray
    ) -> np.ndarray:
        recording, way = self.recording, np.sign(up - down)
        error = _errors(recording, rows)[:, column]
        position = rows[:, recording.objective.positions][:, at]
        step = recording.largest_moves[at]
        raised = np.where(way * (error - up) >= 0, position + step, position)
        return np.where(way * (error - down) <= 0, position - step, raised)


def _past(columns: np.ndarray, lags: range) -> np.ndarray:
    """[N, lags * columns], the newest first."""
    return np.hstack([np.roll(columns, lag, 0) for lag in lags])


class Pid(NamedTuple):
    """One loop for each actuator, in the standard form. Times are in rows.

    The derivative is the measurement's, filtered over half of its time. In a search, the last
    three have a row for each lane.
    """

    pairs: list[int]  # for each actuator, the number of the tracked column that it serves
    gain: np.ndarray  # actuator units for each unit of error
    integral_time: np.ndarray
    derivative_time: np.ndarray

    def control(self, recording: Recording) -> Control:
        """An actuator with a few settings takes the one that is nearest to the output."""
        objective = recording.objective
        low, high, most = objective.actuators.low, objective.actuators.high, objective.max_move
        columns = [objective.tracked[pair].column for pair in self.pairs]
        last: tuple[np.ndarray, ...] = ()

        def control(rows: np.ndarray, _: np.ndarray) -> np.ndarray:
            nonlocal last
            error, reading = _errors(recording, rows)[:, self.pairs], rows[:, columns]
            positions = rows[:, objective.positions].copy()
            at_rest = error, reading, np.zeros_like(error), positions, recording.min_dwell
            old_error, old_reading, old_slope, output, held = last or at_rest
            slope = old_slope + (reading - old_reading - old_slope) / (1 + self.derivative_time / 2)
            move = error - old_error + error / self.integral_time
            move -= self.derivative_time * (slope - old_slope)
            output = (output + (self.gain * move).clip(-most, most)).clip(low, high)
            held = np.broadcast_to(held, output.shape)
            moved = nearest_settings(
                output, positions, held, recording.settings, recording.min_dwell
            )
            last = error, reading, slope, output, np.where(moved == positions, held, 0) + 1
            return moved

        return control
