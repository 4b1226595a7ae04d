"""An export with a row for each tag and time, as a table with a column for each tag."""

import dataclasses

import numpy as np
import polars as pl

from nfq.base.errors import InputError
from nfq.config import DataConfig
from nfq.data import conditions
from nfq.data.cells import distinct
from nfq.data.clock import JITTER, UNREADABLE, Pace, find_pace, lacks_date, read_clocks
from nfq.data.columns import find_readings_clocks
from nfq.data.log import Report, Rules
from nfq.data.numbers import find_notation
from nfq.data.table import Table, check_size, listed
from nfq.spaces.labels import key, spelling_key


def widen(
    table: Table, config: DataConfig, rules: Rules, report: Report
) -> tuple[Table, DataConfig]:
    """The config that comes back names the clock, and lacks the conditions that were used here."""
    readings = _Readings(table, config, report)
    own = {name: wanted for name, wanted in config.where.items() if table.find(name)}
    conditions.note_poor_quality(table, config, readings.notation, report)
    for name, wanted in own.items():
        readings.keep_where(table.need(name, "data.where"), wanted)

    marks = config.reward, config.episode, config.terminated, config.truncated
    required = (name for names in rules.required.values() for name in names)
    named = *(config.obs or ()), *config.action_names, *marks, *required, *config.where
    wide = readings.spread(None if config.obs is None else {key(name) for name in named if name})
    others = {name: wanted for name, wanted in config.where.items() if name not in own}
    return wide, dataclasses.replace(config, time=readings.clocks, where=others)


