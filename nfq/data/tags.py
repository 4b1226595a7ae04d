"""An export with a row for each tag and time, as a table with a column for each tag."""

import dataclasses

import numpy as np
import polars as pl

from nfq.base.errors import InputError
from nfq.config import DataConfig
from nfq.data import conditions
from nfq.data.cells import distinct
from nfq.data.clock import UNREADABLE, is_time_of_day, read_clocks
from nfq.data.columns import find_readings_clocks
from nfq.data.log import Report
from nfq.data.numbers import find_notation
from nfq.data.table import Table, check_size
from nfq.spaces.labels import key


def widen(table: Table, config: DataConfig, report: Report) -> tuple[Table, DataConfig]:
    """The config that comes back names the clock, and lacks the conditions that were used here."""
    if not (config.tag and config.value):
        raise InputError("A file with a row for each tag needs both data.tag and data.value.")
    tag, value = table.need(config.tag, "data.tag"), table.need(config.value, "data.value")
    clocks = find_readings_clocks(table, config)
    if len({tag, value, *clocks}) < 2 + len(clocks):
        raise InputError("data.tag, data.value and data.time must name different columns.")
    notation = find_notation(table, [value], config.decimal)
    own = {name: wanted for name, wanted in config.where.items() if table.find(name)}
    for wanted, condition in own.items():
        name = table.need(wanted, "data.where")
        is_met = conditions.meets(table, name, condition, notation)
        report.skipped[f"readings outside data.where for {name!r}"] += int((~is_met).sum())
        table[value] = table[value].set(pl.Series(~is_met), None)

    read = read_clocks(table, clocks, notation, config.time_format, is_strict=False)
    seconds = next(iter(read.values()), np.full(len(table), np.nan))
    everywhere = np.ones(len(table), bool)
    is_empty = table.blank(value, everywhere)
    if (is_undated := np.isnan(seconds) & ~is_empty).any():
        table.fail(clocks[0], is_undated, "is not a time", UNREADABLE)
    if (is_nameless := table.blank(tag, ~is_empty)).any():
        table.fail(tag, is_nameless, "is missing", "Give every reading its tag.")
    is_reading = ~np.isnan(seconds) & ~table.blank(tag, everywhere)
    report.skipped["with no reading"] += int((~is_reading).sum())
    table.take(np.flatnonzero(is_reading))
    if not len(table):
        raise InputError(f"{table.source} has no readings in the column {value!r}.")
    conditions.note_poor_quality(table, config, notation, report)

    wide = _spread(table, tag, value, clocks, seconds[is_reading], report)
    others = {name: wanted for name, wanted in config.where.items() if name not in own}
    return wide, dataclasses.replace(config, time=clocks, where=others)


def _spread(
    table: Table, tag: str, value: str, clocks: list[str], seconds: np.ndarray, report: Report
) -> Table:
    """Rows are in time order, and tags in the order in which the file first has them."""
    spellings, spelling_of_row = distinct(table[tag].cast(pl.String).str.strip_chars())
    tags, tag_of_spelling = np.unique([key(name) for name in spellings], return_inverse=True)
    codes = tag_of_spelling[spelling_of_row]
    _, firsts, moments = np.unique(seconds, return_index=True, return_inverse=True)
    check_size(f"{table.source} with a column for each tag", cells=len(firsts) * len(tags))
    by_tag = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    columns = [table[name].gather(firsts) for name in clocks]
    header = list(clocks)
    for rows in sorted(by_tag, key=lambda rows: rows[0]):
        if len(rows) == 1 and 0 < moments[rows[0]] == len(firsts) - 1:
            report.skipped["a tag's only reading, at the very end"] += 1  # such as a closing mark
            continue
        if len(clocks) == 1 and is_time_of_day(table[clocks[0]]):
            _refuse_midnight(table, clocks[0], rows, seconds)
        header.append(spellings[int(spelling_of_row[rows[0]])])
        columns.append(_readings(table, value, rows, moments[rows], len(firsts)))
    frame = pl.DataFrame([cells.alias(str(at)) for at, cells in enumerate(columns)])
    if short := np.intersect1d(table.short_lines, table.lines).tolist():
        table.refuse_short_line(short[0])
    units = {name: table.units[name] for name in clocks if name in table.units}
    lines = table.lines[firsts]
    return Table(table.source, header, frame, lines, table.unit, table.decimal, units=units)


def _readings(
    table: Table, value: str, rows: np.ndarray, moments: np.ndarray, count: int
) -> pl.Series:
    """[count]: one tag's reading at each moment, or null."""
    row_at = np.full(count, -1)
    row_at[moments[::-1]] = rows[::-1]
    differs = table[value].gather(rows).ne_missing(table[value].gather(row_at[moments]))
    if differs.any():
        is_second = np.isin(np.arange(len(table)), rows[differs.to_numpy()])
        fix = "Remove one. If the clock was put back, export the times in UTC or with their offset."
        table.fail(value, is_second, "differs from another reading of that tag and time", fix)
    return table[value].gather(pl.Series(row_at).set(pl.Series(row_at < 0), None))


def _refuse_midnight(table: Table, clock: str, rows: np.ndarray, seconds: np.ndarray) -> None:
    steps = np.diff(seconds[rows])
    if (steps < 0).any() and (steps > 0).any():
        is_back = np.isin(np.arange(len(table)), rows[1:][steps < 0])
        fix = "Readings are put in order by their time, so give a date too: data.time=[day,hour]."
        table.fail(clock, is_back, "is earlier than that tag's reading before it", fix)
