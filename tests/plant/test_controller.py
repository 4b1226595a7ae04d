"""A plant's controller, from the command line to the C header."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from helpers import assert_same_checkpoint, train
from numpy.testing import assert_allclose
from plants import Exchanger, Mixer, operate, performance, pi_control

import nfq
from nfq.base.errors import InputError
from nfq.data import write_log
from nfq.update.scaling import horizon

BRIEF = "fit.k=2", "collect.steps=128", "eval.every=0"
ROW = {"outlet": 60, "outlet_sp": 60, "flow": 1}


def log_of(result):
    return result.run_dir.with_name("log.csv")


def in_charge(policy, rows):
    policy.reset(action=[0])
    return operate(Exchanger, policy.act, rows, seed=1)


@pytest.mark.learns
def test_it_beats_the_pi_and_the_score_says_by_how_much(cli, exchanger):
    policy = exchanger.policy()
    log = in_charge(policy, 4000)
    ours = performance(Exchanger, log)
    theirs = performance(Exchanger, operate(Exchanger, pi_control(Exchanger), 4000, seed=1))
    assert ours.cost < 0.85 * theirs.cost
    assert 0 <= log["steam"].min() <= log["steam"].max() <= 100
    assert np.abs(np.diff(log["steam"])).max() <= 40 + 1e-9

    scored = json.loads(cli("score", exchanger.run_dir, log_of(exchanger), "--json"))
    low, high = scored["gain_interval"]
    assert scored["verdict"] == "better"
    assert low < (theirs.cost - ours.cost) * horizon(policy.gamma) < high
    assert scored["plant"]["policy"]["tracking_error"]["outlet"] == pytest.approx(ours.error, 0.2)


@pytest.mark.learns
def test_training_ends_with_the_verdict_on_a_poor_policy(cli, exchanger):
    words = *Exchanger.words(), *BRIEF, "stop.iterations=1", f"data.path={log_of(exchanger)}"
    printed = cli("train", *words)
    assert "travel of steam" in printed
    assert printed.splitlines()[-1].startswith(("Verdict: worse", "Verdict: unknown"))


@pytest.mark.parametrize("position", [58, 62, 70])
@pytest.mark.learns
def test_it_takes_over_without_a_bump(exchanger, position):
    policy = exchanger.policy()
    policy.reset(action=[position])
    assert policy.act(ROW) == pytest.approx([position], abs=2)


def test_took_accepts_any_value_and_the_limits_still_hold(exchanger):
    policy = exchanger.policy()
    policy.act(ROW)
    policy.took([12.345])
    assert policy.flatten(ROW)[3] == np.float32(12.345)
    policy.took({"steam": 400})
    assert policy.act(ROW) == [100]


def test_readings_outside_the_log_are_flagged(exchanger):
    policy = exchanger.policy()
    policy.act(ROW | {"time": "noon"})
    assert policy.outside == []
    policy.act(ROW | {"flow": 3})
    assert policy.outside == ["flow"]
    for row, message in (ROW | {"flow": np.nan}, "flow is nan"), ({"flow": 1}, "needs"):
        with pytest.raises(InputError, match=message):
            policy.act(row)


@pytest.mark.learns
def test_saving_predicting_and_valuing(exchanger):
    exchanger.policy().save("policy.npz")
    policy, rows = nfq.load_policy("policy.npz"), [ROW, ROW | {"outlet_sp": 68}]
    first, state = policy.predict(rows)
    second, _ = policy.predict({name: [x[name] for x in rows] for name in ROW}, state)
    for at, row in enumerate(rows):
        policy.reset()
        assert [policy.act(row), policy.act(row)] == [first[at], second[at]]
    policy.reset([60])
    assert policy.value(rows[1], [90]) > policy.value(rows[1], [30])


PROGRAM = """
#include "policy.h"
#include <stdio.h>
int main(void) {
    nfq_state state;
    float readings[NFQ_READINGS], positions[NFQ_ACTUATORS] = {0};
    nfq_reset(&state, positions);
    while (fread(readings, sizeof readings, 1, stdin)) {
        int flag = nfq_step(&state, readings, positions);
        printf("%d %.9g\\n", flag, positions[0]);
        if (fread(positions, sizeof positions, 1, stdin)) nfq_took(&state, positions);
    }
    return 0;
}
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")
@pytest.mark.learns
def test_the_c_header_keeps_the_history_and_flags(cli, exchanger):
    cli("export", exchanger.run_dir, "--out", "policy.h")
    Path("main.c").write_text(PROGRAM)
    subprocess.run(
        ["cc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "main.c"], check=True
    )
    log = in_charge(exchanger.policy(), 300)
    rows = np.stack([log[name] for name in (*ROW, "steam")], 1)
    rows = np.vstack([rows, [60, 60, 3, 55], [np.nan, 60, 1, np.nan], [np.nan, 60, 1, 0]]).astype(
        np.float32
    )
    printed = subprocess.run("./a.out", input=rows.tobytes(), capture_output=True).stdout
    flags, positions = np.array(printed.split(), float).reshape(-1, 2).T
    assert_allclose(positions[:300], log["steam"], atol=0.02)
    assert (flags[:300].sum(), *flags[300:], positions[-1]) == (0, 1, 2, 2, 55)


def test_onnx_gives_the_position(cli, exchanger):
    cli("export", exchanger.run_dir, "--out", "policy.onnx")
    policy, row = exchanger.policy(), ROW | {"outlet_sp": 62}
    policy.reset([50])
    (action,) = onnxruntime.InferenceSession("policy.onnx").run(
        None, {"obs": [policy.flatten(row)]}
    )
    assert_allclose(action[0], policy.act(row), atol=1e-3)


def test_the_report_draws_the_model_and_both_controllers(cli, exchanger):
    cli("report", exchanger.run_dir, "--out", "report.html")
    page = Path("report.html").read_text()
    assert 'alt="The model against the log"' in page
    assert 'alt="The policy against the log"' in page


@pytest.mark.filterwarnings("ignore:Note. The log supports no model")
def test_two_actuators_and_seeds_resume_exactly():
    log = operate(Mixer, pi_control(Mixer), 1500, seed=0)
    words = *Mixer.words(), *BRIEF, "num_seeds=2"
    whole = train(*words, "stop.iterations=4", dataset=log)
    part = train(*words, "stop.iterations=2", dataset=log)
    nfq.resume(part.run_dir, {"stop.iterations": 4}, dataset=log)
    assert_same_checkpoint(whole.run_dir, part.run_dir)
    log["temp"][5] += 1
    with pytest.raises(InputError, match="log has changed"):
        nfq.resume(part.run_dir, {"stop.iterations": 5}, dataset=log)


@pytest.mark.learns
def test_init_from_goes_on_with_more_logs(exchanger):
    write_log("more.csv", in_charge(exchanger.policy(), 2000))
    words = f"data.path=[{log_of(exchanger)},more.csv]", f"init_from={exchanger.run_dir}"
    result = train(*Exchanger.words(), *words, *BRIEF, "plant.max_move=40", "stop.iterations=1")
    costs = [performance(Exchanger, in_charge(x.policy(), 1500)).cost for x in (exchanger, result)]
    assert costs[1] < 1.2 * costs[0]


def test_a_reward_fn_replaces_the_objective_in_the_model():
    log = operate(Exchanger, pi_control(Exchanger), 1500, seed=0) | {"price": np.full(1500, 3.0)}

    def reward(obs, action, next_obs, terminated, previous_action):
        assert action.shape == previous_action.shape == obs["price"].shape
        return -obs["price"] * action

    config = nfq.load_config("data.action=steam", "plant.track={outlet:outlet_sp}", *BRIEF)
    config.data.reward_fn, config.data.obs = reward, ["flow"]
    with nfq.Trainer(config, dataset=log) as trainer:
        trainer.iterate()
    rows = trainer.fitter.buffer.of_seed(0)
    single = rows.discount == np.float32(trainer.settings.fit.gamma)
    assert_allclose(rows.reward[single], -3 * rows.next_obs[single, 3], rtol=0.01, atol=1)
    assert isinstance(trainer.policy().act(ROW), float)


def test_logs_of_another_period_are_refused(cli, exchanger):
    log = operate(Exchanger, pi_control(Exchanger), 300, seed=0)
    write_log("slow.csv", log | {"time": 5 * log["time"]})
    assert "2s and 10s apart" in cli("score", exchanger.run_dir, "slow.csv", status=2)
    narrower = log_of(exchanger), "plant.limits={steam:[0,50]}"
    assert "built into the policy" in cli("score", exchanger.run_dir, *narrower, status=2)


def test_nfq_data_says_whether_the_actuators_moved_enough(cli, exchanger):
    words = "data", log_of(exchanger), *Exchanger.words()
    assert "steam  enough" in cli(*words)
    assert json.loads(cli(*words, "--json"))["excitation"]["steam"]["enough"]


def test_a_log_that_supports_no_model_gives_no_gain_and_its_export_warns(cli, capsys):
    rng = np.random.default_rng(0)
    write_log("noise.csv", {"y */ x": rng.random(1000), "u": rng.random(1000)})
    words = "data.path=noise.csv", "data.action=u", "plant.track={y */ x:0}", "run_dir=run"
    assert "Gain" not in cli("train", *words, *BRIEF, "stop.iterations=1")
    nfq.cli.main(["export", "run", "--out", "noise.h"])
    assert "Do not deploy" in capsys.readouterr().err
    assert "/* readings[0]: y _/ x */" in Path("noise.h").read_text()
