"""A plant's controller, from the command line to its use."""

from pathlib import Path

import numpy as np
import plants
import pytest
from helpers import assert_same_checkpoint, config_of, train
from numpy.testing import assert_allclose
from tanks import TANK, Tank, cost, in_charge, operate, thermostat

import nfq
from nfq.base.errors import InputError
from nfq.data import write_log

BRIEF = "fit.k=2", "collect.steps=128", "eval.every=0"
ROW = {"y": 2, "sp": 2, "spare": 2}


def with_spare(control):
    return lambda row, u: control(row | {"spare": 0.0}, u)


def settled(policy, setpoint, load, rows=400):
    tank, control, u = Tank(dead_time=4), in_charge(policy), 0.0
    for _ in range(rows):
        u = control({"y": tank.level, "sp": setpoint, "spare": 0}, u)
        tank.step(u, load)
    return tank.level


@pytest.mark.learns
@pytest.mark.parametrize("which", ["best", "last"])
def test_it_takes_over_without_a_bump_and_leaves_no_offset(delayed, which):
    policy = delayed.policy(which=which)
    for position in -3, 1, 7:
        policy.reset(action=position)
        assert [policy.act(ROW) for _ in range(3)] == pytest.approx([position] * 3, abs=1e-4)
    for setpoint, load in (3, 0), (-2, 1.5):
        assert settled(policy, setpoint, load) == pytest.approx(setpoint, abs=0.01)


def test_a_sensor_that_brings_nothing_is_not_read(delayed):
    policy, rows = delayed.policy(which="last"), [ROW, ROW | {"y": 1}, ROW | {"y": 0}]
    first = [policy.act(row) for row in rows]
    policy.reset()
    assert [policy.act(row | {"spare": -at}) for at, row in enumerate(rows)] == first


def test_took_accepts_any_value_and_the_limits_still_hold(delayed):
    policy = delayed.policy()
    policy.act(ROW)
    policy.took(1.2345)
    assert policy.flatten(ROW)[2] == np.float32(1.2345)
    assert abs(policy.act(ROW | {"sp": -500}) - 1.2345) == pytest.approx(3)
    policy.took({"u": 400})
    assert policy.act(ROW) == 10


def test_readings_outside_the_log_are_flagged(delayed):
    policy = delayed.policy()
    policy.act(ROW | {"time": "noon"})
    assert policy.outside == []
    policy.act(ROW | {"spare": 30})
    assert policy.outside == ["spare"]
    for row, message in (ROW | {"y": np.nan}, "y is nan"), ({"y": 1}, "needs"):
        with pytest.raises(InputError, match=message):
            policy.act(row)


def test_saving_predicting_and_valuing(delayed):
    delayed.policy().save("policy.npz")
    policy, rows = nfq.load_policy("policy.npz"), [ROW, ROW | {"sp": 3}]
    first, state = policy.predict(rows)
    second, _ = policy.predict({name: [x[name] for x in rows] for name in ROW}, state)
    for at, row in enumerate(rows):
        policy.reset()
        assert [policy.act(row), policy.act(row)] == [first[at], second[at]]
    assert policy.value(ROW, 1) <= 0


@pytest.mark.learns
def test_the_critics_know_that_an_error_costs(delayed):
    policy = delayed.policy()
    policy.reset(1)
    assert policy.value(ROW | {"y": -2}, 2) < policy.value(ROW, 1) - 5


def first_alarm(policy, meddle=lambda step, row: row, **options):
    raised = []

    def control(row, u):
        u = policy.act(meddle(len(raised), row) | {"spare": 0})
        raised.append(policy.alarm)
        return u

    policy.reset(0.0)
    operate(control, **{"rows": 400, "load": 0.5, "dead_time": 4, "seed": 1} | options)
    return next(((step, why) for step, why in enumerate(raised) if why), None)


@pytest.mark.learns
def test_the_alarm_is_quiet_in_a_sound_run_and_names_each_fault(delayed):
    policy = delayed.policy()
    assert first_alarm(policy, rows=3000) is None
    frozen = first_alarm(policy, lambda step, row: row | {"y": 0.01} if step < 99 else row, swing=0)
    assert frozen == (11, "y has frozen")
    assert policy.alarm == "y has frozen"  # though it has long thawed
    step, why = first_alarm(policy, effect=0.8, dead_time=8)
    assert step < 50
    assert why in ("y no longer answers as the model does", "y oscillates", "u oscillates")
    policy.reset()
    assert policy.alarm is None


