"""From a model and a few knobs to a `Regulator`.

Its filter is the model's own predictor. Its law is the first move of the plan that minimises the
squared errors ahead, as in generalised predictive control (Clarke, Mohtadi and Tuffs, 1987).
Further knobs say how soon it believes a surprise, and how soon it follows a setpoint.
"""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from nfq.policy.plant.curve import Curve
from nfq.policy.plant.regulator import Regulator
from nfq.sources.plant.model import Model

PLANNED_MOVES = 40
FADES = 0.1, 0.3, 1.0  # the memories of the sums of surprises, in horizons
SETPOINT_FADE = 0.15
GAPS_AHEAD = 0, 0.5, 1  # in horizons
# A tracked column's knobs: the cost of its speed, then the surprise, its sums, the setpoint's step
# and that step's sum. A limit has two: how far to keep from it, and how hard to retreat.
COLUMN_KNOBS = 1 + 1 + len(FADES) + 2


class Design:
    """A *form* is a vector of weights on the state and the levels' changes, side by side."""

    def __init__(self, model: Model, horizon: int) -> None:
        self.model, self.horizon, self.objective = model, horizon, model.recording.objective
        objective, self.width = self.objective, self.objective.actuators.width
        self.outputs = [model.output(column) for column in objective.watched]
        self.loads = sorted({load for output in self.outputs for load in output.loads})
        self.followers = [x for x in objective.tracked if x.other is not None]
        setpoints = [x.other for x in objective.tracked if x.other is not None]
        signals = [*objective.watched, *self.loads, *setpoints]
        curves = [output.curve for output in self.outputs]
        curves += [Curve.straight(model.recording.rows[:, x]) for x in self.loads]
        curves += [model.output(x.column).curve for x in self.followers] + list(model.curves)
        self.signals, self.curves, self.levels = signals, curves, len(curves)
        self.places: dict[Hashable, int] = {}
        self.transition, predictions = self._filter()
        self._forecast(self.transition, predictions)

    @property
    def knobs(self) -> int:
        objective = self.objective
        return self.width + COLUMN_KNOBS * len(objective.tracked) + 2 * len(objective.bounds)

    @property
    def cautious(self) -> np.ndarray:
        """Knobs that are slow to believe a surprise."""
        column = np.zeros(COLUMN_KNOBS)
        column[3] = 1.5
        tracked = np.tile(column, len(self.objective.tracked))
        return np.pad(tracked, (self.width, 2 * len(self.objective.bounds)))

    def _is_actuator(self, level: int) -> bool:
        return level >= self.levels - self.width

    def _inputs_of(self, at: int) -> list[int]:
        """The levels that are an output's inputs."""
        loads = [len(self.outputs) + self.loads.index(x) for x in self.outputs[at].loads]
        return [*range(self.levels - self.width, self.levels), *loads]

    def _filter(self) -> tuple[np.ndarray, np.ndarray]:
        """The transition, and the forms that predict each output's change."""
        depths: dict[Hashable, int] = {}
        for at, output in enumerate(self.outputs):
            orders = output.dynamics.orders
            depths[at], depths["surprise", at] = orders.poles, max(orders.noise, 1)
            for level, taps in zip(self._inputs_of(at), orders.taps, strict=True):
                # An actuator's newest change comes with the readings, and not from the state.
                depth = taps.stop - 1 if self._is_actuator(level) else taps.stop
                depths[level] = max(depths.get(level, 1), depth)
            depths["sums", at] = len(FADES)
        for at in range(len(self.followers)):
            depths["setpoint", at] = 2
        keys = [(name, lag) for name, depth in depths.items() for lag in range(depth)]
        self.places, size = {key: at for at, key in enumerate(keys)}, len(keys)
        forms = np.eye(size + self.levels)
        changes = forms[size:]

        def kept(name: Hashable, lag: int) -> np.ndarray:
            return forms[self.places[name, lag]]

        def past(level: int, lag: int) -> np.ndarray:
            if self._is_actuator(level):
                lag -= 1
            return changes[level] if lag < 0 else kept(level, lag)

        predictions = np.zeros((len(self.outputs), len(forms)))
        for at, (output, prediction) in enumerate(zip(self.outputs, predictions, strict=True)):
            dynamics = output.dynamics
            prediction += sum(a * kept(at, lag) for lag, a in enumerate(dynamics.a))
            prediction += sum(c * kept(("surprise", at), lag) for lag, c in enumerate(dynamics.c))
            for number, level in enumerate(self._inputs_of(at)):
                prediction += sum(b * past(level, lag) for lag, b in enumerate(dynamics.b(number)))
        surprises = changes[: len(self.outputs)] - predictions

        def following(name: Hashable, lag: int) -> np.ndarray:
            match name:
                case "sums", int(at):
                    return surprises[at] + self._keep(FADES[lag]) * kept(name, lag)
                case "setpoint", int(at):
                    step = changes[len(self.outputs) + len(self.loads) + at]
                    return step + lag * self._keep(SETPOINT_FADE) * kept(name, lag)
                case "surprise", int(at) if lag == 0:
                    return surprises[at]
                case int(level) if lag == 0:
                    return changes[level]
            return kept(name, lag - 1)

        return np.column_stack([following(*key) for key in keys]), predictions

    def _keep(self, horizons: float) -> float:
        return float(np.exp(-1 / (horizons * self.horizon)))

    def _forecast(self, transition: np.ndarray, predictions: np.ndarray) -> None:
        """How each output will change from now: by the state, and by a move of each actuator."""
        size, outputs = transition.shape[1], len(self.outputs)
        dead_time = max(taps.stop for x in self.outputs for taps in x.dynamics.orders.taps)
        steps = dead_time + max(min(2 * self.horizon, 100), PLANNED_MOVES + 10)
        # Each row is one cause: an entry of the state, or a move. No surprise follows.
        causes = np.eye(size + self.levels)[[*range(size), *range(-self.width, 0)]]
        changes = []
        for _ in range(max(steps, self.horizon)):
            changes.append(causes @ predictions.T)
            causes[:, size : size + outputs] = changes[-1]
            causes = np.pad(causes @ transition, [(0, 0), (0, self.levels)])
        totals = np.cumsum(changes, 0).clip(-1e6, 1e6).transpose(2, 0, 1)  # outputs, steps, causes
        self.free, responses = totals[..., :size], totals[..., size:]
        self.forced = np.zeros((outputs, len(changes), PLANNED_MOVES, self.width))
        for move in range(PLANNED_MOVES):
            self.forced[:, move:, move] = responses[:, : len(changes) - move]
        self.responses = responses[:, : self.horizon]
        # What a surprise of 1 means for the output, a horizon on.
        self.weights_of_surprises = [
            1 + transition[size + at] @ self.free[at, self.horizon - 1] for at in range(outputs)
        ]

    def _form(self, state: np.ndarray | float = 0.0) -> np.ndarray:
        """From here on, forms are on the levels, the state and 1, as in `Regulator.law`."""
        form = np.zeros(self.levels + len(self.places) + 1)
        form[self.levels : -1] = state
        return form

    def _gap(self, target_column: int, other: int | None, number: float, ahead: int) -> np.ndarray:
        at = self.objective.watched.index(target_column)
        form = self._form(-self.free[at, ahead - 1] if ahead else 0)
        form[at] = -1
        if other is None:
            form[-1] = self.outputs[at].curve(np.array(number))
        else:
            follower = [x.column for x in self.followers].index(target_column)
            form[len(self.outputs) + len(self.loads) + follower] = 1
        return form

    def law(self, knobs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The columns of `Regulator.law` for the moves and the limits, and the retreats."""
        objective, tracked = self.objective, len(self.objective.tracked)
        move_knobs, rest = np.split(knobs, [self.width])
        column_knobs = rest[: COLUMN_KNOBS * tracked].reshape(tracked, -1)
        places = [objective.watched.index(x.column) for x in objective.tracked]
        errors = self.model.recording.costs.errors.mean(0)
        weights = objective.weights / np.where(errors > 0, errors, 1)  # a square for a distance

        squares = np.zeros((PLANNED_MOVES * self.width,) * 2)
        weighted_responses = []  # for each tracked column: [moves, steps], from the errors ahead
        for at, weight, (speed, *_) in zip(places, weights, column_knobs, strict=True):
            forced = self.forced[at].reshape(self.forced.shape[1], -1)
            slopes = np.diff(forced, axis=0, prepend=0)
            damping = np.exp(2 * speed) * (self.horizon / 10) ** 2
            damped = forced - damping * np.diff(slopes, axis=0, append=0)
            squares += weight * damped.T @ forced
            weighted_responses.append((weight * damped.T, weight * forced.sum(0)))
        effects = weights @ np.square(self.responses[places]).sum(1)
        move_costs = np.exp(2 * move_knobs) * np.where(effects > 0, effects, 1)
        squares += np.diag(np.tile(move_costs, PLANNED_MOVES))
        first_moves = np.linalg.solve(squares, np.eye(len(squares), self.width)).T

        moves = np.zeros((self.width, len(self._form())))
        for target, at, (damped, on_error), own in zip(
            objective.tracked, places, weighted_responses, column_knobs, strict=True
        ):
            moves[:, self.levels : -1] -= first_moves @ damped @ self.free[at]
            error = self._gap(*target, ahead=0) + self._hesitation(target.column, own[1:])
            moves += np.outer(first_moves @ on_error, error)

        passings, retreats = [], np.zeros((len(objective.bounds), self.width))
        limit_knobs = rest[COLUMN_KNOBS * tracked :].reshape(-1, 2)
        for bound, (distance, force), retreat in zip(
            objective.bounds, limit_knobs, retreats, strict=True
        ):
            at = objective.watched.index(bound.column)
            side = 1 if bound.number == objective.limits[1, bound.column] else -1
            passing = -side * self._gap(*bound, ahead=self.horizon // 2 + 1)
            passing[-1] += distance * self.model.recording.rows[:, bound.column].std() / 5
            effect = self.responses[at, -1]
            retreat[:] = -side * np.exp(force) * effect / (effect @ effect + 1e-30) / 4
            passings.append(passing)
        return np.column_stack([*moves, *passings]), retreats

    def _hesitation(self, column: int, knobs: np.ndarray) -> np.ndarray:
        """What is added to the error. It fades, and no move affects it, so in the model it
        changes neither the loop's stability nor its steady state."""
        at, state = self.objective.watched.index(column), np.zeros(len(self.places))
        keys = [(("surprise", at), 0), *((("sums", at), n) for n in range(len(FADES)))]
        state[[self.places[key] for key in keys]] = self.weights_of_surprises[at] * knobs[:-2] / 2
        for number, follower in enumerate(self.followers):
            if follower.column == column:
                state[[self.places[("setpoint", number), n] for n in (0, 1)]] = knobs[-2:] / 2
        return self._form(state)

    def probes(self) -> np.ndarray:
        """The alarm's: the errors, the actuators' last moves, and the surprises."""
        moves = range(self.levels - self.width, self.levels)
        surprises = [("surprise", at) for at in range(len(self.outputs))]
        keys = [(name, 0) for name in [*moves, *surprises]]
        states = np.eye(len(self.places))[[self.places[key] for key in keys]]
        errors = [self._gap(*target, ahead=0) for target in self.objective.tracked]
        return np.column_stack([*errors, *map(self._form, states)])

    def regulators(self, blank: Regulator, knobs: np.ndarray) -> Regulator:
        """[groups, knobs]. Each group of lanes gets its own law, with no gaps."""
        laws, retreats = map(np.array, zip(*map(self.law, knobs), strict=True))
        return replace(blank, law=laws.astype(np.float32), retreats=retreats)

    def regulator(self, blank: Regulator, knobs: np.ndarray) -> Regulator:
        objective, recording = self.objective, self.model.recording
        names, gaps = [], []
        for target in *objective.tracked, *objective.bounds:
            is_setpoint = target in objective.tracked
            distances = np.abs(target.value(recording.rows) - recording.rows[:, target.column])
            unit = float(np.median(distances)) or float(distances.mean()) or 1.0
            name = f"{objective.names[target.column]} to {'setpoint' if is_setpoint else 'limit'}"
            for share in GAPS_AHEAD if is_setpoint else GAPS_AHEAD[1:2]:
                names.append(f"{name}, {share:g} horizons on")
                gaps.append(self._gap(*target, ahead=int(share * self.horizon)) / unit)
        law, retreats = self.law(knobs)
        law = np.column_stack([law, *gaps]).astype(np.float32)
        return replace(blank, law=law, retreats=retreats, gap_names=names)
