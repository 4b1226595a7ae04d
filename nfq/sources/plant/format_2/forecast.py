"""The controller's inputs: how far each measurement will be from its targets if nothing moves.

The forecast is linear, and reads only changes. A plant at rest is thus expected to stay so,
whatever load it carries. That gives a takeover with no bump, and shows each steady error as it is.
"""

import numpy as np

from nfq.policy.plant.window_controller import WindowController
from nfq.sources.plant.format_2.regression import Regression
from nfq.sources.plant.recording import Recording

RIDGE = 1e-4
AHEAD = 1 / 8, 1 / 4, 1 / 2, 1  # as shares of the horizon


def make_controller(recording: Recording, lags: int, horizon: int) -> WindowController:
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
