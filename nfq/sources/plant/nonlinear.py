"""Adds friction and curves to a linear model, where they lower its one-step errors."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from nfq.policy.plant.curve import Curve
from nfq.sources.plant import armax
from nfq.sources.plant.model import Model
from nfq.sources.plant.orders import penalised, search
from nfq.sources.plant.valves import Valve

FRICTIONS = 0.005, 0.01, 0.015, 0.02, 0.03, 0.045, 0.07, 0.1  # of an actuator's range
RATES = 0.7, 0.45, 0.3, 0.2, 0.12, 0.07  # of its largest move in the log
FINER = (0.8, 1.25), (0.9, 1.1)
PIECES = 6
TAIL = 0.005  # of the log's rows, which lie beyond a curve's first and last knots
STEEPEST = 5  # the most that a piece's slope may differ from the mean, as a factor
SMOOTHNESS = 30  # the cost of a factor e between neighbouring slopes, in squared innovations
NUDGE = 1e-3
# What an addition must gain, as the number of rows times the fall in the logarithm of the loss.
WORTH_IT, CONFIRMED = 30, 10
# A real limit to the rate shows in the largest moves, and most of those follow a setpoint's step.
# A false one frees the small moves to learn the controller. If in doubt, it is left to a rival.
RATE_SHARE = 0.5
NOTICEABLE = 4
HOPELESS = 40  # the loss, in the same units, at which a search ends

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
        model = _if_worth_it(model, _with_valve(model, actuator, column), column)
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


def _if_worth_it(model: Model, rival: Model, column: int, share: float = 0.0) -> Model:
    """A large reaction of the controller foretells a lasting load, and a false nonlinearity can
    exploit that. So it must also hold where the moves come from the setpoints, and make that
    share of its savings there."""
    errors, rivals = (x.errors(x.output(column)) for x in (model, rival))

    def gain(rows: np.ndarray) -> float:
        return rows.sum() * np.log(
            armax.mean_square(errors, rows) / armax.mean_square(rivals, rows)
        )

    after_steps = model.after_setpoint_steps
    is_worth_it = gain(model.counted) > WORTH_IT and gain(after_steps) > CONFIRMED
    savings = np.square(errors) - np.square(rivals)
    has_its_share = savings[after_steps].sum() > share * savings[model.counted].sum()
    return rival if is_worth_it and has_its_share else model


def _searched(model: Model, column: int) -> Model:
    output = model.output(column)
    dynamics = search(model.series(output), model.lags, output.dynamics)
    return model.with_output(replace(output, dynamics=dynamics))


def _refitted(model: Model, actuator: int, valve: Valve, columns: Iterable[int]) -> Model:
    """With a new dead time too, since a linear model takes a valve's faults for one."""
    model = replace(model, valves=_with(model.valves, actuator, valve))
    for column in columns:
        model = _searched(model, column)
    return model


def _penalised(model: Model, columns: Iterable[int]) -> float:
    return sum(penalised(x.dynamics, model.series(x)) for x in map(model.output, columns))


def valve_variants(
    model: Model, actuator: int, field: str, values: Iterable[float], columns: list[int]
) -> Iterator[tuple[Model, float]]:
    """With each value in the valve, and how much worse each fits, until that is hopeless."""
    start = _penalised(model, columns)
    for value in values:
        valve = model.valves[actuator]._replace(**{field: value})
        variant = _refitted(model, actuator, valve, columns)
        misfit = _penalised(variant, columns) - start
        yield variant, misfit
        # Too little backlash can fit worse than none.
        if misfit > HOPELESS and field != "backlash":
            return


def frictions(model: Model, actuator: int) -> np.ndarray:
    return 2 * model.recording.objective.actuators.half_range[actuator] * np.array(FRICTIONS)


def rates(model: Model, actuator: int) -> np.ndarray:
    return model.recording.largest_moves[actuator] * np.array(RATES)


def _with_valve(model: Model, actuator: int, column: int) -> Model:
    if model.recording.levels[actuator] is not None:
        return model

    def best_of(model: Model, field: str, values: Iterable[float]) -> Model:
        variants = valve_variants(model, actuator, field, values, [column])
        best, misfit = min(variants, key=lambda variant: variant[1])
        if field == "rate" and model.valves[actuator].rate == np.inf:
            return _if_worth_it(model, best, column, RATE_SHARE)
        return best if misfit < -NOTICEABLE else model

    model = best_of(model, "backlash", frictions(model, actuator))
    model = best_of(model, "rate", rates(model, actuator))
    model = best_of(model, "stiction", frictions(model, actuator)[:5])
    for factors, field in itertools.product(FINER, Valve._fields):
        if 0 < (value := getattr(model.valves[actuator], field)) < np.inf:
            for factor in factors:
                model = best_of(model, field, [value * factor])
    return model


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
