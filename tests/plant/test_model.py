"""The objective, the fitted model and the checks on a log, against known answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from plants import Exchanger, Mixer, operate, performance, pi_control

import nfq
from nfq.base.errors import InputError
from nfq.plant.envs import ModelEnvs, TrainingEnvs
from nfq.plant.excitation import find_excitation
from nfq.plant.identification import identify
from nfq.plant.model import Ensemble, Terms, advanced
from nfq.plant.plant import Plant
from nfq.plant.recording import read_recording

TANK = "data.action=u", "plant.track={y:sp}"


def recorded(columns, *words):
    return read_recording(columns, nfq.load_config(*words))


def tank(rows=4000, setpoint_steps=True, effect=0.2, dither=0):
    """y' = 0.9 y + effect * u, under a PI, with a noisy sensor."""
    rng, level, integral, found = np.random.default_rng(0), 0.0, 0.0, []
    for setpoint in rng.uniform(-5, 5, rows // 50).repeat(50) * setpoint_steps:
        y = level + rng.normal(0, 0.03)
        integral = 0.99 * integral + 0.1 * (setpoint - y)
        u = setpoint - y + integral + rng.normal(0, dither)
        level = 0.9 * level + effect * u + rng.normal(0, 0.02)
        found.append((y, setpoint, u))
    return dict(zip(("y", "sp", "u"), np.array(found).T, strict=True))


def test_the_reward_by_hand():
    columns = {"y": [1.0, 3, 9], "z": [0.0, 1, 0], "sp": [2.0, 5, 0], "u": [10.0, 16, 0]}
    words = "plant.track={y:sp,z:2}", "plant.weights={z:10}", "plant.limits={y:[null,8]}"
    log = recorded(columns, "data.action=u", *words, "plant.wear=0.5", "plant.penalty=100").log
    assert log.reward.tolist() == [-(1 + 10), -(4 + 20 + 3 + 100)]


def test_the_reward_of_a_long_log():
    log = operate(Mixer, pi_control(Mixer), 500, seed=0)
    reward = recorded(log, *Mixer.words()).log.reward
    assert -reward.mean() == pytest.approx(performance(Mixer, log).cost, rel=0.002)


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("plant.track={level:sp}", "no column 'level'"),
        ("plant.track={u:sp}", "plant.track names 'u'"),
        ("plant.given=[y]", "no effect on it"),
        ("plant.limits={y:[5,1]}", r"\[low, high\]"),
        ("plant.limits={y:[5]}", r"\[low, high\]"),
        ("plant.limits={sp:[0,1]}", "is given"),
        ("plant.wear={y:1}", "plant.wear names 'y'"),
        ("plant.max_move=0", "above 0"),
        ("plant.track={y:null}", "plant.track of 'y'"),
        ("data.history=2", "Leave out data.history"),
        ("env.id=CartPole-v1", "Leave out an environment"),
        ("plant.track={}", "has no column 'reward'.*\n.*plant.track"),
    ],
)
def test_mistakes_are_named(word, message):
    with pytest.raises(InputError, match=message):
        words = [x for x in TANK if x.split("=")[0] != word.split("=")[0]]
        nfq.Trainer(nfq.load_config(*words, word), dataset=tank(200))


def test_any_column_name_can_be_typed():
    words = "plant.track={SAT (°F): Sp (°F), 'AHU: T':5}", "plant.limits.SAT (°F)=[1,null]"
    plant = nfq.load_config(*words).plant
    assert plant.track == {"SAT (°F)": "Sp (°F)", "AHU: T": 5}
    assert plant.limits == {"SAT (°F)": [1, None]}


def test_a_linear_plant_gets_its_own_step_response():
    plant = Plant(recorded(tank(), *TANK), None)
    assert not plant.ensemble.terms.is_nonlinear
    assert not plant.doubts
    response = plant.responses[0].mean(0)[:, 0]
    assert_allclose(response / response[-1], 1 - 0.9 ** np.arange(1, 151), atol=0.02)
    assert plant.horizon in (10, 11, 12)


def test_a_curved_valve_gets_a_nonlinear_model_with_its_dead_time():
    log = operate(Exchanger, pi_control(Exchanger), 10_000, seed=0)
    plant = Plant(recorded(log, *Exchanger.words()), None)
    assert plant.ensemble.terms.is_nonlinear
    response = plant.responses[0].mean(0)[:, 0]
    assert np.abs(response[:5]).max() < 0.05 * response[-1] < response[7]