@pytest.mark.learns
def test_falling_back_from_an_unstable_policy_costs_little(delayed):
    from tanks import pi

    policy, fallback = delayed.policy(), pi()
    policy.controller.law[:, 0] *= 5
    policy.reset(0.0)

    def control(row, u):
        wanted, safe = policy.act(row | {"spare": 0}), fallback(row, u)
        if policy.alarm or policy.outside:
            policy.took(safe)
            return safe
        return wanted

    options = {"load": 0.5, "dead_time": 4, "seed": 1}
    assert cost(operate(control, **options)) < 1.15 * cost(operate(**options))
    assert policy.alarm


@pytest.mark.learns
def test_an_on_off_actuator_is_only_on_or_off_and_dwells():
    options = {"dead_time": 2, "keep": 0.96, "effect": 0.06, "swing": 3}
    log = operate(thermostat, **options)
    result = train(*TANK, *BRIEF, "stop.iterations=1", "plant.min_dwell=3", dataset=log)
    ours = operate(in_charge(result.policy()), rows=2000, **options)
    assert set(ours["u"]) == {-5, 5}
    assert np.diff(np.flatnonzero(np.diff(ours["u"]))).min() == 3
    assert cost(ours) < 0.85 * cost(log)


@pytest.mark.learns
def test_a_limit_on_a_measurement_holds_against_the_setpoint():
    words = "plant.limits={y:[null,3],u:[-10,10]}", "plant.penalty=20", "stop.iterations=1"
    policy = train(*TANK, *BRIEF, *words, dataset=operate(dead_time=1)).policy()
    log = operate(in_charge(policy), rows=2000, dead_time=1, seed=1)
    assert (log["sp"] > 3.2).mean() > 0.1 > 5 * (log["y"] > 3).mean()


@pytest.mark.filterwarnings("ignore:Note. The log supports no model")
def test_two_actuators_and_seeds_resume_exactly(brief_tuning):
    log = plants.operate(plants.Mixer, plants.pi_control(plants.Mixer), 1500, seed=0)
    words = *plants.Mixer.words(), *BRIEF, "num_seeds=2"
    whole = train(*words, "stop.iterations=4", dataset=log)
    part = train(*words, "stop.iterations=2", dataset=log)
    resumed = nfq.resume(part.run_dir, {"stop.iterations": 4}, dataset=log)
    assert_same_checkpoint(whole.run_dir, part.run_dir)
    assert resumed.summary["seeds"] == whole.summary["seeds"]
    log["temp"][5] += 1
    with pytest.raises(InputError, match="log has changed"):
        nfq.resume(part.run_dir, {"stop.iterations": 5}, dataset=log)


def test_init_from_goes_on_with_more_logs(delayed, brief_tuning):
    more = operate(with_spare(in_charge(delayed.policy())), 1000, load=0.5, dead_time=4, seed=2)
    write_log(
        "more.csv",
        {"time": 2.0 * np.arange(1000), **more, "spare": more["y"] + np.sin(np.arange(1000))},
    )
    words = (
        f"data.path=[{delayed.run_dir.with_name('log.csv')},more.csv]",
        f"init_from={delayed.run_dir}",
    )
    with nfq.Trainer(config_of(*TANK, *BRIEF, *words)) as trainer:
        assert not trainer.notes
        assert_allclose(trainer.policy().params.weights, delayed.policy().params.weights)


def test_a_reward_fn_replaces_the_objective_in_the_model(brief_tuning):
    def reward(obs, action, next_obs, terminated, previous_action):
        assert action.shape == previous_action.shape == obs["price"].shape
        return -obs["price"] * action

    config = config_of(*TANK, *BRIEF, "data.obs=[y]")
    config.data.reward_fn = reward
    with nfq.Trainer(config, dataset=operate(rows=1500) | {"price": np.full(1500, 3.0)}) as trainer:
        trainer.iterate()
    rows = trainer.fitter.buffer.of_seed(0)
    assert_allclose(rows.reward, -3 * rows.next_obs[:, 2], rtol=1e-4, atol=1e-5)
    policy = trainer.policy()
    policy.reset(0.0)
    memory = policy.controller.start(np.array([[2.0, 2]]), np.zeros((1, 1)))
    assert policy.controller.move(memory, np.full((1, 1), -0.5)) < -1  # it may leave the setpoint


def test_the_report_draws_the_model_and_both_controllers(cli, delayed, brief_tuning):
    cli("report", delayed.run_dir, "--out", "report.html")
    page = Path("report.html").read_text()
    for picture in "model&#x27;s step responses", "model against the log", "policy against the log":
        assert f'alt="The {picture}"' in page
    assert "u to y: gain" in page
