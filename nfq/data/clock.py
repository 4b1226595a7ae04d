"""A log's clock as seconds, and the gaps in it."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from nfq.base.errors import InputError
from nfq.data import dates
from nfq.data.numbers import Notation
from nfq.data.periods import DAY, UNIT_WORDS, UNITS, as_period
from nfq.data.table import Table
from nfq.spaces.labels import key

UNREADABLE = "Give its pattern, as in 'data.time_format=%d.%m.%Y %H:%M:%S', or rewrite it as that."
EXCEL_DAYS = 29_000, 73_000  # the years 1979 to 2099
JITTER = 0.25  # of the usual step
# As multiples of the usual step. An irregular clock is that of events, whose waits vary widely.
GAP_FROM, IRREGULAR_GAP_FROM = 1.75, 50


def read_clocks(
    table: Table, names: list[str], notation: Notation, form: str | None, is_strict: bool = True
) -> dict[str, np.ndarray]:
    """Those that can be read, as seconds, with NaN for a cell that cannot. A step count is last.

    `form` is data.time_format. If `is_strict`, a cell that does not follow it is refused.
    """
    if form:
        return _in_given_form(table, names, notation, form, is_strict)
    cells = {name: table[name] for name in sorted(names, key=lambda name: key(name) == "step")}
    clocks = {name: _seconds(table, name, notation) for name in cells}
    times = [name for name, column in cells.items() if is_time_of_day(column)]
    if times:
        days = [name for name, clock in clocks.items() if np.nanmax(clock % DAY, initial=-1) == 0]
        if days and days[0] != times[0]:
            clocks[days[0]] = clocks[days[0]] + clocks.pop(times[0])
    return {name: clock for name, clock in clocks.items() if np.isfinite(clock).any()}


def _in_given_form(
    table: Table, names: list[str], notation: Notation, form: str, is_strict: bool
) -> dict[str, np.ndarray]:
    """Several columns are read as one text, with spaces between them."""
    names = [name for name in names if key(name) != "step"] or names
    if not names:
        raise InputError(f"{table.source}: data.time_format needs a clock. Name it with data.time.")
    if any(table[name].dtype.is_temporal() for name in names):  # the source has read it already
        return read_clocks(table, names, notation, None)
    if form == "excel":
        seconds = _from_days(np.sum([notation.parse(table[name]) for name in names], 0))
    elif form == "%s":
        seconds = notation.parse(table[names[0]]).to_numpy()
    else:
        parts = [table[name].cast(pl.String).str.strip_chars() for name in names]
        seconds = dates.by_pattern(pl.select(pl.concat_str(parts, separator=" ")).to_series(), form)
    is_unread = np.isnan(seconds)
    if is_strict and (is_unread := is_unread & ~table.blank(names[0], is_unread)).any():
        table.fail(names[0], is_unread, f"does not follow data.time_format={form!r}")
    return {names[0]: seconds} if np.isfinite(seconds).any() else {}


def _from_days(days: np.ndarray) -> np.ndarray:
    """Day numbers are written with too few decimals to give whole seconds back."""
    steps = np.abs(np.diff(days * DAY))
    usual = np.median(steps[steps > 0]) if (steps > 0).any() else 0
    return np.round(days * DAY, 0 if usual > 2.9 else 2 if usual > 0.09 else 3)


def is_time_of_day(cells: pl.Series) -> bool:
    if cells.dtype != pl.String:
        return cells.dtype == pl.Time
    return bool(cells.drop_nulls()[:1].str.contains(r"^\s*\d\d?:\d\d").any())


def lacks_date(cells: pl.Series, form: str | None) -> bool:
    """Whether the clock starts again at midnight."""
    if form and not cells.dtype.is_temporal():
        return form != "excel" and not dates.has_day(form)
    return is_time_of_day(cells)


def _seconds(table: Table, name: str, notation: Notation) -> np.ndarray:
    cells = table[name]
    if cells.dtype == pl.Time:
        return cells.cast(pl.Int64).to_numpy() / 1e9
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds().to_numpy() / 1e6
    if cells.dtype.is_temporal():
        return cells.dt.epoch("us").to_numpy() / 1e6
    if not _holds_numbers(cells, notation):
        return dates.by_trial(cells)
    numbers = notation.parse(cells).to_numpy()
    is_epoch_ms = 1e12 < np.nanmax(numbers, initial=0) < 1e13  # from the year 2001
    return numbers * UNITS[_unit(table, name) or ("ms" if is_epoch_ms else "s")]


def _holds_numbers(cells: pl.Series, notation: Notation) -> bool:
    if cells.dtype != pl.String:
        return cells.dtype.is_numeric()
    return bool(notation.parse(cells.drop_nulls()[:1]).count())


def _unit(table: Table, name: str) -> str | None:
    """From the column's name, or a line below it."""
    if found := re.search(rf"[(\[_]{UNIT_WORDS}[)\]]?$", key(name)):
        return found[1]
    for word in table.units.get(name, ()):
        if found := re.fullmatch(rf"[(\[]?{UNIT_WORDS}[)\]]?", key(word).replace("\u03bc", "u")):
            return found[1]
    return None


def refuse_day_numbers(table: Table, name: str, seconds: np.ndarray, notation: Notation) -> None:
    """A spreadsheet's dates, where they would make a round step and seconds would not."""
    if _unit(table, name) or not _holds_numbers(table[name], notation):
        return
    steps = np.abs(np.diff(seconds))
    if not (steps.any() and EXCEL_DAYS[0] < seconds.min() <= seconds.max() < EXCEL_DAYS[1]):
        return
    usual = np.median(steps[steps > 0])
    step = float(steps[np.abs(steps - usual) < usual / 2].mean())
    if step < 0.5 and abs(float(f"{step:.2g}") / step - 1) > 0.002:
        raise InputError(
            f"{table.source}, column {name!r}: as seconds, these numbers give a row every "
            f"{step:.3g} s, and as a spreadsheet's days every {as_period(round(step * DAY))}.\n"
            "Say data.time_format=excel for days, or data.time_format=%s for seconds."
        )


class Pace(NamedTuple):
    step: float  # the usual one, in seconds
    is_regular: bool
    gaps: np.ndarray  # [rows], whether the next row comes too late to be this one's successor

    @property
    def longest(self) -> float:
        """The longest step that is no gap."""
        return self.step * (GAP_FROM if self.is_regular else IRREGULAR_GAP_FROM)


def find_pace(seconds: np.ndarray, ends: np.ndarray) -> Pace | None:
    """`ends` marks the rows after which the clock may jump in any case."""
    steps = np.append(np.diff(seconds), np.nan)
    steps[ends] = np.nan
    forward = steps[steps > 0]
    if not len(forward):
        return None
    sample = forward[:: len(forward) // 10_000 + 1]
    step = float(np.quantile(sample, 0.5, method="lower"))
    is_regular = bool((np.abs(sample - step) <= JITTER * step).mean() > 2 / 3)
    pace = Pace(step, is_regular, np.zeros(0, bool))
    return pace._replace(gaps=steps > pace.longest)
