"""A log's clock as seconds, and the gaps in it."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from nfq.data.numbers import Notation
from nfq.data.periods import DAY, UNIT_WORDS, UNITS
from nfq.data.table import Table
from nfq.spaces.labels import key

DATES = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d-%b-%y", "%d-%b-%Y", "%d %b %Y", "%b %d %Y"),
    *(f"{day}%y" for day in ("%m/%d/", "%d/%m/", "%d.%m.", "%d-%m-", "%m-%d-")),
    *(f"{day}%Y" for day in ("%m/%d/", "%d/%m/", "%d.%m.", "%d-%m-", "%m-%d-")),
)
TIMES = "%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"
FORMS = (
    *(f"{date} {time}" for date in DATES for time in TIMES),
    *(f"%Y-%m-%d{mark}{time}" for mark in "T " for time in ("%H:%M:%S%.f%#z", "%H:%M%#z")),
    *(f"%Y-%m-%dT{time}" for time in TIMES[:2]),
    *DATES,
)
ZONE = r"\s+[A-Z]{2,4}T$|\s+UTC$"  # such as CST. A change of zone then shows as a jump.

JITTER = 0.25  # of the usual step
# As multiples of the usual step. An irregular clock is that of events, whose waits vary widely.
GAP_FROM, IRREGULAR_GAP_FROM = 1.75, 50


def read_clocks(table: Table, names: list[str], notation: Notation) -> dict[str, np.ndarray]:
    """Those that can be read, as seconds, with NaN for a cell that cannot. A step count is last."""
    cells = {name: table[name] for name in sorted(names, key=lambda name: key(name) == "step")}
    clocks = {name: _seconds(name, column, notation) for name, column in cells.items()}
    dates = [name for name, clock in clocks.items() if np.nanmax(clock % DAY, initial=-1) == 0]
    times = [name for name, column in cells.items() if is_time_of_day(column)]
    if dates and times and dates[0] != times[0]:
        clocks[dates[0]] = clocks[dates[0]] + clocks.pop(times[0])
    return {name: clock for name, clock in clocks.items() if np.isfinite(clock).any()}


def is_time_of_day(cells: pl.Series) -> bool:
    if cells.dtype != pl.String:
        return cells.dtype == pl.Time
    return bool(cells.drop_nulls()[:1].str.contains(r"^\s*\d\d?:\d\d").any())


def _seconds(name: str, cells: pl.Series, notation: Notation) -> np.ndarray:
    if cells.dtype == pl.Time:
        return cells.cast(pl.Int64).to_numpy() / 1e9
    if cells.dtype == pl.Duration:
        return cells.dt.total_microseconds().to_numpy() / 1e6
    if cells.dtype.is_temporal():
        return cells.dt.epoch("us").to_numpy() / 1e6
    if cells.dtype != pl.String or notation.parse(cells.drop_nulls()[:1]).count():
        unit = re.search(rf"[(\[_]{UNIT_WORDS}[)\]]?$", key(name))
        numbers = notation.parse(cells).to_numpy()
        is_epoch_ms = 1e12 < np.nanmax(numbers, initial=0) < 1e13  # from the year 2001
        return numbers * UNITS[unit[1] if unit else "ms" if is_epoch_ms else "s"]
    return _from_text(cells)


def _from_text(cells: pl.Series) -> np.ndarray:
    """1/2/2030 may be either day. The reading that parses most and jumps least is taken."""
    if cells.drop_nulls()[:1].str.contains(rf"^\s|\s$|,|{ZONE}").any():
        cells = cells.str.strip_chars().str.replace(ZONE, "")
        cells = cells.str.replace_all(", ", " ", literal=True).str.replace(",", ".", literal=True)
    sample = cells.drop_nulls()
    sample = pl.concat([sample[:2], sample.gather_every(len(sample) // 20 + 1)])
    readings = []
    for form in FORMS:
        years = sample.str.to_datetime(form, strict=False).dt.year()
        if (years > 1900).sum() > len(sample) / 4:
            readings.append(_parse(cells, form))
    if not readings:
        readings = [
            cells.str.to_time(form, strict=False).cast(pl.Int64).to_numpy() / 1e9
            for form in TIMES
            if sample.str.to_time(form, strict=False).count()
        ]
    if len(readings) == 1:
        return readings[0]
    return min(
        readings,
        key=lambda x: (np.isnan(x).sum(), np.nansum(np.abs(np.diff(x)))),
        default=np.full(len(cells), np.nan),
    )


def _parse(cells: pl.Series, form: str) -> np.ndarray:
    to_datetime = pl.col("clock").str.to_datetime(form, strict=False, cache=False)
    query = pl.LazyFrame({"clock": cells}).select(to_datetime)
    # The streaming engine uses every core, where a Series would use one.
    times = query.collect(engine="streaming")["clock"]
    if times.null_count() > cells.null_count():  # spreadsheets leave out the time at midnight
        times = times.fill_null(cells.str.to_datetime(form.split(" %")[0], strict=False))
    return times.dt.epoch("us").to_numpy() / 1e6


class Pace(NamedTuple):
    step: float  # the usual one, in seconds
    is_regular: bool
    gaps: np.ndarray  # [rows], whether the next row comes too late to be this one's successor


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
    longest = step * (GAP_FROM if is_regular else IRREGULAR_GAP_FROM)
    return Pace(step, is_regular, steps > longest)
