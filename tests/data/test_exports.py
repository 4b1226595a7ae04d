"""Historians' and data loggers' exports: tags, units, quality flags and other clocks."""

import shlex
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import config_of

from nfq.base.errors import InputError
from nfq.data import describe, write_log
from nfq.sources.plant.recording import read_recording

PLANT = "data.action=gas", "plant.track={heat:aim}"
TAGS = "data.tag=Name", "data.value=Reading"
COUNT = 12


def stamps(form="%Y-%m-%d %H:%M:%S", seconds=60):
    start = datetime(2031, 10, 30, 23, 55)
    return [(start + timedelta(seconds=seconds * at)).strftime(form) for at in range(COUNT)]


def wide(times=None, header="time,heat,aim,gas", below=()):
    rows = [f"{time},{20 + at}.5,25,{at / 4}" for at, time in enumerate(times or stamps())]
    return [header, *below, *rows]


def readings(times=None):
    return [
        f"{name},{time},{value},192"
        for at, time in enumerate(times or stamps())
        for name, value in (("heat", 20.5 + at), ("aim", 25), ("gas", at / 4))
    ]


def long(rows):
    return ["Name,Stamp,Reading,Quality", *rows]


def plant(lines, *words):
    source = lines
    if isinstance(lines, list):
        source = Path("log.csv")
        source.write_text("\n".join(lines))
    return read_recording(source, config_of(*PLANT, *words)).log


def refused(lines, *words):
    with pytest.raises(InputError) as caught:
        plant(lines, *words)
    return str(caught.value)


def assert_whole(log, period=60):
    assert log.obs[:, log.obs_columns.index("heat")].tolist() == [20.5 + x for x in range(11)]
    assert log.action.ravel().tolist() == [at / 4 for at in range(11)]
    assert sorted(log.obs_columns) == ["aim", "heat"]
    assert (describe(log)["gaps"], describe(log)["period"]) == (0, pytest.approx(period, rel=1e-5))


@pytest.mark.parametrize(
    "rows",
    [
        readings(),
        readings()[::-1],
        sorted(readings()),
        np.random.default_rng(0).permutation(readings()).tolist(),
        readings() + readings()[-7:],
        [*readings(), "$END$,2031-10-31 00:30:00,0,0", "$COUNT$,37,,"],
        readings(stamps("%m/%d/%Y %I:%M %p")),
        readings()[:20] + [row.upper() for row in readings()[20:]],
    ],
    ids=["by time", "newest first", "by tag", "shuffled", "overlapping", "marks", "US", "case"],
)
def test_each_tag_becomes_a_column(rows):
    assert_whole(plant(long(rows), *TAGS))


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_tags_in_any_format_and_the_message_without_their_keys(suffix):
    path = Path(f"tags.{suffix}")
    frame = pl.read_csv("\n".join(long(readings())).encode())
    write_log(path, {name: np.array(cells.to_list()) for name, cells in frame.to_dict().items()})
    assert_whole(plant(path, *TAGS))
    message = refused(path)
    assert "data.tag and data.value" in message and "'Name', 'Stamp', 'Reading'" in message


def test_tags_that_are_recorded_only_when_they_change():
    rows = [row for at, row in enumerate(readings()) if at < 3 or not row.startswith("aim")]
    rows += ["door,2031-10-30 23:57:30,1,192", "door,2031-10-30 23:58:10,0,192"]
    assert "data.missing=hold" in refused(long(rows), *TAGS, "data.obs=[heat,aim]")
    assert_whole(plant(long(rows), *TAGS, "data.obs=[heat,aim]", "data.missing=hold"))


def test_readings_that_cannot_be_placed_are_refused():
    twice = long([*readings(), "gas,2031-10-30 23:56:00,9,192"])
    assert "line 38, column 'Reading': '9' differs" in refused(twice, *TAGS)
    assert "line 38, column 'Stamp'" in refused(long([*readings(), "gas,noon,9,192"]), *TAGS)
    assert "give a date too" in refused(long(readings(stamps("%H:%M"))), *TAGS)
    assert "both data.tag and data.value" in refused(long(readings()), TAGS[0])
    assert "data.time" in refused(["Name,Reading", "gas,1", "heat,2"], *TAGS)


def suggestion(log):
    (note,) = log.report.notes
    return shlex.split(note.partition(" set ")[2].removesuffix("."))


