"""From a historian's rows to evenly spaced ones: gaps, shifts, dropouts, data.where and periods.

Each step counts what it does. Wherever rows are missing, the row before is marked as a break.
"""

import numpy as np
import polars as pl

from nfq.base.errors import InputError
from nfq.config import DataConfig
from nfq.data import cells, conditions, episodes, tags, wild
from nfq.data.clock import (
    JITTER,
    UNREADABLE,
    Pace,
    find_pace,
    lacks_date,
    read_clocks,
    refuse_day_numbers,
)
from nfq.data.columns import Columns
from nfq.data.log import Report
from nfq.data.numbers import Notation
from nfq.data.part import looks_continuous
from nfq.data.periods import DAY, as_period
from nfq.data.resampling import resample
from nfq.data.table import Table
from nfq.spaces.labels import SWITCHES, key


class Cleaner:
    def __init__(
        self, table: Table, columns: Columns, config: DataConfig, notation: Notation, report: Report
    ) -> None:
        self.table, self.columns, self.config = table, columns, config
        self.notation, self.report = notation, report
        self.needs_fixed_rate = columns.rules.is_time_series or bool(config.period)

    def clean(self, actions: str) -> None:
        """Changes the table. `actions` is the key of that name."""
        table, columns, config = self.table, self.columns, self.config
        clocks = {}
        if not columns.next_obs and (config.period or not config.literal):
            clocks = self._clocks_in_order()
        ends = self._ends()
        table.clocks = clocks
        if self.needs_fixed_rate:  # other logs are checked later, once their episodes are known
            episodes.check_clocks(table, ends, self.report)
            table.clocks = {}
        seconds = next(iter(clocks.values()), None)
        pace = None if seconds is None else self._pace(seconds, ends)
        if seconds is not None and pace:
            self._mark_gaps(seconds, pace, ends)

        unmatched = self._shift(ends | table.breaks)
        if config.missing != "refuse":
            self._empty_dropouts()
        if columns.rules.only_amounts:
            self._read_switches()
        if config.missing == "hold":
            self._hold(ends | table.breaks)
        kept = self._drop_rows(unmatched)

        if config.period:
            if seconds is None or not pace:
                raise InputError(
                    f"{table.source}: data.period needs a clock, and no next_ columns. "
                    "Name the clock's column with data.time."
                )
            table.breaks |= self._ends()
            averaged = self._continuous_actuators(actions)
            seconds = seconds[kept]
            resample(table, columns, averaged, seconds, pace, config, self.notation, self.report)

    def _pace(self, seconds: np.ndarray, ends: np.ndarray) -> Pace | None:
        if self.config.tag:
            return tags.find_scan(self.table, self.columns.values, seconds, ends)
        return find_pace(seconds, ends)

    def _continuous_actuators(self, actions: str) -> list[str]:
        """The action's columns if they hold amounts, and none if they hold classes."""
        table, columns = self.table, self.columns
        if columns.actuators:
            return columns.actuators
        if columns.rules.only_amounts or actions == "continuous":
            return [columns.action]
        if actions == "discrete" or columns.action in columns.categorical:
            return []
        found = cells.actions(table, columns.action, ~table.breaks, self.notation, False)
        return [columns.action] if looks_continuous(found[~table.breaks]) else []

    def _ends(self) -> np.ndarray:
        """[rows] whether an episode ends here."""
        table, columns = self.table, self.columns
        ends = episodes.id_ends(table, columns.episode, columns.starts)
        for name in columns.terminated, columns.truncated:
            ends = ends | cells.flags(table, name)[0]
        return ends

    def _clocks_in_order(self) -> dict[str, np.ndarray]:
        table, columns = self.table, self.columns
        clocks = read_clocks(table, columns.clocks, self.notation, self.config.time_format)
        self._check_are_read(clocks)
        for name, clock in clocks.items():
            if lacks_date(table[name], self.config.time_format):
                clock = clock + DAY * (np.diff(clock, prepend=clock[0]) < -DAY / 2).cumsum()
            if (is_empty := np.isnan(clock)).any():  # or a gap could hide behind such a cell
                rows = np.arange(len(clock))
                clock = np.interp(rows, rows[~is_empty], clock[~is_empty])
                self.report.filled[name] += int(is_empty.sum())
            if self.needs_fixed_rate and not self.config.time_format:
                refuse_day_numbers(table, name, clock, self.notation)
            clocks[name] = clock
        first = next(iter(clocks.values()), None)
        if columns.rules.is_time_series and first is not None and (np.diff(first) < 0).mean() > 0.9:
            table.take(np.arange(len(table))[::-1].copy())
            clocks = {name: clock[::-1] for name, clock in clocks.items()}
            self.report.notes.append(f"{table.source} begins with its newest row, and was turned.")
        if self.needs_fixed_rate and clocks:
            return self._without_repeats(clocks)
        return clocks

    def _check_are_read(self, clocks: dict[str, np.ndarray]) -> None:
        table, names = self.table, self.columns.clocks
        if names and not clocks and (self.needs_fixed_rate or self.config.time):
            table.fail(names[0], np.ones(len(table), bool), "is not a time", UNREADABLE)
        times = [name for name in names if key(name) != "step"]
        if times and not clocks.keys() & times and table[times[0]].count():
            self.report.notes.append(
                f"{table.source}: the times in {times[0]!r} cannot be read, so they show no gaps. "
                + UNREADABLE
            )

    def _without_repeats(self, clocks: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Overlapping exports repeat rows. Under a coarse clock, rows of one time would differ."""
        table = self.table
        repeats = np.flatnonzero(np.diff(next(iter(clocks.values()))) == 0) + 1
        if not len(repeats) or not table.frame[repeats].equals(table.frame[repeats - 1]):
            return clocks
        self.report.dropped["a repeat of the row before"] += len(repeats)
        table.take(np.delete(np.arange(len(table)), repeats))
        return {name: np.delete(clock, repeats) for name, clock in clocks.items()}

    def _mark_gaps(self, seconds: np.ndarray, pace: Pace, ends: np.ndarray) -> None:
        table, report = self.table, self.report
        report.periods.append(pace.step)
        steps = np.append(np.diff(seconds), np.inf)
        gaps = pace.gaps
        if self.needs_fixed_rate:
            gaps = gaps | ((steps < 0) & ~ends)
        if self.columns.rules.is_time_series and not self.config.period:
            self._check_is_even(pace)
            if (steps == 0).mean() < JITTER:
                gaps = gaps | (steps == 0)
            else:
                report.periods.pop()
                report.notes.append(
                    f"{table.source}: many rows share a time, so the clock does not give their "
                    "period. They were taken as evenly spaced."
                )
        if gaps.any():
            table.breaks |= gaps
            report.gaps += int(gaps.sum())
            report.notes.append(
                f"{table.source}: the clock, whose usual step is {as_period(pace.step)}, has a gap "
                f"after {table.unit} {table.lines[gaps.argmax()]} ({gaps.sum():,} in all). "
                "No transition crosses one."
            )

    def _check_is_even(self, pace: Pace) -> None:
        if not pace.is_regular:
            raise InputError(
                f"{self.table.source}: the rows are unevenly spaced, but a controller acts at a "
                f"fixed rate.\nResample them, as with data.period={as_period(pace.step)} "
                "data.missing=hold."
            )

    def _empty_dropouts(self) -> None:
        """Among numbers, a word such as Bad or I/O Timeout is a historian's missing reading."""
        for name in self.columns.values:
            column = self.table[name]
            if column.dtype.is_float():
                self.table[name] = column.fill_nan(None)
            elif column.dtype == pl.String:
                words = column.str.strip_chars().str.to_lowercase().fill_null("")
                is_given, is_amount = words != "", words.str.contains(r"^[^#]*\d")  # not #DIV/0!
                if self.columns.rules.only_amounts:
                    is_given = is_amount | words.is_in(list(SWITCHES))
                elif name not in self.columns.categorical:
                    has_numbers = self.notation.parse(column).count() > is_given.sum() / 2
                    is_given = is_amount if has_numbers else is_given
                self.table[name] = column.set(~is_given, None)

    def _read_switches(self) -> None:
        """ON and OFF become 1 and 0."""
        for name in self.columns.values:
            column = self.table[name]
            if column.dtype == pl.String and not self.notation.parse(column[:100]).count():
                words = column.str.strip_chars().str.to_lowercase()
                digits = {word: str(value) for word, value in SWITCHES.items()}
                self.table[name] = words.replace_strict(digits, default=column)

    def _hold(self, ends: np.ndarray) -> None:
        table = self.table
        stretch = np.roll(ends, 1).cumsum()
        # An observation that stands in two rows is better known from its other cell.
        for now, after in zip(self.columns.obs, self.columns.next_obs, strict=False):
            for name, other, shift in (now, after, 1), (after, now, -1):
                cell = pl.col("cell").fill_null(pl.col("other").shift(shift).over("stretch"))
                self._fill(name, cell, other=table[other], stretch=stretch)
        tested = filter(None, map(table.find, self.config.where))
        names = list(dict.fromkeys([*self.columns.values, *tested]))
        lasting = tags.on_change(table, names) if self.config.tag else ()
        for name in names:
            held = pl.col("cell").forward_fill()
            if name != self.columns.reward:
                self._fill(name, held if name in lasting else held.over("stretch"), stretch=stretch)

    def _fill(self, name: str, filled: pl.Expr, **beside: pl.Series | np.ndarray) -> None:
        """In the expression, the column is called "cell"."""
        column = self.table[name]
        if column.has_nulls():
            self.table[name] = pl.DataFrame({"cell": column, **beside}).select(filled).to_series()
            self.report.filled[name] += column.null_count() - self.table[name].null_count()

    def _shift(self, ends: np.ndarray) -> np.ndarray:
        """Returns the mask of the rows whose new cell would come from beyond a gap or an end."""
        table, rows = self.table, np.arange(len(self.table))
        stretch, unmatched = np.roll(ends, 1).cumsum(), np.zeros(len(table), bool)
        for wanted, shift in self.config.shift.items():
            name, sources = table.need(wanted, "data.shift"), (rows - shift).clip(0, len(rows) - 1)
            table[name] = table[name].gather(sources)
            unmatched |= (sources != rows - shift) | (stretch[sources] != stretch)
        return unmatched

    def _drop_rows(self, unmatched: np.ndarray) -> np.ndarray:
        """Returns the mask of the rows that stay."""
        table, columns = self.table, self.columns
        kept = np.ones(len(table), bool)

        def drop(rows: np.ndarray, reason: str) -> None:
            self.report.dropped[reason] += int((rows & kept).sum())
            kept[rows] = False
            if not kept.any():
                raise InputError(
                    f"{table.source}: no row is left, the last having been dropped as {reason}.\n"
                    "Check data.where and data.missing, or choose the columns with data.obs."
                )

        drop(unmatched, "left with no cell by data.shift")
        for wanted, condition in self.config.where.items():
            name = table.need(wanted, "data.where")
            is_met = conditions.meets(table, name, condition, self.notation)
            drop(~is_met, f"outside data.where for {name!r}")
        if self.config.missing != "refuse":
            terminated = cells.flags(table, columns.terminated)[0]
            obs, next_obs = set(columns.obs), set(columns.next_obs)
            for name in columns.values:
                is_empty = table[name].is_null().to_numpy()
                if name in next_obs:
                    is_empty = is_empty & ~terminated
                if columns.next_obs or self.needs_fixed_rate or name in obs:
                    drop(is_empty, f"empty in {name!r}")
                else:  # the row still gives the observation that followed the one before it
                    drop(is_empty & terminated, f"empty in {name!r}")
                    table.breaks |= is_empty
        if self.config.period and not self.config.literal:  # a mean would hide them
            for name in columns.values:
                drop(self._wild_rows(name), "a wild value")
        if not kept.all():
            table.breaks[:-1] |= ~kept[1:]
            table.take(np.flatnonzero(kept))
        return kept

    def _wild_rows(self, name: str) -> np.ndarray:
        values = self.notation.parse(self.table[name]).cast(pl.Float32).to_numpy()
        is_wild, rows = np.zeros(len(values), bool), np.flatnonzero(np.isfinite(values))
        far = wild.FAR_REWARD if name == self.columns.reward else wild.FAR_READING
        is_wild[rows] = wild.find_wild(self.table, name, values[rows], rows, far, self.report)
        return is_wild
