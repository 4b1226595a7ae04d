"""A model's step responses, in an engineer's terms."""

from typing import NamedTuple

import numpy as np

from nfq.sources.plant.model import Model

STEPS = 600
HORIZONS = 8, 100
STILL_RISING = 1.6  # an integrator's response doubles in the second half


class Response(NamedTuple):
    """Times are in rows. Where a curve bends it, the gain is that at the log's median."""

    gain: float  # for an integrator, in each row
    dead_time: float
    time_constant: float | None  # None for an integrator

    @property
    def horizon(self) -> float:
        """The time to two thirds of the response."""
        return self.dead_time + (self.time_constant or 2 * self.dead_time + HORIZONS[0])


def curve_of(model: Model, column: int, actuator: int) -> np.ndarray:
    """[STEPS]: the reading in each row after a step of 1 in the actuator."""
    valve, position = model.curves[actuator], np.median(model.recording.positions[:, actuator])
    output = model.output(column)
    scale = valve.slopes[valve.piece(position)] * np.median(model.units(output))
    with np.errstate(over="ignore", invalid="ignore"):
        return scale * np.nan_to_num(output.dynamics.step_response(actuator, STEPS)).clip(
            -1e30, 1e30
        )


def describe(values: np.ndarray, dead_rows: int) -> Response:
    """By the times to 28% and 63% (Smith, 1972), which is exact for a first-order lag."""
    if not values.any():
        return Response(0.0, 0.0, 0.0)
    if abs(values[-1]) > STILL_RISING * abs(values[STEPS // 2]):
        first, last = dead_rows + 20, dead_rows + 40
        slope = (values[last] - values[first]) / (last - first)
        return Response(
            float(slope), float(np.clip(first + 1 - values[first] / slope, 0, first)), None
        )
    shares = np.maximum.accumulate(np.append(0, values / values[-1]))
    early, late = np.interp(-np.expm1([-1 / 3, -1]), shares, np.arange(STEPS + 1))
    time_constant = 1.5 * (late - early)
    return Response(float(values[-1]), float(max(late - time_constant, 0)), float(time_constant))


def find_responses(model: Model) -> list[list[Response]]:
    """[actuators][tracked]."""

    def of(actuator: int, column: int) -> Response:
        dynamics = model.output(column).dynamics
        values = curve_of(model, column, actuator)
        return describe(values, dynamics.orders.taps[actuator].stop)

    tracked = [target.column for target in model.recording.objective.tracked]
    return [[of(actuator, column) for column in tracked] for actuator in range(len(model.valves))]


def horizon_of(responses: list[list[Response]]) -> int:
    return int(np.clip(np.ceil(max(x.horizon for row in responses for x in row)), *HORIZONS))
