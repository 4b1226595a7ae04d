"""A plant's model: each actuator's valve and curve, linear dynamics, and each sensor's curve."""

from dataclasses import dataclass, replace

import numpy as np

from nfq.policy.plant.curve import Curve, along
from nfq.sources.plant import armax
from nfq.sources.plant.armax import Armax, Series
from nfq.sources.plant.recording import Recording
from nfq.sources.plant.valves import Valve


@dataclass(frozen=True)
class Output:
    """One measurement. Its inputs are the actuators, and then `loads`."""

    column: int
    curve: Curve  # from a reading to the scale on which the plant is linear
    dynamics: Armax
    loads: tuple[int, ...] = ()  # columns that affect it, and that the actuators do not affect


@dataclass(frozen=True)
class Model:
    recording: Recording
    lags: int  # the most past rows that any of its forms may read
    valves: tuple[Valve, ...]
    curves: tuple[Curve, ...]  # from each stem's position to its effect
    outputs: tuple[Output, ...] = ()

    @property
    def counted(self) -> np.ndarray:
        return self.recording.rows_at_work >= self.lags

    @property
    def after_setpoint_steps(self) -> np.ndarray:
        """The rows in which the actuators move for a reason other than the loads. Or else all."""
        recording = self.recording
        setpoints = recording.rows[:, recording.objective.setpoints]
        has_stepped = np.diff(setpoints, axis=0, prepend=setpoints[:1]).any(1)
        last_step = np.maximum.accumulate(np.where(has_stepped, recording.steps, -self.lags))
        rows = self.counted & (recording.steps - last_step < self.lags)
        return rows if rows.any() else self.counted

    @property
    def bend(self) -> float:
        """The largest ratio between two slopes of one curve."""
        curves = [*self.curves, *(output.curve for output in self.outputs)]
        return max(float(curve.slopes.max() / curve.slopes.min()) for curve in curves)

    def stems(self) -> np.ndarray:
        """[steps, actuators], in the log."""
        commands = self.recording.positions.T
        return np.column_stack(list(map(Valve.stems, self.valves, commands)))

    def effects(self) -> np.ndarray:
        return along(list(self.curves), self.stems())

    def output(self, column: int) -> Output:
        return next(output for output in self.outputs if output.column == column)

    def with_output(self, output: Output) -> "Model":
        by_column = {x.column: x for x in (*self.outputs, output)}
        return replace(self, outputs=tuple(by_column.values()))

    def series(self, output: Output) -> Series:
        rows, after = self.recording.rows, self.recording.after
        known = np.hstack([self.effects(), rows[:, list(output.loads)]])
        changes = output.curve(after[:, output.column]) - output.curve(rows[:, output.column])
        return Series(changes, np.diff(known, axis=0, prepend=known[:1]), self.counted)

    def innovations(self, output: Output) -> np.ndarray:
        return output.dynamics.innovations(self.series(output))

    def units(self, output: Output) -> np.ndarray:
        """[steps]: the change in the reading for a change of 1 on the linear scale."""
        return 1 / output.curve.slopes[output.curve.piece(self.recording.rows[:, output.column])]

    def errors(self, output: Output) -> np.ndarray:
        """[steps], the one-step errors of the reading."""
        return self.units(output) * self.innovations(output)

    def loss(self, output: Output) -> float:
        return armax.mean_square(self.errors(output), self.counted)
