"""Dates and times of day in text, as seconds. A cell that cannot be read gives NaN."""

import re

import numpy as np
import polars as pl

from nfq.base.errors import InputError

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
FRACTIONS = "%3f", "%6f", "%9f"
DAY_DIRECTIVES = "dejFD"
# The directives that give a part, and how to write it in where a pattern has none.
MISSING_PARTS = (
    ("YyFD", "%Y", "2000"),
    (DAY_DIRECTIVES, "%j", "001"),
    ("HITR", "%H", "00"),
    ("MTR", "%M", "00"),
)


def by_trial(cells: pl.Series) -> np.ndarray:
    """1/2/2030 may be either day. The reading that parses most and jumps least is taken."""
    if cells.drop_nulls()[:1].str.contains(rf"^\s|\s$|,|{ZONE}").any():
        cells = cells.str.strip_chars().str.replace(ZONE, "")
        cells = cells.str.replace_all(", ", " ", literal=True).str.replace(",", ".", literal=True)
    sample = cells.drop_nulls()
    sample = pl.concat([sample[:2], sample.gather_every(len(sample) // 20 + 1)])
    years = (pl.first().str.to_datetime(x, strict=False).dt.year().alias(x) for x in FORMS)
    counts = (sample.to_frame().select(years) > 1900).sum().row(0, named=True)
    readings = [_parse(cells, form) for form in FORMS if counts[form] > len(sample) / 4]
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
    times = _to_datetime(cells, _of_fixed_width(form, cells.drop_nulls()[0]))
    # Spreadsheets leave out the time at midnight.
    for looser in form, form.split(" %")[0]:
        if times.null_count() > cells.null_count():
            times = times.fill_null(_to_datetime(cells, looser))
    return times.dt.epoch("us").to_numpy() / 1e6


def _of_fixed_width(form: str, example: str) -> str:
    """Polars reads such a form several times as fast."""
    fraction = re.search(r":\d\d\.(\d{3}|\d{6})$", example)
    return form.replace("%.f", f".%{len(fraction[1])}f" if fraction else "")


def _to_datetime(cells: pl.Series, form: str) -> pl.Series:
    to_datetime = pl.col("clock").str.to_datetime(form, time_unit="us", strict=False, cache=False)
    query = pl.LazyFrame({"clock": cells}).select(to_datetime.dt.replace_time_zone(None))
    # The streaming engine uses every core, where a Series would use one.
    return query.collect(engine="streaming")["clock"]


def by_pattern(cells: pl.Series, pattern: str) -> np.ndarray:
    """The pattern is strftime's. Polars spells its fractions and its offsets otherwise."""
    form = pattern.replace("%z", "%#z")
    if form.endswith(" %Z"):
        form, cells = form.removesuffix(" %Z"), cells.str.replace(r"\s+[A-Za-z]+$", "")
    if mark := re.search(r"%S(\W)%f$", form):  # only a fraction after a point may have any length
        form = form.replace(mark[0], "%S.%f")
        cells = cells.str.replace(rf"{re.escape(mark[1])}(\d+)$", ".$1")
    form = form.replace(".%f", "%.f")
    day_alone = re.split(r"[ T]%-?[HIT]", form)[0]  # as spreadsheets write midnight
    # Polars wants a whole date and time. 2000 is a leap year, and so has every day.
    for directives, part, value in MISSING_PARTS:
        if not re.search(f"%-?[{directives}s]", form):
            form, cells = f"{part} {form}", f"{value} " + cells
            day_alone = f"{part} {day_alone}"
    midnight = [day_alone] if has_day(pattern) and not re.search("%[HM]", day_alone) else []
    seconds = np.full(len(cells), np.nan)
    try:
        for variant in dict.fromkeys([*(form.replace("%f", x) for x in FRACTIONS), *midnight]):
            found = _to_datetime(cells, variant).dt.epoch("us").to_numpy() / 1e6
            seconds = np.where(np.isnan(seconds), found, seconds)
    except pl.exceptions.PolarsError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"data.time_format={pattern!r} cannot be used: {cause}") from None
    return seconds


def has_day(pattern: str) -> bool:
    return bool(re.search(f"%-?[{DAY_DIRECTIVES}s]", pattern))


def changes_zone(cells: pl.Series) -> np.ndarray:
    """[rows] whether a row names another zone than the one before, as when summer time ends."""
    if cells.dtype != pl.String:
        return np.zeros(len(cells), bool)
    zones = cells.str.strip_chars().str.extract(f"({ZONE})")
    return (zones != zones.shift()).fill_null(False).to_numpy()
