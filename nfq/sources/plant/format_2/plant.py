"""A plant, as a run of format 2 knew it."""

import functools

import numpy as np

from nfq.base import machine
from nfq.envs.base import Task
from nfq.policy.plant.window_controller import WindowController
from nfq.sources.plant.format_2.envs import ModelEnvs, TrainingEnvs
from nfq.sources.plant.format_2.identification import identify
from nfq.sources.plant.format_2.model import Regression
from nfq.sources.plant.recording import Recording
from nfq.sources.plant.study import Study
from nfq.spaces.observations import Spaces

EPISODE_HORIZONS = 3
EVALUATION_STEPS = 250

RIDGE = 1e-4
AHEAD = 1 / 8, 1 / 4, 1 / 2, 1  # as shares of the horizon


class OldPlant:
    """It is trained as it was then, and judged as any other is."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        with machine.one_blas_thread():  # so that a resumed run finds the same model
            self.study = Study(recording, range(len(recording.objective.columns)))
            self.horizon = self.study.horizon
            self.ensemble = identify(recording)
            self.residuals = self.ensemble.residuals()
            self.controller = make_controller(recording, self.ensemble.terms.lags, self.horizon)
        self.doubts = self.study.doubts
        self.notes = [
            *self.study.notes,
            "With plant.margin=null, as in a run of format 2, the controller is not trained for a "
            "model that is wrong, and has no alarm. Start a new run with plant.margin=1.",
        ]
        self.description = f"{len(recording.steps):,} logged transitions; the model of format 2"

    def task(self, is_training: bool) -> Task:
        length = EPISODE_HORIZONS * self.horizon if is_training else EVALUATION_STEPS
        parts = self.ensemble, self.residuals, self.controller
        kind = TrainingEnvs if is_training else ModelEnvs
        spaces = Spaces(self.controller.feature_names(), {}, self.controller.moves)
        return Task.of_batches(functools.partial(kind, *parts, length=length), spaces, length)


def make_controller(recording: Recording, lags: int, horizon: int) -> WindowController:
    """Its inputs are how far each measurement will be from its targets if nothing moves.

    The forecast is linear and reads only changes, so a plant at rest is expected to stay so.
    """
    objective = recording.objective
    size = len(objective.names)
    forecasts = _forecasts(recording, lags, horizon)
    names, matrix, offset = [], [], []
    for target in *objective.tracked, *objective.bounds:
        is_setpoint = target in objective.tracked
        gaps = target.value(recording.rows) - recording.rows[:, target.column]
        unit = float(np.median(np.abs(gaps))) if is_setpoint else float(gaps.std()) / 4
        unit = unit or float(np.abs(gaps).mean()) or 1.0
        now = -np.eye(size)[target.column]
        if target.other is not None:
            now[target.other] = 1
        name = f"{objective.names[target.column]} to {'setpoint' if is_setpoint else 'limit'}"
        for share in (0, *AHEAD) if is_setpoint else AHEAD[1::2]:
            ahead = forecasts[int(np.ceil(share * horizon)), target.column]
            names.append(f"{name}, {share:g} horizons on")
            matrix.append(np.append(now, -ahead) / unit)
            offset.append(target.number / unit)

    return WindowController(
        columns=objective.columns,
        period=recording.period,
        actuators=objective.actuators,
        max_move=objective.max_move,
        horizon=horizon,
        covered=recording.covered,
        gap_names=names,
        matrix=np.array(matrix),
        offset=np.array(offset),
    )


def _forecasts(recording: Recording, lags: int, horizon: int) -> np.ndarray:
    """[horizon + 1, row, lags * row]: from the past changes to each column's change from now."""
    objective = recording.objective
    size = len(objective.names)
    spread = (recording.after - recording.rows).std(0)
    spread[objective.positions] = recording.costs.moves.std(0)
    gain = np.divide(1, spread, out=np.zeros(size), where=spread > 0)
    gain[objective.setpoints] = 0

    def past_changes(steps: np.ndarray) -> np.ndarray:
        return (-np.diff(recording.windows(steps, lags), axis=1) * gain).reshape(len(steps), -1)

    def next_changes(steps: np.ndarray) -> np.ndarray:
        return recording.after[steps] - recording.rows[steps]

    regression = Regression(recording, recording.steps, past_changes, next_changes)
    one_step = regression.solve(RIDGE).T * np.tile(gain, lags)
    one_step[objective.given] = 0

    # Each row of `changes` says how that past change depends on those before now.
    changes, totals = np.eye(lags * size), [np.zeros_like(one_step)]
    for _ in range(horizon):
        change = one_step @ changes
        changes = np.vstack([change, changes[:-size]])
        totals.append(totals[-1] + change)
    return np.array(totals)