def test_poor_readings_are_noted_with_the_setting_that_drops_them():
    marks = ["Oven: Q (heat)", *["Good (192)"] * 5, "Bad (0)", "uncertain", *["good (192)"] * 5]
    lines = [f"{line},{mark}" for line, mark in zip(wide(), marks, strict=True)]
    kept = plant(lines)
    assert "2 rows, the first in line 7" in kept.report.notes[0]
    dropped = plant(lines, *suggestion(kept))
    assert dropped.obs[:, 0].tolist() == [20.5, 21.5, 22.5, 23.5, 27.5, 28.5, 29.5, 30.5]
    assert not dropped.report.notes

    rows = readings()
    rows[16] = rows[16].replace("25,192", "0,24")
    assert_whole(
        plant(long(rows), *TAGS, *suggestion(plant(long(rows), *TAGS)), "data.missing=hold")
    )


@pytest.mark.parametrize(
    "below",
    [[",degC,degC,%"], ["TS,°C,°C,m3/h", ",Avg,Smp,Avg"], ["hh:mm,[K],[K],[1/min]", ",,,"]],
)
@pytest.mark.parametrize("missing", ["refuse", "drop"])
def test_lines_of_units_are_skipped(below, missing):
    assert_whole(plant(["TOA5,Rig 7,CR300,1,2,3", *wide(below=below)], f"data.missing={missing}"))


def test_a_line_of_units_gives_the_clocks():
    assert_whole(plant(wide(range(COUNT), below=["min,K,K,%"])))
    assert_whole(plant(wide(range(COUNT), below=["Elapsed,,,", "µs,K,K,%"])), 1e-6)


def test_a_first_row_of_dropouts_or_labels_is_no_line_of_units(refusal):
    lines = wide()
    lines[1] = f"{stamps()[0]},Bad,Bad,Bad"
    assert "line 2" in refused(lines)
    assert "line 2" in refusal("door,action,reward\nshut,up,n/a\nshut,up,1\najar,up,2")
    assert "line 2" in refusal("level,action,reward\nnan,nan,nan\n1,0,1\n2,1,2")


@pytest.mark.parametrize(("seconds", "decimals"), [(60, 8), (10, 5), (900, 6), (0.5, 10)])
def test_day_numbers(seconds, decimals):
    lines = wide([f"{48150.99 + at * seconds / 86400:.{decimals}f}" for at in range(COUNT)])
    assert "data.time_format=excel" in refused(lines)
    found = describe(plant(lines, "data.time_format=excel"))
    assert (found["gaps"], found["period"]) == (0, seconds)


def test_seconds_of_the_day_are_no_day_numbers():
    assert_whole(plant(wide([f"{48150 + at / 10:.1f}" for at in range(COUNT)])), 0.1)
    lines = wide([f"{48150 + at / 24:.6f}" for at in range(COUNT)])
    assert_whole(plant(lines, "data.time_format=%s"), 1 / 24)


@pytest.mark.parametrize(("first", "second"), [("CDT", "CST"), ("CEST", "CET")])
def test_the_end_of_summer_time_is_a_gap(first, second):
    times = [
        f"02-Nov-31 01:{10 * at:02}:00 AM {zone}" for zone in (first, second) for at in range(6)
    ]
    log = plant(wide(times))
    assert (len(log.reward), log.report.gaps, log.episode.max()) == (10, 1, 1)


@pytest.mark.parametrize(
    ("pattern", "written"),
    [
        ("%m/%d/%Y %I:%M:%S %p %z", "%m/%d/%Y %I:%M:%S %p -05:00"),
        ("%H:%M:%S;%f", "%H:%M:%S;100"),
        ("%Y%m%d_%H%M%S.%f", "%Y%m%d_%H%M%S.25"),
        ("%a %d %B %Y %Hh%M %Z", "%a %d %B %Y %Hh%M MEZ"),
        ("%d%b %H.%M", "%d%b %H.%M"),
    ],
)
def test_any_clock_by_its_pattern(pattern, written, read):
    times = stamps(written)
    assert "data.time_format" in refused(wide(times))
    assert_whole(plant(wide(times), f"data.time_format={pattern}"))

    text = "\n".join(wide(times[:4] + times[8:], "time,heat,reward,action"))
    assert "data.time_format" in read(text).report.notes[0]
    assert read(text, time_format=pattern).report.gaps == 1


