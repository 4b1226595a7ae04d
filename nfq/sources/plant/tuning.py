"""Searches for a controller's settings in a model that may be wrong."""

import itertools
from collections.abc import Callable

import numpy as np

from nfq.base import seeding
from nfq.base.imports import require
from nfq.sources.plant.margin import Case
from nfq.sources.plant.responses import Response, curve_of
from nfq.sources.plant.rules import Logger, Pid
from nfq.sources.plant.simulator import Control, Runs, Simulator

RUN_HORIZONS, RUN_STEPS = 8, (150, 400)
NOMINAL_STEPS, CASE_STEPS = 4800, 1200  # for each candidate in each round
CANDIDATES = 12
ROUNDS_FOR_A_KNOB, MOST_ROUNDS = 4, 60
STRESS_SHARE = 0.25  # of the score, beside the cost in the model as it was fitted
# In a stressed case, cost beyond this share of the logged controller's counts this much more.
TOLERATED, EXCESS_WEIGHT = 0.95, 1.0

# From [candidates, knobs] and the lanes that each has, to their control.
Candidates = Callable[[np.ndarray, int], Control]


class Trials:
    """Scores controllers by their cost over the logged controller's, on the same runs."""

    def __init__(
        self, simulator: Simulator, logger: Logger, cases: list[Case], horizon: int
    ) -> None:
        recording = simulator.recording
        self.simulator, self.cases = simulator, np.array([Case(), *cases], float)
        self.length = int(np.clip(RUN_HORIZONS * horizon, *RUN_STEPS))
        self.starts = recording.run_starts(self.length)
        self.lengths = np.minimum(recording.left[self.starts], self.length)
        everything = np.tile(np.arange(len(self.starts)), len(self.cases))
        runs = self._runs(np.arange(len(self.cases)).repeat(len(self.starts)), everything)
        logged = simulator.play(runs, self.length, logger.control())
        self.logged = logged.reshape(len(self.cases), -1)

    def _runs(self, cases: np.ndarray, numbers: np.ndarray) -> Runs:
        members = (cases + numbers) % self.simulator.member_count
        return Runs(self.starts[numbers], members, self.cases[cases])

    def scores(
        self, candidates: Candidates, knobs: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """On runs that are drawn anew, so that a search does not fit the luck of a few."""
        wanted = np.array([NOMINAL_STEPS] + [CASE_STEPS] * (len(self.cases) - 1))
        counts = np.ceil(wanted / self.lengths.mean()).astype(int).clip(1, len(self.starts))
        cases = np.arange(len(counts)).repeat(counts)
        numbers = np.concatenate([rng.permutation(len(self.starts))[:count] for count in counts])
        runs = self._runs(cases, numbers).tiled(len(knobs))
        with np.errstate(all="ignore"):
            costs = self.simulator.play(runs, self.length, candidates(knobs, len(cases)))
        by_case = np.eye(len(counts))[cases]
        logged = self.logged[cases, numbers] @ by_case
        excess = (costs.reshape(len(knobs), -1) @ by_case - logged) / (np.abs(logged) + 1e-300)
        nominal, stressed = excess[:, 0], excess[:, 1:]
        if not stressed.size:
            return np.nan_to_num(nominal, nan=np.inf)
        penalty = EXCESS_WEIGHT * np.maximum(1 + stressed - TOLERATED, 0).sum(1)
        scores = (1 - STRESS_SHARE) * nominal + STRESS_SHARE * stressed.mean(1) + penalty
        return np.nan_to_num(scores, nan=np.inf)

    def search(self, candidates: Candidates, first_tries: np.ndarray) -> np.ndarray:
        """The best knobs, by CMA-ES (Hansen and Ostermeier, 2001) from the best of those."""
        rng = seeding.generator(0, seeding.Purpose.LOG, seeding.LogStream.PLANT_TUNING)
        start = first_tries[self.scores(candidates, first_tries, rng).argmin()]
        optimizer = require("cmaes", "logs").CMA(
            start, sigma=0.4, population_size=CANDIDATES, seed=int(rng.integers(2**31))
        )
        rounds, means = min(ROUNDS_FOR_A_KNOB * len(start), MOST_ROUNDS), []
        for _ in range(rounds):
            knobs = np.array([optimizer.ask() for _ in range(CANDIDATES)])
            scores = self.scores(candidates, knobs.clip(-8, 8), rng).clip(max=1e9)
            optimizer.tell(list(zip(knobs, scores, strict=True)))
            means.append(optimizer.mean.clip(-8, 8))
        return np.mean(means[-rounds // 6 :], 0)  # which evens out the last rounds' luck


def tune_pid(trials: Trials, responses: list[list[Response]], horizon: int) -> Pid:
    model = trials.simulator.model
    recording, tracked = model.recording, model.recording.objective.tracked
    reached = np.array(
        [[curve_of(model, x.column, at)[horizon] for x in tracked] for at in range(len(responses))]
    )
    pairs = _pairs(reached * recording.objective.actuators.half_range[:, None])
    usual = []  # by Skogestad's rule (2003)
    for row, pair in zip(responses, pairs, strict=True):
        gain, dead_time, time_constant = row[pair]
        wait, slope = dead_time + 1.5, gain / ((time_constant or 0.5) + 0.5)
        integral_time = min((time_constant or np.inf) + 0.5, 8 * wait)
        usual.append([1 / (2 * wait * slope) if slope else 0.0, integral_time, wait / 4])

    def pids(knobs: np.ndarray, lanes: int) -> Pid:
        settings = np.exp(knobs.repeat(lanes, 0).reshape(-1, len(pairs), 3)) * usual
        return Pid(pairs, *np.moveaxis(settings, 2, 0))

    grid = itertools.product((-2, -1.2, -0.6, 0, 0.6, 1.5), (-0.5, 0.5, 1.5))
    first_tries = np.tile([[gain, integral, 0] for gain, integral in grid], len(pairs))
    knobs = trials.search(lambda knobs, lanes: pids(knobs, lanes).control(recording), first_tries)
    pairs, *settings = pids(knobs[None], 1)
    return Pid(pairs, *(row[0] for row in settings))


def _pairs(effects: np.ndarray) -> list[int]:
    """By the relative gain array (Bristol, 1966) of [actuators, tracked], largest first."""
    relative, pairs = effects * np.linalg.pinv(effects).T, np.abs(effects).argmax(1)
    for _ in range(min(effects.shape)):
        actuator, column = np.unravel_index(relative.argmax(), relative.shape)
        pairs[actuator], relative[actuator], relative[:, column] = column, -np.inf, -np.inf
    return [int(pair) for pair in pairs]
