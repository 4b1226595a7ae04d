"""Wild values, such as a sensor's 9999. One of them would set the scale of its whole column."""

import numpy as np

from nfq.data.actions import Actuators
from nfq.data.cells import Values
from nfq.data.columns import Columns
from nfq.data.log import Report
from nfq.data.part import Part

FEWEST_ROWS = 50  # fewer do not show what is usual
SAMPLE = 20_000
RARE = 0.001  # of the rows
# How far from the usual range, in widths of it. A rare reward is often meant to be large.
FAR_READING, FAR_REWARD = 20, 1000
PLACEHOLDERS = 999, 9999, 99_999, 999_999, 999.9, 9999.9, 32_767, 32_768, 65_535


def find_wild(values: np.ndarray, far: float) -> np.ndarray:
    """[N]: those far from all the others, if they are very rare or a logger's placeholder."""
    none = np.zeros(len(values), bool)
    if len(values) < FEWEST_ROWS:
        return none
    sample = values[:: len(values) // SAMPLE + 1]
    low, high = np.quantile(sample, [0.02, 0.98], method="nearest").tolist()
    width = high - low or abs(high)
    if not width or low - far * width < values.min() <= values.max() < high + far * width:
        return none
    distance = np.maximum(low - values.astype(float), values - np.float64(high)) / width
    is_far = distance > far
    if distance[is_far].min(initial=np.inf) < 4 * distance[~is_far].max():  # a long tail
        return none
    if is_far.sum() <= max(RARE * len(values), 1):
        return is_far
    return is_far & np.isin(np.abs(values), np.array(PLACEHOLDERS, np.float32))


def without_wild(part: Part, columns: Columns, report: Report) -> Part:
    table, kept = part.table, np.ones(len(part.rows), bool)

    def leave_out(name: str, values: np.ndarray, is_wild: np.ndarray, rows: np.ndarray) -> None:
        if is_wild.any():
            kept[is_wild] = False
            at = int(is_wild.argmax())
            line = table.lines[min(rows[at], len(table) - 1)]
            note = (
                f"{table.source}, {table.unit} {line}, column {name!r}: {values[at]:g} is far from "
                "all the other values, so transitions with such a value were left out. If it is "
                "real, set data.literal=true."
            )
            report.notes += [] if note in report.notes else [note]

    amounts = [(name, now, part.rows) for name, (now, _) in part.obs.items()]
    later = part.rows if part.is_standalone else part.rows + 1
    afters = (after for _, after in part.obs.values())
    amounts += [(x, y, later) for x, y in zip(columns.next_obs or columns.obs, afters, strict=True)]
    if isinstance(part.action, Actuators):
        positions = zip(part.action.names, part.action.positions.T, strict=True)
        amounts += [(name, Values(name, values), part.rows) for name, values in positions]
    for name, values, rows in amounts:
        if values.labels is None:
            leave_out(name, values.array, find_wild(values.array, FAR_READING), rows)
    # An ending's reward is often of another size than a step's.
    for group in (part.terminated, ~part.terminated) if columns.reward else ():
        is_wild = np.zeros_like(group)
        is_wild[group] = find_wild(part.reward[group], FAR_REWARD)
        leave_out(columns.reward or "", part.reward, is_wild, part.rows)
    report.dropped["a wild value"] += int((~kept).sum())
    return part if kept.all() else part.take(kept)
