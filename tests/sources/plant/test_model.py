"""The fitted model and the checks on a log, against known answers."""

import json
import re
from dataclasses import replace

import loops
import numpy as np
import pytest
from numpy.testing import assert_allclose
from tanks import TANK, Tank, cost, operate, pi, recorded, thermostat

from nfq.base.errors import InputError
from nfq.data import write_log
from nfq.policy.plant.curve import Curve
from nfq.sources.plant import armax, bands, log_checks, margin, orders, recording
from nfq.sources.plant.excitation import find_excitation
from nfq.sources.plant.identification import other_forms
from nfq.sources.plant.margin import Case
from nfq.sources.plant.replay import replay
from nfq.sources.plant.responses import describe
from nfq.sources.plant.rules import Pid
from nfq.sources.plant.simulator import Simulator
from nfq.sources.plant.study import Study
from nfq.sources.plant.valves import Valve

TIME_CONSTANT = -1 / np.log(0.9)


def study(log, *words):
    return Study(recorded(log, *TANK, *words))


@pytest.fixture
def linear(monkeypatch):
    """The search for friction and curves is most of a model's time."""
    monkeypatch.setattr("nfq.sources.plant.nonlinear.improve", lambda model, *_: model)


def faults(log, *words):
    return log_checks.find_faults(recorded(log, *TANK, *words))


@pytest.mark.parametrize("dead_time", [0, 4, 20])
def test_a_linear_plant_gets_its_own_step_response(dead_time):
    found = study(operate(pi(0.15, 10), load=0.3, dead_time=dead_time))
    assert (found.notes, found.model.valves) == ([], (Valve(),))
    assert found.responses[0][0] == pytest.approx((2, dead_time, TIME_CONSTANT), rel=0.08, abs=0.3)


def test_an_integrator_gets_its_slope():
    (response,) = study(operate(pi(1, 40), keep=1, effect=0.05, dead_time=3)).responses[0]
    assert response.time_constant is None
    assert response[:2] == pytest.approx((0.05, 3), rel=0.1)


def test_a_response_worked_by_hand():
    rows = np.arange(1, 601)
    lag = -3 * -np.expm1(-np.maximum(rows - 7, 0) / 20)
    assert describe(lag, 8) == pytest.approx((-3, 7, 20), rel=0.01)
    assert describe(0.5 * np.maximum(rows - 7, 0), 8) == (0.5, 7, None)


def test_a_loop_that_mostly_rejects_loads_is_not_mistaken_for_its_controller():
    logs = (operate(pi(0.25), 14_000, 1, 700, load=1, seed=seed, dead_time=4) for seed in range(5))
    found = list(map(study, logs))
    assert not any(x.doubts for x in found)
    gain, dead_time, _ = np.median([x.responses[0][0] for x in found], 0)
    assert (gain, dead_time) == (pytest.approx(2, rel=0.2), pytest.approx(4, abs=1))


def test_the_innovations_of_a_known_model_are_its_noise():
    rng = np.random.default_rng(0)
    u, e = rng.normal(size=(2, 6000))
    y = np.zeros(6000)
    for t in range(3, 6000):
        y[t] = 0.8 * y[t - 1] + 2 * u[t - 3] + 0.3 * (e[t] - 0.6 * e[t - 1])
    series = armax.Series(y, u[:, None], np.arange(6000) >= 12)
    model = orders.search(series, 12)
    assert model.orders.taps[0].start == 3
    assert_allclose(model.step_response(0, 30)[3:], 10 * (1 - 0.8 ** np.arange(1, 28)), rtol=0.01)
    assert np.corrcoef(model.innovations(series)[50:], e[50:])[0, 1] > 0.995


@pytest.mark.parametrize(("field", "value"), [("backlash", 0.3), ("rate", 0.4)])
def test_a_valves_fault_is_found(field, value):
    (valve,) = study(operate(**{field: value}), "plant.limits={u:[-10,10]}").model.valves
    assert valve == pytest.approx(Valve(**{field: value}), rel=0.15, abs=0.03)


def test_the_compiled_sum_of_squares_is_that_of_least_squares():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(50, 8)), rng.normal(size=50)
    x[:, 2], x[:, 5] = 0, x[:, 4]
    for places in np.array([6]), np.array([0, 2, 3]), np.arange(8):
        fitted = x[:, places] @ np.linalg.lstsq(x[:, places], y)[0]
        found = orders._explained(x.T @ x, x.T @ y, places, np.empty((9, 8)))
        assert found == pytest.approx(fitted @ fitted, rel=1e-6)