def test_the_logged_moves_give_back_the_log():
    plant = Plant(recorded(tank(), *TANK, "plant.wear=0.1"), None)
    rows, slots = plant.recording.rows, np.arange(8)
    envs = ModelEnvs(plant.ensemble, plant.residuals, plant.controller, 8, 100)
    envs.begin(slots, np.full(8, 500), slots)
    for step in range(500, 600):
        action = plant.controller.action_for(rows[step - 1, -1:], rows[step, -1:])
        reward, _ = envs.advance(slots, np.tile(action, (8, 1)))
        assert_allclose(reward, plant.recording.log.reward[step], atol=1e-4)


@pytest.mark.parametrize("is_nonlinear", [False, True])
def test_the_compiled_step_is_the_models_in_numpy(is_nonlinear):
    words = "plant.wear=0.1", "plant.limits.y=[null,0.5]"
    plant, rng = Plant(recorded(tank(), *TANK, *words), None), np.random.default_rng(0)
    recording, objective, controller = plant.recording, plant.objective, plant.controller
    terms = Terms(recording, 5, is_nonlinear)
    weights = rng.normal(0, 0.01, (terms(recording.windows(np.array([9]), 5)).size, 3, 1))
    ensemble, slots = Ensemble(recording, terms, weights), np.arange(40)
    residuals = ensemble.residuals()
    envs = TrainingEnvs(ensemble, residuals, controller, 40, 100)
    envs.reset(slots, slots)
    for _ in range(8):
        action = rng.uniform(-1, 1, (40, 1)).astype(np.float32)
        steps, members = envs.at.astype(int), envs.member.astype(int)
        seen, felt, before = envs.seen.copy(), envs.felt.copy(), envs.seen[:, 0].copy()
        seen[:, 0, -1:] = controller.move(before[:, -1:], action)
        felt[:, 0, -1:] = seen[:, 0, -1:] + envs.load
        changes = ensemble.changes(felt)
        after = ensemble.following(seen, steps, changes[slots, members] + residuals[steps, members])
        after[:, objective.setpoints] = before[:, objective.setpoints] + envs._ramps()[steps]
        reward = recording.reward(steps, before, seen[:, 0], after)[0] - 2 * changes.std(1)[:, 0]

        outcome = envs.step(slots, action)
        assert_allclose(outcome.reward, reward, rtol=1e-5, atol=1e-5)
        assert_allclose(outcome.raw, controller.features(advanced(seen, after)), 1e-4, 1e-4)


@pytest.mark.parametrize(
    ("options", "is_enough"),
    [
        ({}, True),
        ({"setpoint_steps": False}, False),
        ({"setpoint_steps": False, "dither": 0.1}, True),
    ],
)
def test_feedback_alone_is_not_enough(options, is_enough):
    (found,) = find_excitation(recorded(tank(**options), *TANK))
    assert found.is_enough == is_enough


@pytest.mark.parametrize("options", [{"setpoint_steps": False}, {"effect": 0}])
def test_a_log_that_supports_no_model_says_so(options):
    assert "supports no model" in Plant(recorded(tank(**options), *TANK), None).notes[0]


def test_too_short_a_log_is_refused():
    short = {name: column[:20] for name, column in tank().items()}
    with pytest.raises(InputError, match="supports no model: 19 transitions"):
        Plant(recorded(short, *TANK), None)


def test_the_held_out_runs_are_made_by_a_model_that_has_not_seen_them():
    # The plant is y' = 0.5 y + u, but in every block that is held out the actuator is reversed.
    u, y = np.random.default_rng(0).normal(size=4001), [0.0]
    for step in range(4000):
        y.append(0.5 * y[-1] + (-u[step] if step // 100 % 5 == 2 else u[step]))
    recording = recorded({"y": y, "sp": 0 * u, "u": u}, *TANK)
    found = identify(recording)
    first_steps = 0.5 * recording.rows[found.starts, 0] + recording.rows[found.starts, 2]
    assert_allclose(found.predicted[:, 0, 0], first_steps, atol=0.15 * np.abs(first_steps).max())
    assert np.polyfit(first_steps, found.predicted[:, 0, 0], 1)[0] == pytest.approx(1, abs=0.03)
