"""One step of a plant's model, for the compiled episodes.

It repeats for one episode what `Terms`, `Ensemble.following`, `Objective` and `Controller` do for
many rows in NumPy. Tests hold it to them.
"""

from typing import NamedTuple

import numpy as np

from nfq.base.jit import Doubles, Ints, inlined, kernel

# The parts of a state, in order. A window is [lags + 1, row], laid flat. The policy sees the first
# window, and the plant feels the second: its positions are scaled by GAIN and shifted by LOAD.
# STEP is the log's that is replayed next. The last three are room to work in.
FEATURES, SEEN, FELT, LOAD, GAIN, MEMBER, STEP, DOUBT, CLIPPED, TERMS, CHANGES = range(11)


class Model(NamedTuple):
    ends: Ints  # where each part of a state begins, and the last one ends
    # The log, by step
    rows: Doubles
    after: Doubles
    residuals: Doubles  # [steps, members, measured]
    ramps: Doubles  # [steps, setpoints] that replace the log's setpoints; or no steps
    # Places in a row
    measured: Ints
    given: Ints
    setpoints: Ints
    # `Terms`, and the members
    inputs: Ints
    mean: Doubles
    spread: Doubles
    least: Doubles  # what the inputs of products are clipped to, once scaled
    most: Doubles
    factors: Ints  # [2, products], and after them the inputs that are cubed, with -1 beneath
    spans: Doubles  # [spans, lags + 1]; no spans for a linear model
    weights: Doubles  # [terms, members * measured]
    sane: Doubles  # [2, row], what the measurements are kept within
    # `Objective`
    tracked: Ints  # [3, tracked]: places in a row and among the measured; the setpoint's or -1
    targets: Doubles  # [2, tracked]: the setpoint where it is a number, and the weight
    limits: Doubles  # [2, row]
    penalty: float
    wariness: float
    # `Controller`
    low: Doubles
    high: Doubles
    max_move: Doubles
    wear: Doubles
    matrix: Doubles
    offset: Doubles


@inlined
def _part(state: Doubles, model: Model, part: int) -> Doubles:
    return state[model.ends[part] : model.ends[part + 1]]


@kernel
def _fill_terms(state: Doubles, model: Model) -> None:
    felt, terms = _part(state, model, FELT), _part(state, model, TERMS)
    clipped = _part(state, model, CLIPPED)
    width, inputs, lags = model.rows.shape[1], len(model.inputs), model.spans.shape[1]
    terms[0] = 1
    for lag in range(lags):
        for at in range(inputs):
            value = (felt[lag * width + model.inputs[at]] - model.mean[at]) / model.spread[at]
            terms[1 + lag * inputs + at] = value
            clipped[lag * inputs + at] = min(max(value, model.least[at]), model.most[at])
    products = terms[1 + lags * inputs :]
    for at in range(len(products)):
        products[at] = 0
    count = model.factors.shape[1]
    for span in range(len(model.spans)):
        for lag in range(lags):
            share, row = model.spans[span, lag], clipped[lag * inputs :]
            if not share:
                continue
            for at in range(count):
                first, second = row[model.factors[0, at]], model.factors[1, at]
                product = first * row[second] if second >= 0 else first * first * first / 3
                products[span * count + at] += share * product


@kernel
def _fill_changes(state: Doubles, model: Model) -> None:
    terms, changes = _part(state, model, TERMS), _part(state, model, CHANGES)
    for at in range(len(changes)):
        changes[at] = 0
    for term in range(len(terms)):
        weights, value = model.weights[term], terms[term]
        for at in range(len(changes)):
            changes[at] += value * weights[at]


@kernel
def _doubt(changes: Doubles, model: Model) -> float:
    """The members' standard deviation in each tracked column, weighted."""
    members, total = model.residuals.shape[1], 0.0
    for at in range(model.tracked.shape[1]):
        theirs = changes[model.tracked[1, at] :: len(model.measured)]
        mean = squares = 0.0
        for change in theirs:
            mean += change / members
        for change in theirs:
            squares += (change - mean) ** 2
        total += model.targets[1, at] * np.sqrt(squares / members)
    return total


@kernel
def _cost(model: Model, row: Doubles, after: Doubles) -> float:
    """The step's cost, without the actuators' wear."""
    cost, is_outside = 0.0, False
    for at in range(model.tracked.shape[1]):
        other = model.tracked[2, at]
        setpoint = row[other] if other >= 0 else model.targets[0, at]
        cost += model.targets[1, at] * abs(after[model.tracked[0, at]] - setpoint)
    for at in model.measured:
        is_outside |= after[at] < model.limits[0, at] or after[at] > model.limits[1, at]
    return cost + model.penalty if is_outside else cost


@kernel
def _fill_features(state: Doubles, model: Model) -> None:
    features, seen = _part(state, model, FEATURES), _part(state, model, SEEN)
    width, gaps = model.rows.shape[1], len(model.offset)
    for at in range(width):
        features[at] = seen[at]
    for at in range(gaps):
        gap, factors = model.offset[at], model.matrix[at]
        for place in range(width):
            gap += factors[place] * seen[place]
        for place in range(width, len(factors)):
            gap += factors[place] * (seen[place - width] - seen[place])
        features[width + at] = gap
        features[width + gaps + at] = gap / (1 + abs(gap))


def advance(state: Doubles, action: Doubles, model: Model, _: Doubles) -> tuple[float, bool]:
    seen, felt = _part(state, model, SEEN), _part(state, model, FELT)
    load, gain = _part(state, model, LOAD), _part(state, model, GAIN)
    member, step = int(state[model.ends[MEMBER]]), int(state[model.ends[STEP]])
    width, wear = model.rows.shape[1], 0.0
    for at in range(len(action)):
        place = width - len(action) + at
        share = np.float32(action[at])  # squared in float32, as by the controller
        moved = seen[place] + model.max_move[at] * (share * abs(share))
        moved = min(max(moved, model.low[at]), model.high[at])
        wear += model.wear[at] * abs(moved - seen[place])
        logged = model.rows[step, place]
        seen[place], felt[place] = moved, logged + gain[at] * (moved - logged) + load[at]

    _fill_terms(state, model)
    _fill_changes(state, model)
    changes = _part(state, model, CHANGES)
    for at in range(len(seen) - 1, width - 1, -1):
        seen[at], felt[at] = seen[at - width], felt[at - width]
    row, after = seen[width:], seen[:width]
    for at in range(len(model.measured)):
        place = model.measured[at]
        change = changes[member * len(model.measured) + at] + model.residuals[step, member, at]
        after[place] = min(max(row[place] + change, model.sane[0, place]), model.sane[1, place])
    for place in model.given:
        after[place] = model.after[step, place]
    if len(model.ramps):
        for at in range(len(model.setpoints)):
            after[model.setpoints[at]] = row[model.setpoints[at]] + model.ramps[step, at]
    for place in range(width):
        felt[place] = after[place]

    _fill_features(state, model)
    state[model.ends[STEP]] += 1
    state[model.ends[DOUBT]] = doubt = model.wariness * _doubt(changes, model)
    return -(_cost(model, row, after) + wear + doubt), False
