"""Faults of a historian's export that a model would take for the plant's own behaviour."""

import numpy as np

from nfq.base import shell
from nfq.sources.plant import armax
from nfq.sources.plant.recording import Recording
from nfq.spaces.labels import key

SHIFTS = range(-8, 10)  # the last serves only to compare the one before with
EXACT, SHARP = 0.05, 10  # the most that a rule leaves unexplained, and the rise one row further on
CUT = 0.99  # of the largest move
STRAIGHT, MOSTLY = 0.002, 0.25  # a slope's change as a share of it, and a share of the rows
NOTED_IDLE = 0.02


def find_faults(recording: Recording) -> list[str]:
    """With any of these, there is no verdict."""
    objective, faults = recording.objective, []
    shifts = recording.config.data.shift  # a new mapping replaces it, so the advice keeps them
    declared = {key(name): rows for name, rows in shifts.items()}
    for at, name in enumerate(objective.actuators.names):
        if declared.get(key(name)) != 0 and (late := _lateness(recording, at)):
            rows = f"{abs(late)} row{'s' * (abs(late) > 1)}"
            shifts = {other: x for other, x in shifts.items() if key(other) != key(name)}
            shifts[name] = declared.get(key(name), 0) - late
            setting = shell.mapping("data.shift", shifts)
            fault = f"{name!r} answers the measurements {rows} {'late' if late > 0 else 'early'}"
            fault += f", as if it was recorded so. That would hide the dead time. Set {setting}"
            faults.append(
                f"{fault}, or 0 if the controller is that slow." if late > 0 else f"{fault}."
            )
    for column in () if recording.config.data.literal else objective.watched:
        if _is_interpolated(recording.rows[recording.works, column]):
            faults.append(
                f"{objective.names[column]!r} runs in straight lines, as if a historian compressed "
                "it. That hides the noise and the dead time. Export the raw values, with "
                "compression off. If they are raw, set data.literal=true."
            )
    return faults


def idle_notes(recording: Recording) -> list[str]:
    share = 1 - recording.works.mean()
    if share < NOTED_IDLE:
        return []
    return [
        f"In {share:.0%} of the rows the actuators stand still beside a large error, as when the "
        "plant is off. They are taken to have no effect there. Leave those rows out with "
        "data.where, and do not run the policy at such times."
    ]


def _lateness(recording: Recording, actuator: int) -> int:
    """By how many rows the actuator lags the readings from which a PID would give it exactly."""
    tracked, previous = recording.objective.tracked, recording.log.previous
    changes = recording.rows - recording.rows[previous]
    moves = changes[:, recording.objective.positions][:, actuator]
    known = [target.value(recording.rows) - recording.rows[:, target.column] for target in tracked]
    known += [np.roll(changes[:, x.column], lag) for x in tracked for lag in range(3)]
    known += [
        np.roll(changes[:, x], lag)
        for x in recording.objective.setpoints
        for lag in range(-SHIFTS[-1], 4)
    ]
    # A controller's largest moves may have been cut short, and then do not follow its rule.
    is_cut = np.abs(moves) > CUT * np.abs(moves).max()
    follows_cut = np.convolve(is_cut, np.ones(len(SHIFTS) + 1))[: len(moves)] > 0
    rows = np.roll(recording.is_free(actuator, len(SHIFTS) + 1) & ~follows_cut, -SHIFTS[-1])
    if np.count_nonzero(moves[rows]) < 20 * len(known):
        return 0

    def unexplained(shift: int) -> float:
        x = np.column_stack([*known, np.roll(moves, 1 - shift)])[rows]
        y = np.roll(moves, -shift)[rows]
        return float(np.square(y - x @ armax.solve(x.T @ x, x.T @ y)).sum() / (y @ y)) + 1e-8

    shares = np.array([unexplained(shift) for shift in SHIFTS])
    last = int(np.flatnonzero(shares < 2 * shares.min())[-1])
    is_clear = shares[last] < EXACT and (shares[last + 1 :][:1] > SHARP * shares[last]).any()
    return SHIFTS[last] if is_clear else 0


def _is_interpolated(values: np.ndarray) -> bool:
    gaps = np.diff(np.unique(values))
    if len(gaps) < 20:
        return False
    rounding = 2.1 * max(gaps.min(), np.spacing(np.float32(np.abs(values).max())))
    slopes, bends = np.abs(np.diff(values))[1:], np.abs(np.diff(values, 2))
    is_clear = slopes > 3 * rounding  # in the other rows, rounding would hide a bend
    is_straight = bends <= np.maximum(rounding, STRAIGHT * slopes)
    is_sharp = bends > 5 * np.maximum(rounding, STRAIGHT * slopes)
    if is_clear.mean() < MOSTLY:
        return False
    # A smooth curve has bends of every size. Straight pieces have none, or sharp ones.
    straight = is_straight[is_clear].mean()
    return bool(straight > MOSTLY and is_sharp[is_clear].mean() > (1 - straight) / 2)