def test_a_brisk_reaction_to_loads_is_not_taken_for_a_rate_limit():
    """A model with one fits this log better, and the start of its response is 5 times too large."""
    loop = replace(loops.draw(4040), tuning=np.array([[7.707, 22.539, 0]]))
    found = Study(recorded(loops.log_of(loop), *loop.words()))
    assert found.model.valves[0].rate == loop.rate == np.inf


def test_a_valve_worked_by_hand():
    commands = np.array([0, 1, 3, 3, 4, 9, 9, 5, 0.0])
    assert Valve(backlash=2).stems(commands).tolist() == [0, 0, 2, 2, 3, 8, 8, 6, 1]
    assert Valve(stiction=1.5).stems(commands).tolist() == [0, 0, 3, 3, 3, 9, 9, 5, 0]
    assert Valve(rate=2).stems(commands).tolist() == [0, 1, 3, 3, 4, 6, 8, 6, 4]


def test_a_valves_curve_is_found():
    (curve,) = study(operate(swing=3, curve=0.3)).model.curves
    middles = (curve.knots[1:] + curve.knots[:-1]) / 2
    assert np.polyfit(middles, np.log(curve.slopes), 1)[0] == pytest.approx(0.3, rel=0.15)


def test_a_curve_goes_on_straight_and_has_an_inverse():
    curve, x = Curve.of_slopes(np.array([0.0, 1, 3]), np.array([2.0, 1])), np.array([-1, 0.5, 2, 5])
    assert curve(x).tolist() == [-4, -1, 1, 4]
    assert curve.inverse(curve(x)).tolist() == x.tolist()


@pytest.mark.parametrize("words", [["plant.given=[feed]"], []], ids=["given", "undeclared"])
def test_a_measured_load_is_read_and_other_columns_are_not(words, linear):
    rng, tank, control, u, rows = np.random.default_rng(0), Tank(dead_time=2), pi(), 0.0, []
    for setpoint, feed in rng.uniform(-2, 2, (80, 2)).repeat(60, 0):
        feed += rng.normal(0, 0.2)
        y, spare = tank.level + rng.normal(0, 0.03, 2)
        u = control({"y": y, "sp": setpoint}, u)
        tank.step(u, feed)
        rows.append((y, setpoint, spare, feed, rng.normal(), u))
    found = study(
        dict(zip(["y", "sp", "spare", "feed", "noise", "u"], np.transpose(rows), strict=True)),
        *words,
    )
    assert found.recording.objective.columns == ["y", "sp", "feed"]


def test_a_controller_that_reads_a_column_beyond_the_model_gets_no_model():
    rng, tank, control, u, rows = np.random.default_rng(0), Tank(), pi(), 0.0, []
    for setpoint in rng.uniform(-1, 1, 40).repeat(100):
        y, inner = tank.level + rng.normal(0, [0.03, 0.5])
        u = control({"y": inner, "sp": setpoint}, u)
        tank.step(u, 0)
        rows.append((y, setpoint, inner, u))
    (doubt,) = study(dict(zip(["y", "sp", "inner", "u"], np.transpose(rows), strict=True))).doubts
    assert "follows a column that the model leaves out" in doubt


def exact_simulator(found, most_late=0):
    return Simulator(found.model, np.ones((1, 1, 1, bands.BANDS)), most_late)


def test_the_logged_moves_and_the_fitted_logger_give_back_the_log():
    found = study(operate(backlash=0.2, dither=0.05), "plant.wear=0.1")
    log, simulator = found.recording, exact_simulator(found)
    for control in lambda rows, steps: log.positions[steps], found.logger.control():
        costs = replay(found, simulator, control, [(0, Case())])
        assert costs.sum() == pytest.approx(-log.log.reward.sum(), rel=1e-5)


@pytest.mark.parametrize(
    ("case", "plant"),
    [
        (Case(late=3), {"dead_time": 5}),
        (Case(gain=1.6), {"dead_time": 2, "effect": 0.32}),
        (Case(backlash=0.05), {"dead_time": 2, "backlash": 1}),
    ],
)
def test_another_controller_and_another_case_cost_what_they_really_do(case, plant, linear):
    found = study(operate(load=0, every=97, dead_time=2), "plant.limits={u:[-10,10]}")
    retuned = Pid([0], np.array([0.8]), np.array([12.0]), np.zeros(1))
    controls = found.logger.control(), retuned.control(found.recording)
    for control, tuning in zip(controls, [(0.5, 10), (0.8, 12)], strict=True):
        total = replay(found, exact_simulator(found, 3), control, [(0, case)]).sum()
        assert total / 3999 == pytest.approx(
            cost(operate(pi(*tuning), load=0, every=97, **plant)), rel=0.07
        )


