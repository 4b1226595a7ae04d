"""Plays the log again in a model, with other moves of the actuators.

Only the effect of the departures from the logged moves is simulated, and added to the logged
readings. So the loads and the noise are the real ones, and the logged moves give back the log.
A *lane* is one run. Many go side by side.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nfq.base.jit import Bools, Doubles, Ints, entry, kernel
from nfq.policy.plant.curve import Curve, along
from nfq.sources.plant import bands
from nfq.sources.plant.model import Model
from nfq.sources.plant.objective import Costs
from nfq.sources.plant.valves import follow

LATE, GAIN, BACKLASH, RIVAL = range(4)  # the fields of a `Case`

# From the lanes' rows, with the actuators where they stand, and their steps, to new positions.
Control = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Runs(NamedTuple):
    """Each has an entry for each lane."""

    starts: np.ndarray  # steps of the log
    members: np.ndarray
    cases: np.ndarray  # [lanes, 4]

    def tiled(self, times: int) -> "Runs":
        return Runs(*(np.concatenate([column] * times) for column in self))


class _Plant(NamedTuple):
    after: Doubles  # [steps, row], the log's
    works: Bools
    effects: Doubles  # [models, steps, actuators], the log's
    levels: Doubles  # [steps, outputs], the log's readings after each step, on the linear scale
    columns: Ints  # the outputs'
    sane: Doubles  # [2, outputs], on the linear scale
    actuator_curves: Doubles  # [actuators, 2, knots]
    sensor_curves: Doubles  # [outputs, 2, knots], from the linear scale to the reading
    a: Doubles  # [models, outputs, poles]
    b: Doubles  # [models, outputs, actuators, lags]
    taps: Ints  # [models, outputs, actuators, 2], the lags at which b begins and ends
    rates: Doubles  # of the filters that part the bands
    factors: Doubles  # [members, outputs, actuators, bands]


class _Lanes(NamedTuple):
    rows: Doubles  # [lanes, row]
    steps: Ints
    members: Ints
    cases: Doubles
    valves: Doubles  # [lanes, actuators, 3]
    stems: Doubles  # [lanes, actuators, 2], and their last moves
    pivots: Doubles  # [lanes, actuators], the effect that a change of gain leaves as it is
    effects: Doubles  # [lanes, actuators, ring], each at its step's place in the ring
    # The effect that arrives, less the log's: through each of those filters, and times the factors.
    slow_departures: Doubles  # [lanes, actuators, rates]
    departures: Doubles  # [lanes, outputs, actuators, ring]
    responses: Doubles  # [lanes, outputs, ring], the readings' departures


class Simulator:
    """`factors` are its *members*, as `bands.draw_factors` gives them.

    `rivals` are models with other valves and dynamics, which a case may ask for.
    """

    def __init__(
        self, model: Model, factors: np.ndarray, most_late: int = 0, rivals: Sequence[Model] = ()
    ) -> None:
        self.model, self.recording, self.member_count = model, model.recording, len(factors)
        models, columns = [model, *rivals], [output.column for output in model.outputs]
        self.stems = np.stack([x.stems() for x in models])
        self.valves = np.array([x.valves for x in models])
        sensors = [output.curve for output in model.outputs]
        poles = max(output.dynamics.orders.poles for x in models for output in x.outputs)
        shape = len(models), len(columns), len(model.valves)
        a, b = np.zeros((*shape[:2], poles)), np.zeros((*shape, model.lags))
        taps = np.zeros((*shape, 2), np.int64)
        for rival, at, actuator in np.ndindex(shape):
            dynamics = models[rival].outputs[at].dynamics
            lags = dynamics.orders.taps[actuator]
            a[rival, at, : len(dynamics.a)] = dynamics.a
            b[rival, at, actuator, : lags.stop] = dynamics.b(actuator)
            taps[rival, at, actuator] = lags.start, lags.stop
        self.ring = 2 ** max(poles, most_late, int(taps.max())).bit_length()
        self.plant = _Plant(
            after=np.ascontiguousarray(self.recording.after),
            works=self.recording.works,
            effects=np.stack([x.effects() for x in models]),
            levels=along(sensors, self.recording.after[:, columns]),
            columns=np.array(columns),
            sane=along(sensors, self.recording.sane[:, columns]),
            actuator_curves=_table(list(model.curves)),
            sensor_curves=_table([curve.inverse for curve in sensors]),
            a=a,
            b=b,
            taps=taps,
            rates=bands.RATES,
            factors=np.ascontiguousarray(factors),
        )

    def open(self, count: int) -> None:
        actuators, outputs = len(self.model.valves), len(self.model.outputs)
        self.lanes = _Lanes(
            rows=np.zeros((count, self.recording.rows.shape[1])),
            steps=np.zeros(count, np.int64),
            members=np.zeros(count, np.int64),
            cases=np.zeros((count, 4)),
            valves=np.zeros((count, actuators, 3)),
            stems=np.zeros((count, actuators, 2)),
            pivots=np.zeros((count, actuators)),
            effects=np.zeros((count, actuators, self.ring)),
            slow_departures=np.zeros((count, actuators, len(bands.RATES))),
            departures=np.zeros((count, outputs, actuators, self.ring)),
            responses=np.zeros((count, outputs, self.ring)),
        )

    def begin(self, at: np.ndarray, runs: Runs) -> None:
        """Those lanes take over from the logged controller."""
        lanes, recording, starts = self.lanes, self.recording, runs.starts
        before = starts - (recording.age[starts] > 0)
        lanes.rows[at] = recording.rows[starts]
        lanes.rows[at, recording.objective.positions] = recording.positions[before]
        lanes.steps[at], lanes.members[at], lanes.cases[at] = runs
        rivals = runs.cases[:, RIVAL].astype(int)
        valves = self.valves[rivals]
        valves[..., 0] += runs.cases[:, [BACKLASH]] * 2 * recording.objective.actuators.half_range
        lanes.valves[at] = valves
        stems = self.stems[rivals, before]
        lanes.stems[at] = np.stack([stems, stems - self.stems[rivals, before - 1]], 2)
        lanes.pivots[at] = self.plant.effects[rivals, before]
        past = starts[:, None] - 1 - np.arange(self.ring)
        firsts = (starts - recording.age[starts])[:, None]
        logged = self.plant.effects[rivals[:, None], np.maximum(past, firsts)]
        lanes.effects[at[:, None], :, past % self.ring] = logged
        lanes.slow_departures[at] = lanes.departures[at] = lanes.responses[at] = 0

    def step(self, at: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, Costs]:
        """Returns the rewards, and their parts."""
        recording, lanes = self.recording, self.lanes
        steps, before = lanes.steps[at], lanes.rows[at]
        rows = before.copy()
        rows[:, recording.objective.positions] = positions
        _step(self.plant, lanes, at, rows)
        return recording.reward(steps, before, rows, lanes.rows[at])

    def play(self, runs: Runs, length: int, control: Control) -> np.ndarray:
        """[lanes], the total cost of each run, which also ends with its stretch of the log."""
        at, left = np.arange(len(runs.starts)), self.recording.left[runs.starts]
        self.open(len(at))
        self.begin(at, runs)
        costs = np.zeros(len(at))
        for step in range(min(length, left.max())):
            reward, _ = self.step(at, control(self.lanes.rows, self.lanes.steps))
            costs -= np.where(step < left, reward, 0)
        return costs


def _table(curves: list[Curve]) -> np.ndarray:
    """With as many knots for each. The last is repeated."""
    most = max(len(curve.knots) for curve in curves)
    return np.array([np.pad(x, [(0, 0), (0, most - len(x.knots))], mode="edge") for x in curves])


@kernel
def _along(curves: Doubles, at: int, x: float) -> float:
    piece, last = 0, curves.shape[2] - 1
    while x > curves[at, 0, piece + 1] and curves[at, 0, piece + 1] < curves[at, 0, last]:
        piece += 1
    rise = curves[at, 1, piece + 1] - curves[at, 1, piece]
    run = curves[at, 0, piece + 1] - curves[at, 0, piece]
    return curves[at, 1, piece] + rise / run * (x - curves[at, 0, piece])


@kernel
def _by_bands(signal: float, slow: Doubles, factors: Doubles) -> float:
    total = factors[len(slow)] * signal
    for band in range(len(slow)):
        total += (factors[band] - factors[band + 1]) * slow[band]
    return total


@entry
def _step(plant: _Plant, lanes: _Lanes, at: Ints, rows: Doubles) -> None:
    actuators, wrap = lanes.pivots.shape[1], lanes.effects.shape[2] - 1
    first_actuator = rows.shape[1] - actuators
    for n in range(len(at)):
        lane = at[n]
        step, member, case = lanes.steps[lane], lanes.members[lane], lanes.cases[lane]
        rival = int(case[RIVAL])
        for column in range(rows.shape[1]):
            is_reading = column < first_actuator
            lanes.rows[lane, column] = plant.after[step, column] if is_reading else rows[n, column]

        for actuator in range(actuators):
            stem, command = lanes.stems[lane, actuator], rows[n, first_actuator + actuator]
            stem[1] = follow(lanes.valves[lane, actuator], command, stem[0], stem[1])
            stem[0] += stem[1]
            effects, pivot = lanes.effects[lane, actuator], lanes.pivots[lane, actuator]
            effects[step & wrap] = _along(plant.actuator_curves, actuator, stem[0])
            arriving = pivot + case[GAIN] * (effects[(step - int(case[LATE])) & wrap] - pivot)
            departure = arriving - plant.effects[rival, step, actuator]
            if not plant.works[step]:
                departure = 0.0
            slow = lanes.slow_departures[lane, actuator]
            for band in range(len(slow)):
                slow[band] += plant.rates[band] * (departure - slow[band])
            for output in range(len(plant.columns)):
                scaled = _by_bands(departure, slow, plant.factors[member, output, actuator])
                lanes.departures[lane, output, actuator, step & wrap] = scaled

        for output in range(len(plant.columns)):
            past, a = lanes.responses[lane, output], plant.a[rival, output]
            response = 0.0
            for lag in range(len(a)):
                response += a[lag] * past[(step - 1 - lag) & wrap]
            for actuator in range(actuators):
                b, taps = plant.b[rival, output, actuator], plant.taps[rival, output, actuator]
                departures = lanes.departures[lane, output, actuator]
                for lag in range(taps[0], taps[1]):
                    response += b[lag] * departures[(step - lag) & wrap]
            logged = plant.levels[step, output]
            level = min(max(logged + response, plant.sane[0, output]), plant.sane[1, output])
            past[step & wrap] = level - logged
            if response:  # or rounding would take a reading that is at its limit across it
                lanes.rows[lane, plant.columns[output]] = _along(plant.sensor_curves, output, level)
        lanes.steps[lane] = min(step + 1, len(plant.works) - 1)
