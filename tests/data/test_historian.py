"""Clocks, dropouts, data.where and data.period."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from helpers import config_of

from nfq.base.errors import InputError
from nfq.config import DataConfig
from nfq.data import describe, read_log
from nfq.sources.plant.recording import read_recording

MINUTES = [0, 15, 30, 45, 300, 315]  # across midnight, with a gap
FORMS = [
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M:%S+01:00",
    "%Y-%m-%dT%H:%M:%S.%fZ",
    "%m/%d/%Y %H:%M",
    "%d/%m/%Y %H:%M",
    "%m/%d/%y %I:%M %p",
    "%d.%m.%Y %H:%M:%S",
    "%d-%b-%y %I:%M:%S %p CST",
    "%H:%M",
    "%b %d, %Y %H:%M",
    "%d.%m.%Y, %H:%M:%S,000",
]


def stamps(form, minutes=MINUTES):
    start = datetime(2030, 3, 4, 23, 30)
    return [(start + timedelta(minutes=x)).strftime(form) for x in minutes]


def table(times, header="time"):
    rows = [f"{time};{at};{at % 2};1" for at, time in enumerate(times)]
    return "\n".join([f"{header};heat;action;reward", *rows])


@pytest.mark.parametrize("form", FORMS)
def test_no_transition_crosses_a_gap(read, form):
    log = read(table(stamps(form)))
    assert log.obs.ravel().tolist() == [0, 1, 2, 4]
    assert (describe(log)["gaps"], describe(log)["period"]) == (1, 900)
    assert "after line 5" in log.report.notes[0]


def test_other_clocks(read, refusal):
    assert describe(read(table(stamps("%Y-%m-%d;%H:%M"), "date;time (UTC)")))["gaps"] == 1
    assert read(table(stamps("%d.%m.%Y;%H:%M"), "a;b"), time=["a", "b"]).report.gaps == 1
    assert len(read(table([0, 1, 2, "", 900, 901, 902])).action) == 4
    assert describe(read(table(MINUTES, "Time (min)")))["period"] == 900
    assert describe(read(table(stamps("%Y-%m-%d %H:%M"), "when"), time="when"))["gaps"] == 1
    assert "is not a time" in refusal(table("abcdef", "when"), time="when")
    assert len(read(table(MINUTES), literal=True).action) == 5


def test_the_waits_between_events_are_not_gaps(read):
    times = np.random.default_rng(0).exponential(size=300).cumsum()
    assert len(read(table(times)).action) == 299


DROPOUTS = """time,heat,fan,action,reward
0,1,ON,0,1
1,,ON,1,1
2,3,,0,1
3,Bad,OFF,1,1
4,5,ON,0,1
5,6,ON,1,1
"""


def test_dropouts_are_refused_dropped_or_held(read, refusal):
    assert "data.missing" in refusal(DROPOUTS, obs=["heat"])
    dropped = read(DROPOUTS, obs=["heat"], missing="drop")
    assert (dropped.obs.tolist(), dropped.next_obs.tolist()) == ([[5]], [[6]])
    assert describe(dropped)["dropped_rows"]["empty in 'heat'"] == 2
    held = read(DROPOUTS, obs=["heat"], missing="hold")
    assert held.obs.ravel().tolist() == [1, 1, 3, 3, 5]
    assert describe(held)["filled_cells"] == {"heat": 2}
    assert describe(held)["rows"] == describe(dropped)["rows"] == 6


def test_nothing_is_held_across_a_gap(read):
    text = "time,heat,action,reward\n0,1,0,1\n1,2,0,1\n2,3,0,1\n90,,0,1\n91,5,0,1\n92,6,1,1\n"
    assert read(text, missing="hold").obs.ravel().tolist() == [1, 2, 5]


@pytest.mark.parametrize("condition", ["ON", True, 1, [0.5, None]])
def test_where_keeps_rows_and_joins_none(read, condition):
    log = read(DROPOUTS, obs=["heat"], missing="hold", where={"Fan": condition})
    assert (log.obs.ravel().tolist(), log.episode.tolist()) == ([1, 1, 5], [0, 0, 1])


def test_where_names_its_mistakes(refusal):
    assert "no column 'pump'" in refusal(table(MINUTES), where={"pump": 1})
    assert "[low, high]" in refusal(table(MINUTES), where={"heat": [1, 2, 3]})
    assert "no row is left" in refusal(table(MINUTES), where={"heat": [70, 80]})


def plant(columns, *words):
    return read_recording(columns, config_of("data.action=u", "plant.track={y:sp}", *words))


def test_a_period_takes_first_readings_and_mean_positions():
    times = np.arange(7) + np.array([0, 0.02, -0.03, 0.01, 0, 0.04, -0.02])
    columns = {"time": times, "y": np.arange(7.0), "sp": np.ones(7), "u": [0.0, 2, 4, 8, 1, 1, 9]}
    log = plant(columns, "data.period=2s").log
    assert (log.obs[:, 0].tolist(), log.next_obs[:, 0].tolist()) == ([0, 2, 4], [2, 4, 6])
    np.testing.assert_allclose(log.action.ravel(), [1, 6, 1], atol=0.07)
    assert describe(log)["rows"] == 7


def test_a_period_sums_rewards(read):
    assert read(table(range(7)), period="3").reward.tolist() == [3, 3]


def test_rows_logged_on_change_need_a_period():
    columns = {
        "time": [0, 1, 5, 7, 16],
        "y": [1.0, 2, 3, 4, 5],
        "sp": [1] * 5,
        "u": [0, 4, 8, 0, 0],
    }
    with pytest.raises(InputError, match=r"unevenly spaced(.|\n)*data.period"):
        plant(columns)
    log = plant(columns, "data.period=4s", "data.missing=hold").log
    assert (log.obs[:, 0].tolist(), log.action.ravel().tolist()) == ([1, 2, 4, 4], [3, 5, 0, 0])
    assert (describe(log)["rows"], describe(log)["repeated_rows"]) == (5, 1)


@pytest.mark.parametrize("period", ["soon", "0s", "-5m", "1e-9"])
def test_a_bad_period_is_named(refusal, period):
    assert "data.period" in refusal(table(range(7)), period=period)


def test_a_plant_needs_a_clock_that_can_be_read_and_takes_each_row_once():
    columns = {"time": [0, 0, 1, 2, 2], "y": [1, 1, 2, 3, 3], "sp": [0] * 5, "u": [5, 5, 6, 7, 7]}
    assert plant(columns).log.obs[:, 0].tolist() == [1, 2]
    assert plant(columns | {"y": [1, 2, 3, 4, 5]}).period is None
    with pytest.raises(InputError, match="'dawn' is not a time"):
        plant(columns | {"time": ["dawn"] * 5})


def test_a_period_does_not_average_a_wild_value_away():
    steps = np.arange(3000)
    columns = {"time": steps, "y": np.sin(steps), "sp": 0 * steps, "u": np.cos(steps)}
    columns["u"][502] = 9999
    log = plant(columns, "data.period=15s").log
    assert log.action.max() <= 1
    assert "row index 502, column 'u': 9999" in log.report.notes[0]


def test_a_plants_export_as_it_comes():
    columns = {
        "DateTime": stamps("%d/%m/%Y %H:%M", [45, 30, 15, 0]),
        "y": ["4", "3", "2", "1"],
        "sp": [2] * 4,
        "pump": ["ON", "on", "OFF", "Off"],
        "shift": ["late", "late", "early", "early"],
        "broken": [np.nan] * 4,
        "u": [0, 1, 0, 1],
    }
    log = plant(columns).log
    assert log.obs.tolist() == [[1, 2, 0], [2, 2, 0], [3, 2, 1]]
    assert describe(log)["ignored_columns"] == ["DateTime", "shift", "broken"]
    assert log.action.tolist() == [[1], [0], [1]]


@pytest.mark.parametrize(("column", "value"), [("heat", 9999), ("reward", -9999)])
def test_a_wild_value_is_named_and_left_out(read, column, value):
    rng = np.random.default_rng(0)
    columns = {
        "heat": rng.normal(size=2000),
        "action": np.arange(2000) % 2,
        "reward": np.ones(2000),
    }
    columns[column][700] = value
    log = read(columns)
    assert np.abs([log.obs.ravel(), log.next_obs.ravel(), log.reward]).max() < 5
    assert f"row index 700, column {column!r}: {value}" in log.report.notes[0]
    assert describe(log)["rows"] == 2000
    assert len(read(columns, literal=True).action) == 1999


def test_commoner_far_values_are_named_and_kept(read):
    columns = {"heat": np.sin(np.arange(1000)), "action": [0, 1] * 500, "reward": [0, 1] * 500}
    columns["heat"][5:9] = 1e30
    log = read(columns)
    assert len(log.action) == 999
    assert "row index 5, column 'heat': 1e+30" in log.report.notes[0]


def test_long_tails_and_rare_rewards_are_kept(read):
    rng = np.random.default_rng(0)
    columns = {"rain": rng.lognormal(0, 2, 5000), "action": np.arange(5000) % 2}
    columns["reward"] = np.where(np.arange(5000) == 9, 1e6, 0)
    assert len(read(columns).action) == 4999


def valve_log(positions):
    count = len(positions)
    clock = np.arange(count)
    return {"time": clock, "level": clock, "action": positions, "reward": np.ones(count)}


def test_a_period_averages_a_valve_in_whole_percent():
    log = read_log(valve_log([0, 100, 100, 100] * 2 + [0]), DataConfig(period="4s"), "continuous")
    assert log.action.tolist() == [[75], [75]]


def test_a_period_says_that_it_keeps_the_first_of_several_classes(read):
    log = read(valve_log([0, 1, 1, 1, 1, 1, 1, 1, 0]), period="4s")
    assert log.action.tolist() == [0, 1]
    assert "changes within 1 periods" in log.report.notes[0]


def test_a_period_drops_an_empty_action():
    config = DataConfig(period="2s", missing="drop")
    log = read_log(valve_log([1, 3, 5, np.nan, 2, 4, 6]), config, "continuous")
    assert log.action.tolist() == [[2], [3]]


def test_an_empty_observation_is_taken_from_its_other_cell(read):
    log = read("x,action,reward,next_x\n3,0,1,4\n,1,1,5\n5,0,1,\n6,1,1,7\n", missing="hold")
    assert log.obs.ravel().tolist() == [3, 4, 5, 6]
    assert log.next_obs.ravel().tolist() == [4, 5, 6, 7]
    assert log.episode.tolist() == [0, 0, 0, 0]


@pytest.mark.parametrize("name", ["Zeitstempel", "Local Time", "TimeUTC"])
def test_a_plants_clock_is_known_by_its_cells(name):
    newest_first = {name: stamps("%d.%m.%Y %H:%M")[::-1], "y": [5, 4, 3, 2, 1, 0], "u": range(6)}
    log = read_recording(newest_first, config_of("data.action=u", "plant.track={y:0}")).log
    assert log.obs.ravel().tolist() == [0, 1, 2, 4]
