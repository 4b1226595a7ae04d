"""Models that explain the log about as well as the best one, and are harder to control.

Under a gentle controller, friction or a slow actuator passes for a slower plant, and a response
that first goes the wrong way for dead time. A brisk controller would meet the real plant, and could
swing in it without end.
"""

import itertools
from collections.abc import Iterable
from dataclasses import replace

from nfq.sources.plant import armax, nonlinear
from nfq.sources.plant.model import Model

ALLOWED = 6  # the number of rows times the rise in the logarithm of the loss


def find_rivals(model: Model) -> list[Model]:
    """In the order of `margin.RIVALS`."""
    recording = model.recording
    sticky = slow = model
    for actuator, valve in enumerate(model.valves):
        if recording.levels[actuator] is not None or not recording.largest_moves[actuator]:
            continue
        frictions, rates = nonlinear.frictions(model, actuator), nonlinear.rates(model, actuator)
        sticky = _furthest(sticky, actuator, "backlash", frictions[frictions > valve.backlash])
        # No log shows that an actuator is faster than it was ever asked to be.
        valves = list(slow.valves)
        valves[actuator] = valve._replace(rate=min(valve.rate, recording.largest_moves[actuator]))
        slow = replace(slow, valves=tuple(valves))
        slow = _furthest(slow, actuator, "rate", rates[rates < valve.rate])
    return [sticky, slow, _with_no_dead_time(model)]


def _furthest(model: Model, actuator: int, field: str, values: Iterable[float]) -> Model:
    watched = model.recording.objective.watched
    variants = nonlinear.valve_variants(model, actuator, field, values, watched)
    hopeful = itertools.takewhile(lambda variant: variant[1] < nonlinear.HOPELESS, variants)
    return [model, *(variant for variant, misfit in hopeful if misfit < ALLOWED)][-1]


def _with_no_dead_time(model: Model) -> Model:
    """Every lag has a weight, so the response may have any shape. It is as rough as the log is."""
    for output in model.outputs:
        best, series = output.dynamics, model.series(output)
        orders = best.orders._replace(taps=(range(model.lags),) * len(best.orders.taps))
        found = armax.fit(series, orders, best.within(orders), steps=6)
        if found.is_as_stable_as(best):
            model = model.with_output(replace(output, dynamics=found))
    return model