def test_the_bands_add_up_and_are_as_sure_as_the_log_allows(linear):
    signal = np.random.default_rng(0).normal(size=100)
    assert_allclose(bands.split(signal).sum(0), signal)
    clear, vague = (
        study(operate(load=load, swing=swing)).model for load, swing in [(0, 5), (2, 1)]
    )
    spreads = [np.log(bands.draw_factors(x, 40, 0))[:, 0, 0, 3].std() for x in (clear, vague)]
    assert spreads[0] < 0.03 < 0.1 < spreads[1]
    wrong = clear.outputs[0].dynamics
    wrong.weights[wrong.orders.poles : wrong.orders.poles + len(wrong.orders.taps[0])] /= 1.25
    assert np.median(bands.draw_factors(clear, 40, 0)[:, 0, 0, 2:5]) == pytest.approx(
        1.25, abs=0.05
    )


def test_the_judges_have_other_forms_than_the_model(linear):
    model = study(operate(dead_time=3)).model
    forms = other_forms(model)
    assert forms and all(
        x.outputs[0].dynamics.orders != model.outputs[0].dynamics.orders for x in forms
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_judges_of_a_coarse_sensor_are_stable(seed):
    log = operate(rows=3000, dead_time=3, seed=seed)
    for form in other_forms(study(log | {"y": (2 * log["y"]).round() / 2}).model):
        assert form.outputs[0].dynamics.growth < 1.002


def test_the_rivals_have_the_faults_that_a_log_cannot_rule_out():
    clear = study(operate(load=0, swing=5))
    vague = study(operate(pi(0.1, 30), load=1, swing=1, noise=0.3))
    (clear_valve,), (vague_valve,) = (x.rivals[0].valves for x in (clear, vague))
    assert clear_valve.backlash == 0 < vague_valve.backlash
    for found in clear, vague:
        _, slow, free = found.rivals
        assert slow.valves[0].rate <= found.recording.largest_moves[0]
        assert free.outputs[0].dynamics.orders.taps == (range(36),)


@pytest.mark.parametrize(("rival", "plant"), [(1, {"backlash": 1}), (2, {"rate": 0.3})])
def test_a_rival_is_played_with_its_own_valve(rival, plant):
    """The log is the rival's, so only in that one do other moves cost what they really do."""
    found = study(operate(load=0, every=97, **plant), "plant.limits={u:[-10,10]}")
    plain = replace(found.model, valves=(Valve(),))
    exact = replace(found.model, valves=(Valve(**plant),))
    rivals = [exact if at == rival else plain for at in (1, 2)]
    simulator = Simulator(plain, np.ones((1, 1, 1, bands.BANDS)), 0, rivals)
    control = Pid([0], np.array([0.8]), np.array([12.0]), np.zeros(1)).control(found.recording)
    total = replay(found, simulator, control, [(0, Case(rival=rival))]).sum()
    true = cost(operate(pi(0.8, 12), load=0, every=97, **plant))
    assert total / 3999 == pytest.approx(true, rel=0.1)


def test_the_margins_cases():
    assert margin.cases(0, 10) == {}
    assert list(margin.cases(1, 2).values())[:4] == [
        Case(1),
        Case(0, 1.3),
        Case(0, 1 / 1.3),
        Case(0, 1, 0.02),
    ]
    assert list(margin.cases(2, 20).values())[:4] == [
        Case(8),
        Case(0, 1.6),
        Case(0, 1 / 1.6),
        Case(0, 1, 0.04),
    ]


@pytest.mark.parametrize(("bend", "gain"), [(1, 1.3), (1.21, 1.3 * 1.1), (9, 1.3 * 1.3)])
def test_friction_comes_with_more_dead_time_and_a_gain_that_grows_with_the_curve(bend, gain):
    assert list(margin.cases(1, 20, bend).values())[-1] == pytest.approx(Case(4, gain, rival=1))


@pytest.mark.parametrize(
    ("options", "is_enough"),
    [({}, True), ({"swing": 0}, False), ({"swing": 0, "dither": 0.1}, True)],
)
def test_feedback_alone_is_not_enough(options, is_enough):
    (found,) = find_excitation(recorded(operate(**options), *TANK))
    assert found.is_enough == is_enough


def test_a_log_that_supports_no_model_says_so():
    assert "supports no model. 'u' only followed" in study(operate(swing=0)).notes[0]
    noise = dict(zip(("y", "sp", "u"), np.random.default_rng(0).random((3, 2000)), strict=True))
    assert "supports no model. No tracked column answers 'u'" in study(noise).notes[0]
    with pytest.raises(InputError, match="supports no model: 19 transitions"):
        study(operate(rows=20))


@pytest.mark.parametrize("late", [1, 4, 8, -1, -5])
def test_a_skewed_actuator_is_named_and_data_shift_mends_it(late, linear):
    log = operate(dead_time=3)
    log["u"] = np.roll(log["u"], late)
    log = {name: column[8:-8] for name, column in log.items()}
    (fault,) = faults(log)
    assert f"data.shift={{u:{-late}}}" in fault
    mended = study(log, f"data.shift={{u:{-late}}}")
    assert not mended.faults
    assert mended.responses[0][0].dead_time == pytest.approx(3, abs=0.3)


def test_a_skew_is_named_where_the_controllers_moves_were_cut_short():
    rule = pi(2, 10)
    log = operate(lambda row, u: np.clip(rule(row, u), u - 1, u + 1), rows=1500)
    assert not faults(log)
    (fault,) = faults(log | {"u": np.roll(log["u"], 2)})
    assert "data.shift={u:-2}" in fault


def test_a_plant_that_is_off_is_idle_even_near_its_setpoint():
    log = operate(rows=1000)
    for rows, error in (slice(200, 300), 9), (slice(600, 700), 0):
        log["u"][rows], log["y"][rows] = -8, log["sp"][rows] + error
    log["u"][800:900], log["y"][800:900] = 1, log["sp"][800:900]  # at work, and at rest
    idle = np.flatnonzero(~recorded(log, *TANK).works)
    assert idle.tolist() == [*range(200, 300), *range(600, 700)]


def test_only_a_shift_of_0_silences_the_check():
    log = operate(rows=1500)
    log["u"] = np.roll(log["u"], 3)
    assert not faults(log, "data.shift={u:0}")
    for word in "data.shift={u:-1}", "data.literal=true":
        assert "data.shift={u:-3}" in faults(log, word)[0]
    assert "data.shift={sp:1,u:-3}" in faults(log, "data.shift={sp:1}")[0]


def test_dropouts_that_could_hide_the_dead_time_are_a_fault(linear):
    log = operate(dead_time=14)
    log["y"][np.random.default_rng(0).random(len(log["y"])) < 0.08] = np.nan
    assert "data.missing=hold" in study(log, "data.missing=drop").faults[0]
    held = study(log, "data.missing=hold")
    assert not held.faults
    assert held.dead_time == pytest.approx(14, abs=1)


def test_a_shift_takes_no_cell_across_a_gap():
    log = {"time": [0, 1, 2, 3, 10, 11, 12], "y": range(7), "sp": [0] * 7, "u": range(10, 17)}
    found = recorded(log, *TANK, "data.shift={u:-1}")
    assert found.rows[:, [0, 2]].tolist() == [[0, 11], [1, 12], [4, 15]]
    assert found.log.report.dropped["left with no cell by data.shift"] == 2


@pytest.mark.parametrize("digits", [3, 6])
def test_compression_is_named_and_a_smooth_log_is_not(digits, linear):
    log = operate(load=0.5)
    (fault,) = study(log | {"y": loops.compressed(log["y"], 0.06).round(digits)}).faults
    assert "compressed" in fault
    for smooth in operate(noise=0, load=0), operate(noise=0), log:
        assert not faults(smooth | {"y": smooth["y"].round(digits)})


def test_on_and_off_are_found_with_their_dwell():
    log = operate(thermostat, dead_time=2)
    found = recorded(log, *TANK)
    assert found.levels[0].tolist() == [-5, 5]
    assert found.min_dwell == np.diff(np.flatnonzero(np.diff(log["u"][:-1]))).min()
    assert recorded(log, *TANK, "plant.min_dwell=9").min_dwell == 9
    assert recorded(operate(), *TANK).levels == [None]
    assert recorded(log, *TANK, "plant.max_move=6").settings == [None]


def test_a_very_long_log_is_sampled(monkeypatch, linear):
    monkeypatch.setattr(recording, "MOST_STEPS", 4000)
    found = study(operate(rows=9000))
    assert (len(found.recording.steps), found.recording.numbers[-1]) == (4000, 8998)
    assert found.responses[0][0].gain == pytest.approx(2, rel=0.05)


def test_nfq_data_gives_the_excitation_and_the_responses(cli, linear):
    write_log("log.csv", {"time": 5 * np.arange(4000), **operate(dead_time=4)})
    printed = cli("data", "log.csv", *TANK)
    assert "u  enough" in printed
    assert re.search(r"u to y: gain [12][.\d]*, dead time 4.0 rows \(20", printed)
    found = json.loads(cli("data", "log.csv", *TANK, "--json"))["responses"]["u"]["y"]
    assert found == pytest.approx({"gain": 2, "dead_time": 4, "time_constant": TIME_CONSTANT}, 0.05)
    write_log("short.csv", operate(rows=20))
    assert "too few" in cli("data", "short.csv", *TANK)