class _Readings:
    """The table's rows that have a tag and a time."""

    def __init__(self, table: Table, config: DataConfig, report: Report) -> None:
        if not (config.tag and config.value):
            raise InputError("A file with a row for each tag needs both data.tag and data.value.")
        self.table, self.form, self.report = table, config.time_format, report
        tag = self.tag = table.need(config.tag, "data.tag")
        value = self.value = table.need(config.value, "data.value")
        clocks = self.clocks = find_readings_clocks(table, config)
        if len({tag, value, *clocks}) < 2 + len(clocks):
            raise InputError("data.tag, data.value and data.time must name different columns.")
        self.notation = find_notation(table, [value], config.decimal)

        read = read_clocks(table, clocks, self.notation, self.form, is_strict=False)
        seconds = next(iter(read.values()), np.full(len(table), np.nan))
        everywhere = np.ones(len(table), bool)
        is_empty = table.blank(value, everywhere)
        if (is_undated := np.isnan(seconds) & ~is_empty).any():
            problem = f"does not follow {self.form!r}" if self.form else "is not a time"
            table.fail(clocks[0], is_undated, problem, UNREADABLE)
        if (is_nameless := table.blank(tag, ~is_empty)).any():
            table.fail(tag, is_nameless, "is missing", "Give every reading its tag.")
        if is_empty.all():
            raise InputError(f"{table.source} has no readings in the column {value!r}.")
        is_kept = ~np.isnan(seconds) & ~table.blank(tag, everywhere)
        report.skipped["with no reading"] += int((~is_kept).sum())
        table.take(np.flatnonzero(is_kept))
        if short := np.intersect1d(table.short_lines, table.lines).tolist():
            table.refuse_short_line(short[0])
        self.seconds, self.is_empty = seconds[is_kept], is_empty[is_kept]

    def keep_where(self, name: str, condition: object) -> None:
        """The others count as empty."""
        is_met = conditions.meets(self.table, name, condition, self.notation)
        self.report.skipped[f"readings outside data.where for {name!r}"] += int((~is_met).sum())
        self.is_empty |= ~is_met
        if self.is_empty.all():
            found = listed(distinct(self.table[name])[0].to_list())
            raise InputError(
                f"{self.table.source}: no reading meets data.where. Column {name!r} holds {found}."
            )

    def spread(self, used: set[str] | None) -> Table:
        """Rows are in time order, and tags in the order in which the file first has them.

        `used` are the keys of the tags that count, where that is not all of them.
        """
        table, clocks = self.table, self.clocks
        spellings, spelling_of_row = distinct(table[self.tag].cast(pl.String).str.strip_chars())
        tags, tag_of_spelling = np.unique(list(map(spelling_key, spellings)), return_inverse=True)
        codes = tag_of_spelling[spelling_of_row]
        _, firsts, moments = np.unique(self.seconds, return_index=True, return_inverse=True)
        check_size(f"{table.source} with a column for each tag", cells=len(firsts) * len(tags))
        by_tag = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
        header, columns = list(clocks), [table[name].gather(firsts) for name in clocks]
        for rows in sorted(by_tag, key=lambda rows: rows[0]):
            if len(rows) == 1 and 0 < moments[rows[0]] == len(firsts) - 1:  # a closing mark
                self.report.skipped["a tag's only reading, at the very end"] += 1
                continue
            if len(clocks) == 1 and lacks_date(table[clocks[0]], self.form):
                _refuse_midnight(table, clocks[0], rows, self.seconds)
            header.append(spellings[int(spelling_of_row[rows[0]])])
            rows = rows[~self.is_empty[rows]]
            row_at = np.full(len(firsts), -1)
            row_at[moments[rows[::-1]]] = rows[::-1]
            if used is None or key(header[-1]) in used:
                self._refuse_different(rows, row_at[moments[rows]])
            places = pl.Series(row_at).set(pl.Series(row_at < 0), None)
            columns.append(table[self.value].gather(places))
        frame = pl.DataFrame([cells.alias(str(at)) for at, cells in enumerate(columns)])
        lines, units = table.lines[firsts], table.units
        return Table(table.source, header, frame, lines, table.unit, table.decimal, units=units)

    def _refuse_different(self, rows: np.ndarray, firsts: np.ndarray) -> None:
        """Beside each row is the first one of its tag and time."""
        rows, firsts = rows[rows != firsts], firsts[rows != firsts]
        later, first = (self.table[self.value].gather(x) for x in (rows, firsts))
        is_equal = (self.notation.parse(later) == self.notation.parse(first)).fill_null(False)
        if len(rows := rows[~(is_equal | (later == first)).to_numpy()]):
            self.table.fail(
                self.value,
                np.isin(np.arange(len(self.table)), rows),
                "differs from another reading of that tag and time",
                "Remove one. If the clock was put back, export the times in UTC or with an offset.",
            )


def _refuse_midnight(table: Table, clock: str, rows: np.ndarray, seconds: np.ndarray) -> None:
    steps = np.diff(seconds[rows])
    if (steps < 0).any() and (steps > 0).any():
        is_back = np.isin(np.arange(len(table)), rows[1:][steps < 0])
        fix = "Readings are put in order by their time, so give a date too: data.time=[day,hour]."
        table.fail(clock, is_back, "is earlier than that tag's reading before it", fix)


def find_scan(table: Table, names: list[str], seconds: np.ndarray, ends: np.ndarray) -> Pace | None:
    """The pace of the tag with the most readings. The others' may come at moments in between."""
    busiest = max(names, key=lambda name: table[name].count())
    rows = np.flatnonzero(table[busiest].is_not_null().to_numpy())
    pace = find_pace(seconds[rows], np.zeros(len(rows), bool)) if len(rows) else None
    if pace is None:
        return None
    steps = np.append(np.diff(seconds), np.inf)
    are_together = (steps < pace.step / 2).mean() < JITTER / 2
    return Pace(pace.step, pace.is_regular and are_together, (steps > pace.longest) & ~ends)


def on_change(table: Table, names: list[str]) -> set[str]:
    """Those with so few readings that they are recorded only when they change."""
    most = max(table[name].count() for name in names)
    return {name for name in names if table[name].count() < most / 2}
