"""How far a model's gain may be off, at each time scale.

A model of few weights is sure of what its form dictates, whether or not the log shows it. So an
actuator's signal is split into bands, from slow to fast, and each band gets a factor of its own.
Where the log is silent, that factor stays as uncertain as it was before the log was read.
"""

import numpy as np

from nfq.base import seeding
from nfq.sources.plant import armax
from nfq.sources.plant.model import Model, Output
from nfq.sources.plant.recording import BLOCKS

TIME_CONSTANTS = 150.0, 50.0, 15.0, 5.0, 1.5  # in rows, between the bands
BANDS = len(TIME_CONSTANTS) + 1
RATES = -np.expm1(-1 / np.array(TIME_CONSTANTS))  # of the first-order filters that part them
# Standard deviations before the log is read: of the factors together, and between neighbours.
SHARED_SPREAD, STEP_SPREAD = 0.5, 0.3
LEAST_FACTOR = 0.3  # of the best fit
# The form was chosen on the same log, so the log's errors count as this many times as large.
DISTRUST = 2.0


def draw_factors(model: Model, count: int, stream: int) -> np.ndarray:
    """[count, outputs, actuators, BANDS], in pairs that lie on either side of the best fit."""
    rng = seeding.generator(stream, seeding.Purpose.LOG, seeding.LogStream.PLANT_MEMBERS)
    weightings = rng.exponential(size=(count // 2, BLOCKS))  # the Bayesian bootstrap
    draws = [_draw(model, output, weightings, rng) for output in model.outputs]
    return np.stack(draws, 1)


def split(signal: np.ndarray) -> np.ndarray:
    """[BANDS, N], which add up to it."""
    everywhere = np.ones(len(signal), bool)
    slow = [armax.whitened(x * signal[:, None], np.array([x - 1]), everywhere)[:, 0] for x in RATES]
    return np.diff([0 * signal, *slow, signal], axis=0)


def _draw(
    model: Model, output: Output, weightings: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    series, dynamics, actuators = model.series(output), output.dynamics, len(model.valves)
    pushes = [
        armax.filtered(band, dynamics.b(at))
        for at in range(actuators)
        for band in split(series.inputs[:, at])
    ]
    by_band = armax.whitened(np.column_stack(pushes), dynamics.c, series.counted)
    # The noise is fitted anew beside the factors, since each can stand in for the other.
    noise = dynamics.orders._replace(poles=0, taps=(armax.NO_EFFECT,) * series.inputs.shape[1])
    others, _ = armax.linearised(series, noise._replace(noise=noise.noise + 2), dynamics)
    errors, size = dynamics.innovations(series), actuators * BANDS
    past_errors = split(armax.lagged(errors, range(1, 2))[:, 0])[:-1].T * series.counted[:, None]
    x = np.hstack([dynamics.without_slow(by_band, series.counted), others, past_errors])

    distances = np.abs(np.arange(BANDS)[:, None] - np.arange(BANDS))
    spread = SHARED_SPREAD**2 + STEP_SPREAD**2 * (BANDS - distances) / 2
    prior = np.kron(np.eye(actuators), spread)
    variance = armax.mean_square(errors, series.counted)
    stiffness = np.pad(variance * np.linalg.inv(prior), (0, x.shape[1] - size))
    squares = x.T @ x
    best = armax.solve(squares + stiffness, x.T @ errors)

    pulls = np.zeros((BLOCKS, x.shape[1]))
    np.add.at(pulls, model.recording.block, x * (errors - x @ best)[:, None])
    guesses = rng.multivariate_normal(np.zeros(size), prior, len(weightings), method="cholesky")
    luck = (weightings - 1) @ (pulls - pulls.mean(0)) / DISTRUST + guesses @ stiffness[:size]
    changes = armax.solve(squares / DISTRUST**2 + stiffness, luck.T).T[:, :size]
    pairs = np.maximum(1 + best[:size], LEAST_FACTOR) * np.exp(np.stack([changes, -changes], 1))
    return pairs.reshape(-1, actuators, BANDS)
