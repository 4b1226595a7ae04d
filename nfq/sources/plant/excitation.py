"""Whether the actuators made enough moves of their own for the log to show their effect.

Where a position follows from the measurements alone, no fit can tell the plant from the controller.
"""

from typing import NamedTuple

import numpy as np

from nfq.sources.plant.recording import Recording

LAGS = 4
ENOUGH_SHARE, ENOUGH_MOVES = 0.005, 2


class Excitation(NamedTuple):
    actuator: str
    share: float  # of its moves' variance, which the feedback does not explain
    moves: float  # how many moves of one size those amount to

    @property
    def is_enough(self) -> bool:
        return self.share >= ENOUGH_SHARE and self.moves >= ENOUGH_MOVES

    def advice(self) -> str:
        how = "only followed the measurements" if self.moves else "never moved"
        if self.share >= ENOUGH_SHARE:
            how = "made too few moves that the measurements do not explain"
        return (
            f"{self.actuator!r} {how}, so the log does not show its effect. Log 20 or more steps "
            "in its setpoint, or add small random steps to its position. If a column only repeats "
            "its position, leave that out with data.obs."
        )


def find_excitation(recording: Recording) -> list[Excitation]:
    first = len(recording.objective.columns)
    return [_of(recording, at) for at in range(first, len(recording.objective.names))]


def _of(recording: Recording, actuator: int) -> Excitation:
    """Its move is regressed on all else that is known then, but for the setpoints."""
    objective, rows = recording.objective, recording.rows
    lags = min(LAGS, len(rows) // (8 * len(objective.names)), int(np.median(recording.age)))
    lags = max(lags, 1)
    # On a bound and just after, a move does not follow the feedback's rule, yet shows nothing new.
    positions = rows[:, actuator]
    is_free = (positions > positions.min()) & (positions < positions.max())
    steps = recording.steps[recording.rows_at_work >= lags]
    smooth = steps[is_free[steps] & is_free[steps - 1]]
    steps = smooth if len(smooth) > len(steps) / 2 else steps
    moves = rows[steps, actuator] - rows[steps - 1, actuator]
    if not moves.any():
        return Excitation(objective.names[actuator], 0.0, 0.0)
    gain = np.divide(1, rows.std(0), out=np.zeros(rows.shape[1]), where=rows.std(0) > 0)
    gain[objective.setpoints] = 0
    windows = (recording.windows(steps, lags) - rows.mean(0)) * gain
    windows[:, 0, actuator] = 1  # the move itself gives way to a constant
    known = windows.reshape(len(steps), -1)
    weights = np.linalg.lstsq(known.T @ known, known.T @ moves, rcond=1e-12)[0]
    squares = np.square(moves - known @ weights)
    count = squares.sum() ** 2 / (np.square(squares).sum() or 1)
    return Excitation(
        objective.names[actuator], float(squares.sum() / np.square(moves).sum()), float(count)
    )
