"""data.period: the rows that a controller acting at that period would have seen.

A reading is the latest one at each moment, since a mean over the period would show the future. A
continuous actuator is its mean over the period that follows, and a reward is the sum.
"""

import numpy as np
import polars as pl

from nfq.base.errors import InputError
from nfq.config import DataConfig
from nfq.data.clock import JITTER, Pace
from nfq.data.columns import Columns
from nfq.data.log import Report
from nfq.data.numbers import Notation, numbers
from nfq.data.periods import as_period, to_seconds
from nfq.data.table import Table, check_size


def resample(
    table: Table,
    columns: Columns,
    averaged: list[str],
    seconds: np.ndarray,
    pace: Pace,
    config: DataConfig,
    notation: Notation,
    report: Report,
) -> None:
    """Changes the table. Each stretch between breaks gets a grid from its own first row."""
    period = to_seconds(config.period or "")
    if columns.terminated or columns.truncated:
        raise InputError(f"{table.source}: data.period would lose the flags that end its episodes.")
    if period < (1 - JITTER) * pace.step and config.missing != "hold":
        raise InputError(
            f"{table.source}: data.period={config.period} is shorter than the log's own step of "
            f"{as_period(pace.step)}.\nLengthen it, or repeat rows with data.missing=hold."
        )
    # The stretches are laid end to end, so that the clock only goes forward.
    elapsed = np.append(0, np.where(table.breaks[:-1], 2 * period, np.diff(seconds)).cumsum())
    slack = min(pace.step, period) / 2 if pace.is_regular else 0  # for a jittery clock
    firsts, lasts = elapsed[np.roll(table.breaks, 1)], elapsed[table.breaks]
    counts = ((lasts - firsts + slack) // period).astype(int) + 1
    check_size(f"{table.source} at data.period={config.period}", cells=sum(counts.tolist()) * 10)
    ages = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    moments = np.repeat(firsts, counts) + period * ages
    grid = pl.DataFrame({"time": moments + slack})
    known = pl.DataFrame({"time": elapsed}).with_row_index("row")
    rows = grid.join_asof(known, on="time")["row"].to_numpy().astype(int)

    everywhere, changed = np.ones(len(table), bool), {}
    breaks = np.append(ages[1:] == 0, True)
    starts = elapsed[rows] if slack and period >= pace.step else moments
    for name in averaged:
        position = numbers(table, name, everywhere, notation).astype(float)
        changed[name] = _means(position, elapsed, starts, breaks, position[rows])
    if not averaged:
        _note_changes_within_periods(
            table, columns.action, rows[~breaks], rows[1:][~breaks[:-1]], report
        )
    if columns.reward:
        totals = np.append(0, numbers(table, columns.reward, ~table.breaks, notation)[:-1])
        totals = np.nan_to_num(totals).cumsum(dtype=float)[rows]
        changed[columns.reward] = np.diff(totals, append=totals[-1])

    used = len(np.unique(rows))
    report.dropped[f"between the moments of data.period={config.period}"] += len(table) - used
    report.repeated_rows += len(rows) - used
    report.periods[-1] = period
    table.take(rows)
    table.breaks = breaks
    for name, values in changed.items():
        table[name] = pl.Series(values)


def _note_changes_within_periods(
    table: Table, action: str, firsts: np.ndarray, ends: np.ndarray, report: Report
) -> None:
    """Each period has the rows from its first up to its end."""
    changes_so_far = table[action].rle_id().to_numpy()
    lasts = np.maximum(ends - 1, firsts)
    if count := np.count_nonzero(changes_so_far[lasts] != changes_so_far[firsts]):
        report.notes.append(
            f"{table.source}: the action changes within {count:,} periods of data.period, and "
            "the first one stands for each. If it is an amount, set actions=continuous."
        )


def _means(
    position: np.ndarray,
    elapsed: np.ndarray,
    starts: np.ndarray,
    breaks: np.ndarray,
    otherwise: np.ndarray,
) -> np.ndarray:
    """Of a position that is held from row to row, from each start to the next."""
    integral = np.append(0, (position[:-1] * np.diff(elapsed)).cumsum())
    areas = np.diff(np.interp(starts, elapsed, integral), append=0)
    lengths = np.diff(starts, append=0)
    means = np.divide(areas, lengths, out=otherwise, where=~breaks & (lengths > 0))
    return means.clip(position.min(), position.max())  # rounding may take it past an end
