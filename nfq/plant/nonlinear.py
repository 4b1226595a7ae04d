"""Adds friction and curves to a linear model, where they lower its one-step errors."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from nfq.model.curve import Curve
from nfq.plant import armax
from nfq.plant.model import Model
from nfq.plant.valves import Valve

FRICTIONS = 0.0025, 0.005, 0.01, 0.015, 0.02, 0.03, 0.045, 0.07  # of an actuator's range
RATES = 0.7, 0.5, 0.35, 0.25, 0.17, 0.12, 0.08, 0.05  # of its largest move in the log
FINER = 0.7, 0.85, 1.2, 1.4
PIECES = 6
TAIL = 0.005  # of the log's rows, which lie beyond a curve's first and last knots
STEEPEST = 5  # the most that a piece's slope may differ from the mean, as a factor
SMOOTHNESS = 30  # the cost of a factor e between neighbouring slopes, in squared innovations
NUDGE = 1e-3
# What an addition must gain, as the number of rows times the fall in the logarithm of the loss.
WORTH_IT, CONFIRMED = 30, 10
NOTICEABLE = 4

Bend = Callable[[Model, Curve], Model]


def improve(model: Model, actuator: int, column: int) -> Model:
    """By the measurement that answers that actuator most."""

    def bend_actuator(model: Model, curve: Curve) -> Model:
        return replace(model, curves=_with(model.curves, actuator, curve))

    def bend_sensor(model: Model, curve: Curve) -> Model:
        return model.with_output(replace(model.output(column), curve=curve))

    recording = model.recording
    for _ in range(2):  # either may hide the other
        start = model
        model = _if_worth_it(model, _searched(_with_valve(model, actuator, column), column), column)
        commands, readings = recording.positions[:, actuator], recording.rows[:, column]
        bent = [
            _with_curve(model, column, model.curves[actuator], commands, bend_actuator),
            _with_curve(model, column, model.output(column).curve, readings, bend_sensor),
        ]
        best = min(bent, key=lambda x: x.loss(x.output(column)))
        model = _if_worth_it(model, _searched(best, column), column)
        if model is start:
            break
    return model


def _with(items: tuple, at: int, item: object) -> tuple:
    return (*items[:at], item, *items[at + 1 :])


def _if_worth_it(model: Model, rival: Model, column: int) -> Model:
    """A large reaction of the controller foretells a lasting load, and a false nonlinearity can
    exploit that. So it must also hold where the moves come from the setpoints."""
    errors, rivals = (x.errors(x.output(column)) for x in (model, rival))

    def gain(rows: np.ndarray) -> float:
        return rows.sum() * np.log(
            armax.mean_square(errors, rows) / armax.mean_square(rivals, rows)
        )

    is_worth_it = gain(model.counted) > WORTH_IT and gain(model.after_setpoint_steps) > CONFIRMED
    return rival if is_worth_it else model


def _searched(model: Model, column: int) -> Model:
    output = model.output(column)
    dynamics = armax.search(model.series(output), model.lags, output.dynamics)
    return model.with_output(replace(output, dynamics=dynamics))


def _with_valve(model: Model, actuator: int, column: int) -> Model:
    output, commands = model.output(column), model.recording.positions[:, actuator]
    if model.recording.levels[actuator] is not None:
        return model
    # A linear model has taken the friction for dead time, so that is left some room.
    taps = output.dynamics.orders.taps[actuator]
    orders = output.dynamics.orders.with_taps(actuator, range(max(taps.start - 2, 0), taps.stop))
    series = model.series(output)

    def loss(valve: Valve, rows: np.ndarray) -> float:
        effect = model.curves[actuator](valve.stems(commands))
        series.inputs[:, actuator] = np.diff(effect, prepend=effect[0])
        errors = armax.fit(series, orders, output.dynamics, steps=2).innovations(series)
        return armax.mean_square(errors, rows)

    def best_of(valve: Valve, field: str, values: Iterable[float]) -> Valve:
        rows = model.after_setpoint_steps if field == "rate" else model.counted
        losses = {
            x: loss(x, rows) for x in {valve, *(valve._replace(**{field: x}) for x in values)}
        }
        best = min(losses, key=losses.__getitem__)
        return best if rows.sum() * np.log(losses[valve] / losses[best]) > NOTICEABLE else valve

    whole = 2 * model.recording.objective.actuators.half_range[actuator]
    frictions = whole * np.array([0, *FRICTIONS])
    valve = best_of(model.valves[actuator], "backlash", frictions)
    valve = best_of(valve, "rate", model.recording.largest_moves[actuator] * np.array(RATES))
    valve = best_of(valve, "stiction", frictions[:6])
    for field, value in [*valve._asdict().items()]:
        valve = best_of(valve, field, value * np.array(FINER))
    return replace(model, valves=_with(model.valves, actuator, valve))


def _with_curve(model: Model, column: int, curve: Curve, values: np.ndarray, bend: Bend) -> Model:
    """Gauss and Newton's method on the logarithms of the curve's slopes."""
    low, high = np.quantile(values[model.counted], [TAIL, 1 - TAIL])
    knots = np.linspace(low, high, PIECES + 1)
    if len(np.unique(values)) < 3 * PIECES or not np.diff(knots.astype(np.float32)).all():
        return model

    def errors_with(model: Model, logs: np.ndarray) -> np.ndarray:
        bent = bend(model, Curve.of_slopes(knots, np.exp(logs)))
        return bent.errors(bent.output(column))

    logs = np.zeros(PIECES) if curve.is_straight else np.log(curve.slopes)
    differences = np.diff(np.eye(PIECES), axis=0)
    for _ in range(5):
        output, errors = model.output(column), errors_with(model, logs)
        slopes = [(errors - errors_with(model, logs + x)) / NUDGE for x in NUDGE * np.eye(PIECES)]
        linear, _ = armax.linearised(model.series(output), output.dynamics.orders, output.dynamics)
        x = np.column_stack([*slopes, model.units(output)[:, None] * linear])
        squares, products = x.T @ x, x.T @ errors
        penalty = model.loss(output) * (SMOOTHNESS * differences.T @ differences + 1e6)
        squares[:PIECES, :PIECES] += penalty  # its second part holds the mean, which b also sets
        products[:PIECES] -= penalty @ logs
        change = armax.solve(squares, products)[:PIECES].clip(-1, 1)
        logs = (logs + change).clip(-np.log(STEEPEST), np.log(STEEPEST))

        bent = bend(model, Curve.of_slopes(knots, np.exp(logs)))
        output = bent.output(column)
        dynamics = armax.fit(bent.series(output), output.dynamics.orders, output.dynamics, steps=3)
        bent = bent.with_output(replace(output, dynamics=dynamics))
        if _if_worth_it(model, bent, column) is model and np.abs(change).max() < 0.3:
            break
        model = bent
    return model
