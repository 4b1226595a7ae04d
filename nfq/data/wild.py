"""Wild values, such as a sensor's 9999. One of them would set the scale of its whole column."""

import numpy as np

from nfq.data.columns import Columns
from nfq.data.log import Report
from nfq.data.part import Actuators, Part
from nfq.data.table import Table

FEWEST_ROWS = 50  # fewer do not show what is usual
SAMPLE = 20_000
RARE = 0.001  # of the rows
# How far from the usual range, in widths of it. A rare reward is often meant to be large.
FAR_READING, FAR_REWARD = 20, 1000
PLACEHOLDERS = 999, 9999, 99_999, 999_999, 999.9, 9999.9, 3276.7, 3276.8, 32_767, 32_768, 65_535


def find_wild(
    table: Table, name: str, values: np.ndarray, rows: np.ndarray, far: float, report: Report
) -> np.ndarray:
    """[N]: those to leave out, which are very rare or a placeholder. Any far one is named."""
    is_far = is_wild = _far_from_the_rest(values, far)
    if not is_far.any():
        return is_far
    if is_far.sum() > max(RARE * len(values), 1):
        is_wild = is_far & np.isin(np.abs(values), np.array(PLACEHOLDERS, np.float32))
    outcomes = (
        (is_wild, "Transitions with such a value were left out; data.literal=true keeps them."),
        (is_far & ~is_wild, "It was kept. If it is not real, leave it out with data.where."),
    )
    for found, outcome in outcomes:
        at = int(found.argmax())
        where = f"{table.source}, {table.unit} {table.lines[min(rows[at], len(table) - 1)]}"
        note = f"{where}, column {name!r}: {values[at]:g} is far from the other values. {outcome}"
        if found.any() and note not in report.notes:
            report.notes.append(note)
    return is_wild


def _far_from_the_rest(values: np.ndarray, far: float) -> np.ndarray:
    none = np.zeros(len(values), bool)
    if len(values) < FEWEST_ROWS:
        return none
    sample = values[:: len(values) // SAMPLE + 1]
    low, high = np.quantile(sample, [0.02, 0.98], method="nearest").tolist()
    width = high - low or abs(high)
    least, most = float(values.min()), float(values.max())
    if not width or low - far * width < least <= most < high + far * width:
        return none
    distance = np.maximum(low - values.astype(float), values - np.float64(high)) / width
    is_far = distance > far
    is_long_tail = distance[is_far].min(initial=np.inf) < 4 * distance[~is_far].max()
    return none if is_long_tail else is_far


def without_wild(part: Part, columns: Columns, report: Report) -> Part:
    table, kept = part.table, np.ones(len(part.rows), bool)
    later = part.rows if part.is_standalone else part.rows + 1
    amounts = []
    for name, following in zip(columns.obs, columns.next_obs or columns.obs, strict=True):
        now, after = part.obs[name]
        if now.labels is None:
            amounts += [(name, now.array, part.rows), (following, after.array, later)]
    if isinstance(part.action, Actuators):
        positions = zip(part.action.names, part.action.positions.T, strict=True)
        amounts += [(name, values, part.rows) for name, values in positions]
    for name, values, rows in amounts:
        kept &= ~find_wild(table, name, values, rows, FAR_READING, report)
    if columns.reward:  # an ending's reward is often of another size than a step's
        for group in part.terminated, ~part.terminated:
            rewards, rows = part.reward[group], part.rows[group]
            kept[group] &= ~find_wild(table, columns.reward, rewards, rows, FAR_REWARD, report)
    report.dropped["a wild value"] += int((~kept).sum())
    return part if kept.all() else part.take(kept)
