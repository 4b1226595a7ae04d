"""Linear models of one measurement's changes, fitted by their one-step prediction errors.

    y[t] = sum(a[k] * y[t - 1 - k]) + sum(b[i][k] * u[t - k, i]) + e[t] + sum(c[k] * e[t - 1 - k])

This is an ARMAX model, and e is its innovation. Under feedback the actuator is a reaction to past
loads. The innovations are what nothing in the past foretells, so the logged controller cannot
have reacted to them, and a fit that minimises them finds the plant and not the controller.

That needs all that the past foretells to be taken out. A load tends back to its mean over hundreds
of rows, far beyond c's reach, while the actuator's position shows where it stands. So what slow
averages of e foretell is taken out too. Without that, a gain can come out three times too high.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nfq.base.jit import Bools, Doubles, entry

NOISE_ORDER = 4
MEMORIES = 20.0, 80.0, 300.0, 1200.0  # of the slow averages, in rows
SLOW = len(MEMORIES)
SLOWEST_NOISE = 0.995  # the largest root of c. At 1, an error would never be forgotten.
INTEGRATING = 1.002  # the largest pole that a fit to an integrator has
RIDGE = 1e-10
SETTLED = 1e-4  # the share of the loss that a further step must gain
NO_EFFECT = range(0)


class Series(NamedTuple):
    """Changes from one row to the next."""

    output: np.ndarray  # [N], the one that follows each row
    inputs: np.ndarray  # [N, inputs], those that are known in that row
    counted: np.ndarray  # [N] bool: the rows that have a long enough past


class Orders(NamedTuple):
    poles: int
    taps: tuple[range, ...]  # each input's lags
    noise: int = NOISE_ORDER

    @property
    def size(self) -> int:
        return self.poles + sum(map(len, self.taps)) + self.noise + SLOW

    def with_taps(self, at: int, taps: range) -> "Orders":
        return self._replace(taps=(*self.taps[:at], taps, *self.taps[at + 1 :]))

    def places_in(self, larger: "Orders") -> list[int]:
        """Of its weights, among those of orders that include them."""
        places, first = list(range(self.poles)), larger.poles
        for mine, theirs in zip(self.taps, larger.taps, strict=True):
            places += [first + lag - theirs.start for lag in mine]
            first += len(theirs)
        return [*places, *range(first, first + self.noise), *range(larger.size - SLOW, larger.size)]


@dataclass(frozen=True)
class Armax:
    orders: Orders
    weights: np.ndarray  # a, each input's b, c, and those of the slow averages

    @classmethod
    def blank(cls, inputs: int) -> "Armax":
        return cls(Orders(0, (NO_EFFECT,) * inputs, 0), np.zeros(SLOW))

    @property
    def a(self) -> np.ndarray:
        return self.weights[: self.orders.poles]

    @property
    def c(self) -> np.ndarray:
        return self.weights[-SLOW - self.orders.noise : -SLOW]

    @property
    def growth(self) -> float:
        """The size of the largest pole."""
        return float(np.abs(np.roots(np.append(1, -self.a))).max(initial=0))

    def is_as_stable_as(self, other: "Armax") -> bool:
        """A spare pole that a zero all but cancels can fall anywhere."""
        return self.growth <= max(other.growth, INTEGRATING)

    def within(self, orders: Orders) -> "Armax":
        """The same model with those orders, if they include its own. Or else as it is."""
        pairs = zip(self.orders.taps, orders.taps, strict=True)
        has_taps = all(set(mine) <= set(theirs) for mine, theirs in pairs)
        if not (
            has_taps and self.orders.poles <= orders.poles and self.orders.noise <= orders.noise
        ):
            return self
        weights = np.zeros(orders.size)
        weights[self.orders.places_in(orders)] = self.weights
        return Armax(orders, weights)

    def b(self, at: int) -> np.ndarray:
        """From lag 0, so with zeros for the dead time."""
        taps = self.orders.taps
        first = self.orders.poles + sum(map(len, taps[:at]))
        return np.append(np.zeros(taps[at].start), self.weights[first : first + len(taps[at])])

    def innovations(self, series: Series) -> np.ndarray:
        return self.without_slow(self.surprises(series)[:, None], series.counted)[:, 0]

    def without_slow(self, columns: np.ndarray, counted: np.ndarray) -> np.ndarray:
        """In place."""
        _take_out_slow(
            columns,
            1 / np.array(MEMORIES),
            np.array(self.weights[-SLOW:]),
            counted,
            np.zeros((columns.shape[1], SLOW)),
        )
        return columns

    def surprises(self, series: Series) -> np.ndarray:
        """e, with what its slow averages foretell left in. A controller needs no more."""
        errors = series.output - filtered(series.output, np.append(0, self.a))
        for at, column in enumerate(series.inputs.T):
            errors -= filtered(column, self.b(at))
        return whitened(errors[:, None], self.c, series.counted)[:, 0]

    def loss(self, series: Series) -> float:
        return mean_square(self.innovations(series), series.counted)

    def simulated(self, inputs: np.ndarray) -> np.ndarray:
        """[N], the output with no noise, from rest."""
        pushes = np.sum([filtered(column, self.b(at)) for at, column in enumerate(inputs.T)], 0)
        return whitened(pushes[:, None], -self.a, np.ones(len(inputs), bool))[:, 0]

    def step_response(self, at: int, steps: int) -> np.ndarray:
        """The measurement in each row after a step of 1 in an input."""
        return self.simulated(np.tile(np.eye(len(self.orders.taps))[at], (steps, 1)))


def mean_square(errors: np.ndarray, among: np.ndarray) -> float:
    return float(np.square(errors) @ among / among.sum()) + 1e-300


def filtered(x: np.ndarray, taps: np.ndarray) -> np.ndarray:
    return np.convolve(x, taps)[: len(x)] if len(taps) else np.zeros(len(x))


def lagged(x: np.ndarray, lags: range) -> np.ndarray:
    """[N, lags], with zeros before the first row."""
    padded = np.append(np.zeros(lags.stop), x)
    return sliding_window_view(padded, lags.stop + 1)[:, ::-1][:, lags.start : lags.stop]


def whitened(columns: np.ndarray, c: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Each column through the filter 1 / (1 + c), with 0 in the rows that do not count."""
    columns = np.array(columns, float, order="C")
    _divide(columns, np.ascontiguousarray(c, float), counted)
    return columns


