"""The keys under plant, against answers worked by hand."""

import plants
import pytest
from helpers import config_of
from plants import Mixer
from tanks import TANK, operate, recorded

import nfq
from nfq.base.errors import InputError


def test_the_reward_by_hand():
    columns = {"y": [1.0, 3, 9], "z": [0.0, 1, 0], "sp": [2.0, 5, 0], "u": [10.0, 16, 0]}
    words = "plant.track={y:sp,z:2}", "plant.weights={z:10}", "plant.limits={y:[null,8]}"
    log = recorded(columns, "data.action=u", *words, "plant.wear=0.5", "plant.penalty=100").log
    assert log.reward.tolist() == [-(1 + 10), -(4 + 20 + 3 + 100)]


def test_the_reward_of_a_long_log():
    log = plants.operate(Mixer, plants.pi_control(Mixer), 500, seed=0)
    reward = recorded(log, *Mixer.words()).log.reward
    assert -reward.mean() == pytest.approx(plants.performance(Mixer, log).cost, rel=0.002)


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
        ("plant.margin=-1", "at least 0"),
        ("plant.min_dwell=3", "only at a few"),
        ("data.shift={valve:1}", "no column 'valve'"),
        ("data.shift={u:0.5}", "whole number"),
        ("data.shift={u:500}", "no row is left.*data.shift"),
        ("plant.track={y:null}", "plant.track of 'y'"),
        ("data.history=2", "Leave out data.history"),
        ("env.id=CartPole-v1", "Leave out an environment"),
        ("plant.track={}", "has no column 'reward'.*\n.*plant.track"),
    ],
)
def test_mistakes_are_named(word, message):
    with pytest.raises(InputError, match=message):
        words = [x for x in TANK if x.split("=")[0] != word.split("=")[0]]
        nfq.Trainer(config_of(*words, word), dataset=operate(rows=200))


def test_any_column_name_can_be_typed():
    words = "plant.track={SAT (°F): Sp (°F), 'AHU: T':5}", "plant.limits.SAT (°F)=[1,null]"
    plant = config_of(*words).plant
    assert plant.track == {"SAT (°F)": "Sp (°F)", "AHU: T": 5}
    assert plant.limits == {"SAT (°F)": [1, None]}


@pytest.mark.parametrize(("action", "shape"), [("u", []), ("[u]", [1])])
def test_a_lone_actuator_is_a_number_unless_it_is_listed(action, shape):
    recording = recorded(operate(rows=50), *TANK, f"data.action={action}")
    assert recording.objective.actuators.shape == shape
