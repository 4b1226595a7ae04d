"""Chooses and fits the model. Candidates are judged on runs of many steps in held-out blocks."""

from typing import NamedTuple

import numpy as np

from nfq.base import seeding
from nfq.base.errors import InputError
from nfq.sources.plant.format_2.model import Ensemble, Regression, Terms, advanced
from nfq.sources.plant.recording import BLOCKS, Recording

LAGS = 1, 2, 4, 8, 16, 32
MOST_TERMS = 700
ROWS_FOR_A_TERM = 8
LINEAR_RIDGE = 1e-7
PRODUCT_RIDGES = 1e-6, 1e-4, 1e-2
HELD_OUT_EVERY = 5  # blocks
RUNS, RUN_STEPS = 200, 40
# How much lower a candidate's error must be than that of a simpler one.
PAYS_FOR_LAGS, PAYS_FOR_PRODUCTS = 0.98, 0.95
MEMBERS = 8


class Candidate(NamedTuple):
    terms: Terms
    regression: Regression
    ridge: np.ndarray
    error: float = np.inf  # on the held-out runs, as a share of the error of predicting no change


def identify(recording: Recording) -> Ensemble:
    test = _HeldOutRuns(recording)
    linear = [test.judged(x) for x in _linear_candidates(recording)]
    least = min(candidate.error for candidate in linear)
    best = next(x for x in linear if PAYS_FOR_LAGS * x.error <= least)  # the one of fewest lags
    curved = [test.judged(x) for x in _nonlinear_candidates(recording, best.terms.lags)]
    rival = min(curved, key=lambda x: x.error, default=best)
    if rival.error < PAYS_FOR_PRODUCTS * best.error:
        best = rival

    # The Bayesian bootstrap: each member gives the blocks weights of its own.
    rng = seeding.generator(0, seeding.Purpose.LOG, seeding.LogStream.PLANT_MEMBERS)
    weightings = rng.exponential(size=(MEMBERS, BLOCKS))
    members = [best.regression.solve(best.ridge, weights) for weights in weightings]
    return Ensemble(recording, best.terms, np.stack(members, 1))


def _usable(recording: Recording, terms: Terms) -> np.ndarray | None:
    """The steps with a full window, if those are most of the log and enough for the terms."""
    steps = recording.steps[recording.age >= terms.lags]
    count = terms(recording.windows(recording.steps[:1], terms.lags)).shape[1]
    has_enough = len(steps) >= max(ROWS_FOR_A_TERM * count, len(recording.steps) / 3)
    is_simplest = terms.lags == LAGS[0] and not terms.is_nonlinear
    return steps if has_enough and (count <= MOST_TERMS or is_simplest) else None


def _regression(recording: Recording, terms: Terms, steps: np.ndarray) -> Regression:
    measured = recording.objective.measured
    return Regression(
        recording,
        steps,
        lambda part: terms(recording.windows(part, terms.lags)),
        lambda part: (recording.after[part] - recording.rows[part])[:, measured],
    )


def _linear_candidates(recording: Recording) -> list[Candidate]:
    found = []
    for lags in LAGS:
        terms = Terms(recording, lags, is_nonlinear=False)
        if (steps := _usable(recording, terms)) is not None:
            ridge = np.full(terms.linear, LINEAR_RIDGE)
            found.append(Candidate(terms, _regression(recording, terms, steps), ridge))
    if not found:
        stretches = int((recording.age == 0).sum())
        raise InputError(
            f"The log supports no model: {len(recording.steps):,} transitions in {stretches:,} "
            f"unbroken stretches are too few for {len(recording.objective.names)} columns. Give a "
            "longer log, fewer columns (data.obs), or fewer breaks (data.missing=hold)."
        )
    return found


def _nonlinear_candidates(recording: Recording, lags: int) -> list[Candidate]:
    found = []
    for tried in (x for x in LAGS if lags / 2 <= x <= 2 * lags):
        terms = Terms(recording, tried, is_nonlinear=True)
        if (steps := _usable(recording, terms)) is not None:
            regression = _regression(recording, terms, steps)
            is_linear = np.arange(regression.squares.shape[1]) < terms.linear
            ridges = (np.where(is_linear, LINEAR_RIDGE, ridge) for ridge in PRODUCT_RIDGES)
            found += [Candidate(terms, regression, ridge) for ridge in ridges]
    return found


class _HeldOutRuns:
    """From a logged window, a model runs on with the logged actuators and given columns alone."""

    def __init__(self, recording: Recording) -> None:
        self.recording, self.watched = recording, recording.objective.watched
        self.is_fitted = np.arange(BLOCKS) % HELD_OUT_EVERY != HELD_OUT_EVERY // 2
        held_out = recording.steps[~self.is_fitted[recording.block]]
        block_ends = np.searchsorted(recording.block, recording.block[held_out], "right")
        room = np.minimum(recording.left[held_out], block_ends - held_out)
        self.length = min(RUN_STEPS, int(np.median(room)) if len(room) else 1)
        starts = held_out[room >= self.length]
        # Where it can, a run begins with as long a past as any candidate reads.
        if len(starts):
            ages = recording.age[starts]
            starts = starts[ages >= min(LAGS[-1], np.median(ages))]
        self.starts = starts[:: len(starts) // RUNS + 1]
        steps = self.starts[:, None] + np.arange(self.length)
        self.truth = recording.after[steps][..., self.watched]

    def run(self, candidate: Candidate) -> np.ndarray:
        recording, positions = self.recording, self.recording.objective.positions
        weights = candidate.regression.solve(candidate.ridge, self.is_fitted.astype(float))
        model = Ensemble(recording, candidate.terms, weights[:, None])
        windows, predicted = recording.windows(self.starts, candidate.terms.lags), []
        for steps in self.starts + np.arange(self.length)[:, None]:
            windows[:, 0, positions] = recording.rows[steps, positions]
            rows = model.following(windows, steps, model.changes(windows)[:, 0])
            windows = advanced(windows, rows)
            predicted.append(rows[:, self.watched])
        return np.stack(predicted, 1)

    def judged(self, candidate: Candidate) -> Candidate:
        at_start = self.recording.rows[self.starts][:, None, self.watched]
        unchanged = np.square(self.truth - at_start).mean((0, 1))
        missed = np.square(self.truth - self.run(candidate)).mean((0, 1))
        shares = np.divide(missed, unchanged, out=np.ones_like(missed), where=unchanged > 0)
        return candidate._replace(error=float(np.sqrt(shares.mean())))