def test_a_pattern_keeps_fractions_and_spans_two_columns():
    times = [f"08:00:{at // 4:02};{250 * (at % 4):03}" for at in range(COUNT)]
    assert_whole(plant(wide(times), "data.time_format=%H:%M:%S;%f"), 0.25)
    lines = wide(stamps("%y%m%d,%H%M"), "day,hour,heat,aim,gas")
    assert_whole(plant(lines, "data.time=[day,hour]", "data.time_format=%y%m%d %H%M"))


def test_a_wrong_pattern_is_refused():
    assert "line 2" in refused(wide(), "data.time_format=%d.%m.%Y %H:%M")
    assert "data.time_format" in refused(wide(), "data.time_format=%Y-%m-%d %I:%Q")
    assert "data.time" in refused(wide(header="time,heat,aim,gas,date"), "data.time_format=%H")


@pytest.mark.parametrize("offsets", [(0, 1, 2), (0, 0.013, 0.05), (0, 0, 5), (0, 10, 20)])
def test_tags_that_are_scanned_one_after_another(offsets):
    start, rows = datetime(2031, 10, 30, 23, 55), []
    for at in range(COUNT):
        values = {"heat": 20.5 + at, "aim": 25, "gas": at / 4}
        for (name, value), offset in zip(values.items(), offsets, strict=True):
            rows.append(f"{name},{start + timedelta(seconds=60 * at + offset)},{value},192")
    assert "data.period=1m data.missing=hold" in refused(long(rows), *TAGS)
    assert_whole(plant(long(rows), *TAGS, "data.period=1m", "data.missing=hold"))


def test_a_setpoint_that_is_recorded_once_lasts_across_gaps():
    rows = [row for row in readings(stamps()[:5] + stamps()[7:]) if not row.startswith("aim")]
    log = plant(long(["aim,2031-10-30 07:00:00,25,192", *rows]), *TAGS, "data.missing=hold")
    assert log.obs.T.tolist() == [[25] * 8, [20.5, 21.5, 22.5, 23.5, 25.5, 26.5, 27.5, 28.5]]


def test_second_readings_that_do_not_matter():
    time = stamps()[3]
    rows = [f"heat,{time},0,24", *readings(), f"aim,{time},25.0,192", f"gas,{time},,192"]
    rows += [f"alarm,{time},1,192", f"alarm,{time},0,192"]
    assert_whole(plant(long(rows), *TAGS, "data.where={Quality:192}", "data.obs=[heat,aim]"))
    assert "holds '192', '24'" in refused(long(rows), *TAGS, "data.where={Quality:Good}")


def test_a_suggested_condition_keeps_the_others():
    marks = ["quality", 192, 216, 0, *[192] * 9]
    lines = [f"{line},{mark}" for line, mark in zip(wide(), marks, strict=True)]
    words = suggestion(plant(lines, "data.where={heat:[null,26]}"))
    assert plant(lines, *words).obs[:, 0].tolist() == [20.5, 23.5, 24.5]


def test_the_header_is_found_where_a_label_has_the_actions_name():
    header, *rows = wide()
    assert_whole(
        plant(["Site,North,Line,Two,By,me", f"{header},fuel", *(f"{x},gas" for x in rows)])
    )


@pytest.mark.parametrize(
    ("pattern", "seconds"),
    [("%H.%M.%S", 60), ("%H%M%S", 60), ("%Y%m%d%H", 3600), ("%M:%S", 1), ("%d.%m.%Y", 86400)],
)
def test_a_pattern_may_lack_the_date_or_parts_of_the_time(pattern, seconds):
    assert_whole(plant(wide(stamps(pattern, seconds)), f"data.time_format={pattern}"), seconds)


def test_a_patterns_midnight_and_short_fractions():
    times = [time.removesuffix(" 00h00") for time in stamps("%d.%m.%Y %Hh%M")]
    assert_whole(plant(wide(times), "data.time_format=%d.%m.%Y %Hh%M"))
    times = [f"08:00:{at // 2:02};{5 * (at % 2)}" for at in range(COUNT)]
    assert_whole(plant(wide(times), "data.time_format=%H:%M:%S;%f"), 0.5)
    words = *TAGS, "data.time=Stamp", "data.time_format=%H.%M.%S"
    assert "give a date too" in refused(long(readings(stamps("%H.%M.%S"))), *words)
