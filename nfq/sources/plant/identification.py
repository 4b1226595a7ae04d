"""Fits the model that a controller is trained in, and the other forms that judge it."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nfq.policy.plant.curve import Curve
from nfq.sources.plant import armax, nonlinear
from nfq.sources.plant.armax import Armax, Orders
from nfq.sources.plant.model import Model, Output
from nfq.sources.plant.orders import MOST_POLES, search
from nfq.sources.plant.recording import Recording, TooFewRows
from nfq.sources.plant.valves import Valve

MOST_LAGS = 36
ROWS_FOR_A_WEIGHT = 8
# The share of a measurement's one-step error that another column must explain, to be read at all.
LOAD_PAYS = 0.01
MOST_LOADS = 4  # such columns, for one measurement
SCREENED_LAGS = 24
BY_LUCK = 15  # twice the log of a likelihood ratio. Logs of pure noise reach about 10.


def identify(recording: Recording, columns: list[int]) -> Model:
    """With an output for each measurement that has a cost, and for each of those columns."""
    actuators = recording.positions.T
    valves, curves = (Valve(),) * len(actuators), tuple(map(Curve.straight, actuators))
    model = Model(recording, _lags(recording), valves, curves)
    watched = recording.objective.watched
    for column in watched:
        model = model.with_output(_linear(model, column))
        model = _with_loads(model, column)
    for actuator in range(len(actuators)):
        answers = [_answer(model, model.output(column), actuator) for column in watched]
        if max(answers):
            model = nonlinear.improve(model, actuator, watched[int(np.argmax(answers))])
    if len(watched) > 1:  # some were fitted before the valves and the curves were known
        for output in model.outputs:
            dynamics = search(model.series(output), model.lags, output.dynamics)
            model = model.with_output(replace(output, dynamics=dynamics))
    for column in sorted(set(columns) - {output.column for output in model.outputs}):
        model = model.with_output(_linear(model, column))
    return model


def _lags(recording: Recording) -> int:
    """As many as leave most of the rows, and enough of them."""
    inputs = recording.objective.actuators.width + 1
    for lags in MOST_LAGS, 24, 16, 8, 4, 2:
        rows = (recording.rows_at_work >= lags).sum()
        weights = MOST_POLES + armax.NOISE_ORDER + inputs * lags
        if rows >= max(ROWS_FOR_A_WEIGHT * weights, recording.works.sum() / 2):
            return lags
    if rows >= 2 * weights:
        return lags
    stretches = int((recording.age == 0).sum())
    raise TooFewRows(
        f"The log supports no model: {len(recording.steps):,} transitions in {stretches:,} "
        "unbroken stretches are too few. Give a longer log, or one with fewer breaks "
        "(data.missing=hold)."
    )


def _linear(model: Model, column: int) -> Output:
    curve = Curve.straight(model.recording.rows[:, column])
    return _refitted(model, Output(column, curve, Armax.blank(0)))


def _refitted(model: Model, output: Output) -> Output:
    return replace(output, dynamics=search(model.series(output), model.lags))


def _answer(model: Model, output: Output, actuator: int) -> float:
    """How much worse the one-step error is where that actuator is taken never to move."""
    series = model.series(output)
    series.inputs[:, actuator] = 0
    return float(np.log(output.dynamics.loss(series) / output.dynamics.loss(model.series(output))))


def has_effect(model: Model, actuator: int) -> bool:
    """Whether a tracked column answers it by more than the luckiest of many dead times would."""
    for target in model.recording.objective.tracked:
        output = model.output(target.column)
        series, dynamics = model.series(output), output.dynamics
        without = armax.fit(series, dynamics.orders.with_taps(actuator, armax.NO_EFFECT), dynamics)
        if series.counted.sum() * np.log(without.loss(series) / dynamics.loss(series)) > BY_LUCK:
            return True
    return False


def _with_loads(model: Model, column: int) -> Model:
    """Adds the columns that pay, one at a time, the most promising first."""
    objective = model.recording.objective
    others = sorted({*objective.measured, *objective.given_loads} - set(objective.watched))
    for _ in range(min(MOST_LOADS, len(others))):
        output = model.output(column)
        errors = model.innovations(output)
        promises = [_promise(model, output, errors, other) for other in others]
        if max(promises) < LOAD_PAYS / 2:
            break
        other = others.pop(int(np.argmax(promises)))
        if other in objective.given or not any(_linear(model, other).dynamics.orders.taps):
            larger = _refitted(model, replace(output, loads=(*output.loads, other)))
            if model.loss(larger) < (1 - LOAD_PAYS) * model.loss(output):
                model = model.with_output(larger)
    return model


def _promise(model: Model, output: Output, errors: np.ndarray, other: int) -> float:
    """The share of the innovations that a column's past changes explain, beyond luck."""
    values, rows = model.recording.rows[:, other], model.counted.sum()
    changes = np.diff(values, prepend=values[0])
    x = armax.lagged(changes, range(min(SCREENED_LAGS, model.lags)))
    x = armax.whitened(x, output.dynamics.c, model.counted)
    products = x.T @ errors
    explained = armax.solve(x.T @ x, products) @ products / (errors @ errors + 1e-300)
    return float(explained - 2 * x.shape[1] / rows)


def other_forms(model: Model) -> list[Model]:
    """For the verdict. The first has more poles, and a looser dead time. The others assume no dead
    time at all, so they are rough, and are kept only where they fit the log better."""

    def looser(orders: Orders, poles: int) -> Orders:
        taps = [range(max(x.start - 2, 0), min(x.stop + 2, model.lags)) for x in orders.taps]
        return Orders(orders.poles + poles, tuple(taps), orders.noise + 1)

    def free(poles: int, noise: int) -> Callable[[Orders], Orders]:
        return lambda orders: Orders(poles, (range(model.lags),) * len(orders.taps), noise)

    def form(change: Callable[[Orders], Orders]) -> Model:
        found = model
        for output in model.outputs:
            orders = change(output.dynamics.orders)
            near = output.dynamics.within(orders) if orders.noise else None
            dynamics = armax.fit(model.series(output), orders, near, steps=6)
            found = found.with_output(replace(output, dynamics=dynamics))
        return found

    def is_stable(form: Model) -> bool:
        pairs = zip(form.outputs, model.outputs, strict=True)
        return all(new.dynamics.is_as_stable_as(old.dynamics) for new, old in pairs)

    first = form(functools.partial(looser, poles=1))
    if not is_stable(first):
        first = form(functools.partial(looser, poles=0))
    rough = map(form, [free(model.lags, 0), free(min(6, model.lags), 3)])
    return [first, *(x for x in rough if _akaike(x) < _akaike(model) and is_stable(x))]


def _akaike(model: Model) -> float:
    rows, outputs = model.counted.sum(), map(model.output, model.recording.objective.watched)
    return sum(rows * np.log(model.loss(x)) + 2 * x.dynamics.orders.size for x in outputs)