@entry
def _divide(columns: Doubles, c: Doubles, counted: Bools) -> None:
    for row in range(len(columns)):
        now = columns[row]
        for lag in range(min(len(c), row)):
            before, factor = columns[row - 1 - lag], c[lag]
            for at in range(len(now)):
                now[at] -= factor * before[at]
        if not counted[row]:
            for at in range(len(now)):
                now[at] = 0


@entry
def _take_out_slow(
    columns: Doubles, rates: Doubles, weights: Doubles, counted: Bools, averages: Doubles
) -> None:
    for row in range(len(columns)):
        if counted[row]:
            for at in range(columns.shape[1]):
                value = rest = columns[row, at]
                for slow in range(SLOW):
                    average = averages[at, slow]
                    rest -= weights[slow] * average
                    averages[at, slow] = average + (value - average) * rates[slow]
                columns[row, at] = rest


def _slow_averages(errors: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """[N, SLOW], of the rows before each."""
    averages = np.zeros((len(errors), SLOW))
    _average(errors, 1 / np.array(MEMORIES), counted, averages, np.zeros(SLOW))
    return averages


@entry
def _average(errors: Doubles, rates: Doubles, counted: Bools, out: Doubles, now: Doubles) -> None:
    for row in range(len(errors)):
        if counted[row]:
            for slow in range(SLOW):
                out[row, slow] = now[slow]
                now[slow] += (errors[row] - now[slow]) * rates[slow]


def linearised(series: Series, orders: Orders, near: Armax) -> tuple[np.ndarray, np.ndarray]:
    """Columns x and a target y. Close to `near`, any model's innovations are y - x @ weights."""
    errors = near.surprises(series)
    blocks = [lagged(series.output, range(1, orders.poles + 1))]
    blocks += map(lagged, series.inputs.T, orders.taps)
    blocks.append(lagged(errors, range(1, orders.noise + 1)))
    target = series.output + filtered(errors, np.append(0, near.c))
    both = whitened(np.hstack([*blocks, target[:, None]]), near.c, series.counted)
    both = near.without_slow(both, series.counted)
    averages = _slow_averages(errors, series.counted)
    return np.hstack([both[:, :-1], averages]), both[:, -1] + averages @ near.weights[-SLOW:]


def solve(squares: np.ndarray, products: np.ndarray) -> np.ndarray:
    """Least squares from its sums. A column of zeros gets the weight 0."""
    return np.linalg.solve(squares + np.diag(RIDGE * squares.diagonal() + 1e-100), products)


def _stable(orders: Orders, weights: np.ndarray) -> Armax:
    if orders.noise:
        c = weights[-SLOW - orders.noise : -SLOW]
        roots = np.roots(np.append(1, c))
        roots *= SLOWEST_NOISE / np.maximum(np.abs(roots), SLOWEST_NOISE)
        c[:] = np.poly(roots).real[1:]
    return Armax(orders, weights)


def fit(series: Series, orders: Orders, near: Armax | None = None, steps: int = 12) -> Armax:
    """By Gauss and Newton's method, from the noise of `near`, which may have any orders."""
    if near is None:
        near = Armax.blank(len(orders.taps))
    model, loss = near, np.inf
    if near.orders == orders:
        loss = near.loss(series)
    for _ in range(steps):
        x, y = linearised(series, orders, model)
        aim = solve(x.T @ x, x.T @ y)
        start = model.weights if model.orders == orders else aim
        before = loss
        for share in 1, 0.5, 0.2, 0.05:
            tried = _stable(orders, start + share * (aim - start))
            if (found := tried.loss(series)) < loss:
                model, loss = tried, found
                break
        if loss > (1 - SETTLED) * before:
            break
    return model
