"""Chooses an ARMAX model's number of poles, and each input's dead time."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from nfq.base.jit import Doubles, Ints, entry
from nfq.sources.plant.armax import (
    NO_EFFECT,
    NOISE_ORDER,
    RIDGE,
    Armax,
    Orders,
    Series,
    fit,
    linearised,
)

MOST_POLES, MOST_TAPS = 4, 4


def penalised(model: Armax, series: Series) -> float:
    """The Bayesian information criterion."""
    rows = series.counted.sum()
    return float(rows * np.log(model.loss(series)) + np.log(rows) * model.orders.size)


def search(series: Series, lags: int, near: Armax | None = None) -> Armax:
    """A model with a dead time for each input and few weights."""
    whole = Orders(MOST_POLES, (range(lags),) * series.inputs.shape[1])
    model = near or fit(series, whole._replace(poles=2, noise=3), steps=6)
    best = near
    tried: set[Orders] = set()
    for _ in range(3):
        for orders in set(_likely_orders(series, whole, model)) - tried:
            tried.add(orders)
            found = fit(series, orders, model)
            if best is None or penalised(found, series) < penalised(best, series):
                best = found
        if best is None or best is model:
            break
        model = best
    return model


def _likely_orders(series: Series, whole: Orders, near: Armax) -> list[Orders]:
    """The best for each number of poles, as far as the linearised problem shows."""
    x, y = linearised(series, whole, near)
    squares, products, total, rows = x.T @ x, x.T @ y, y @ y, int(series.counted.sum())
    work = np.empty((len(squares) + 1, len(squares)))

    def cost(orders: Orders) -> float:
        places = np.array(orders.places_in(whole))
        left = total - _explained(squares, products, places, work)
        return rows * math.log(max(left, 1e-12 * total + 1e-300)) + math.log(rows) * len(places)

    def best_of(orders: Orders, at: int, choices: Sequence[range]) -> Orders:
        return min((orders.with_taps(at, taps) for taps in choices), key=cost)

    found, lags = [], whole.taps[0].stop
    for poles in range(1, MOST_POLES + 1):
        orders = whole._replace(poles=poles, noise=min(poles + 1, NOISE_ORDER))
        for at in range(len(whole.taps)):
            width = min(MOST_TAPS, lags)
            orders = best_of(orders, at, [range(x, x + width) for x in range(lags - width + 1)])
            ends = range(max(orders.taps[at].start - 1, 0), min(orders.taps[at].stop + 1, lags) + 1)
            spans = [range(*pair) for pair in itertools.combinations(ends, 2)]
            orders = best_of(orders, at, [NO_EFFECT, *spans])
        found.append(orders)
    return found


@entry
def _explained(squares: Doubles, products: Doubles, places: Ints, lower: Doubles) -> float:
    """The sum of squares that the columns at `places` explain, by Cholesky's factor `lower`.

    One model asks this up to 70,000 times, so NumPy's calls would take most of its time.
    """
    size, explained = len(places), 0.0
    targets = lower[size]  # the products, through the factor's inverse
    for row in range(size):
        for column in range(row + 1):
            rest = squares[places[row], places[column]]
            for at in range(column):
                rest -= lower[row, at] * lower[column, at]
            if column < row:
                lower[row, column] = rest / lower[column, column]
            else:
                ridge = RIDGE * squares[places[row], places[row]] + 1e-100
                lower[row, row] = math.sqrt(max(rest, 0.0) + ridge)
        rest = products[places[row]]
        for at in range(row):
            rest -= lower[row, at] * targets[at]
        targets[row] = rest / lower[row, row]
        explained += targets[row] ** 2
    return explained
