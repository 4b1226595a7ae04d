"""What is said of a plant's policy, against what it really does."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import train
from tanks import TANK, cost, in_charge, operate, pi

import nfq
from nfq.data import write_log
from nfq.run import folder, scoring
from nfq.sources.plant.score import STRESS_QUANTILE, Judge, _dissent, score, study_for
from nfq.sources.plant.stress import Stress

BRIEF = "fit.k=2", "collect.steps=128", "eval.every=0", "stop.iterations=1"
TRUE_PLANT = {"rows": 6000, "load": 0.5, "dead_time": 4}


def true_gain(control, **changes):
    """On the training log's own setpoints and loads."""
    ours = operate(lambda row, u: control(row | {"spare": 0}, u), **TRUE_PLANT | changes)
    return 1 - cost(ours, 0.1) / cost(operate(**TRUE_PLANT | changes), 0.1)


def shares(scored, *values):
    return np.divide(values, -scored["log_return"])


@pytest.fixture(scope="module")
def judge(delayed):
    config = folder.read_config(delayed.run_dir)
    return Judge(study_for(config, delayed.policy(), config.data.path))


def test_the_summary_has_the_return_of_random_moves(delayed):
    (seed,) = delayed.summary["seeds"]
    assert seed["random_return"] < seed["best_return"]


@pytest.mark.learns
def test_it_beats_the_pi_and_the_score_says_by_how_much(cli, delayed):
    scored = json.loads(
        cli("score", delayed.run_dir, delayed.run_dir.with_name("log.csv"), "--json")
    )
    gain, (low, high) = (
        true_gain(in_charge(delayed.policy())),
        shares(scored, *scored["gain_interval"]),
    )
    assert scored["verdict"] == delayed.summary["seeds"][0]["verdict"] == "better"
    assert 0.1 < low < gain < high < low + 0.25
    assert delayed.summary["seeds"][0]["gain_interval"] == pytest.approx(scored["gain_interval"])

    assert list(scored["stress"])[:4] == ["more dead time", "higher gain", "lower gain", "backlash"]
    (late,) = shares(scored, scored["stress"]["more dead time"])
    assert late == pytest.approx(true_gain(in_charge(delayed.policy()), dead_time=5), abs=0.07)
    assert scored["responses"]["u"]["y"]["dead_time"] == pytest.approx(4, abs=0.5)
    settings = scored["pid"]["settings"]["u"]
    assert settings["tracks"] == "y"
    # Skogestad's rule gives a gain of 0.55, and an integral time of 9.5.
    assert 0.4 < settings["proportional_gain"] < 1.3
    assert 5 < settings["integral_time"] < 20
    assert 0 < scored["pid"]["gain"] < scored["gain"]


@pytest.mark.learns
def test_an_unstable_policy_is_called_worse(delayed, judge):
    policy = delayed.policy()
    policy.controller.law[:, 0] *= 8
    assert true_gain(in_charge(policy)) < -0.3  # plant.max_move bounds the swing
    assert score(judge, policy)["verdict"] == "worse"


def test_a_policy_that_fails_a_case_is_not_better_and_the_case_is_named(
    delayed, judge, monkeypatch
):
    monkeypatch.setattr(Stress, "gains", lambda *_: {"higher gain": 0.2, "backlash": -0.3})
    scored = score(judge, delayed.policy())
    assert scored["gain_interval"][0] < 0 < scored["gain"]  # it allows for a model that is far off
    assert scored["verdict"] == "unknown"
    assert scoring.in_words(scored).endswith(
        "With backlash, the policy costs 1.30 times what the logged controller would."
    )


def test_a_doubted_interval_reaches_the_cost_of_an_unstable_loop(judge):
    from nfq.sources.plant.rules import Pid

    pid = Pid([0], np.array([0.8]), np.array([11.0]), np.array([1.5]))
    assert judge.gain(judge.savings(lambda: pid.control(judge.study.recording))).low > -0.2
    assert judge.worst_gain(lambda: pid.control(judge.study.recording)) < -0.5


def test_a_brittle_controller_fails_with_more_dead_time(judge):
    from nfq.sources.plant.rules import Pid

    pid = Pid([0], np.array([1.6]), np.array([11.0]), np.array([1.5]))
    stress = judge.stress.gains(pid.control(judge.study.recording), STRESS_QUANTILE)
    assert stress["lower gain"] > 0 > -0.2 > stress["higher gain"]
    assert true_gain(pi(1.6, 11), effect=0.26) < -0.2


def test_the_verdict_goes_by_the_end_of_the_interval(judge, delayed, monkeypatch):
    from nfq.sources.log.verdict import Estimate

    monkeypatch.setattr(Judge, "gain", lambda *_: Estimate(0.3, -0.01, 0.5))
    assert score(judge, delayed.policy())["verdict"] == "unknown"


def test_the_logged_controller_gains_nothing_over_itself(judge):
    gain = judge.gain(judge.savings(judge.study.logger.control))
    assert gain == pytest.approx((0, -0.03, 0.03), abs=0.005)


@pytest.mark.learns
def test_no_gain_comes_from_hours_with_the_plant_off(cli):
    log = operate(rows=4000)
    is_off = np.arange(4000) % 1000 >= 500
    log["u"][is_off], log["y"][is_off] = log["u"].min(), 12 + log["y"][is_off] / 1000
    write_log("log.csv", log)
    printed = cli("train", "data.path=log.csv", *TANK, *BRIEF, "run_dir=run")
    scored = json.loads(cli("score", "run", "log.csv", "--json"))
    errors = np.abs(log["y"][1:] - log["sp"][:-1])
    assert shares(scored, scored["gain"]) < errors[~is_off[1:]].sum() / errors.sum() < 0.06
    assert any("In 50% of the rows" in x and "data.where" in x for x in scored["warnings"])
    assert "random play" not in printed


def test_a_skewed_log_gets_no_verdict_and_its_export_says_so(cli, capsys, brief_tuning):
    log = operate(rows=2000, dead_time=2)
    write_log("log.csv", log | {"u": np.append(0, log["u"][:-1])})
    assert "Verdict: unknown" in cli("train", "data.path=log.csv", *TANK, *BRIEF, "run_dir=run")
    nfq.cli.main(["export", "run", "--out", "plant.h"])
    assert "The verdict is UNKNOWN" in capsys.readouterr().err
    assert '#define NFQ_VERDICT "unknown"' in Path("plant.h").read_text()


def test_a_log_that_supports_no_model_gives_no_gain_and_its_export_warns(cli, capsys, brief_tuning):
    rng = np.random.default_rng(0)
    write_log("noise.csv", {"y */ x": rng.random(1000), "u": rng.random(1000)})
    words = "data.path=noise.csv", "data.action=u", "plant.track={y */ x:0}", "run_dir=run"
    assert "Gain" not in cli("train", *words, *BRIEF)
    nfq.cli.main(["export", "run", "--out", "noise.h"])
    assert "Do not deploy" in capsys.readouterr().err
    assert "/* readings[0]: y _/ x */" in Path("noise.h").read_text()


def test_there_is_no_model_is_said_before_training(brief_tuning):
    def check(records):
        assert "supports no model" in str(told[0].message)

    with pytest.warns(RuntimeWarning, match="supports no model") as told:
        train(*TANK, *BRIEF, dataset=operate(rows=1000, swing=0), on_iteration=check)


def test_logs_of_another_period_and_other_limits_are_refused(cli, delayed):
    log = operate(rows=300)
    write_log("slow.csv", {"time": 10 * np.arange(300), **log, "spare": log["y"]})
    assert "2s and 10s apart" in cli("score", delayed.run_dir, "slow.csv", status=2)
    narrower = delayed.run_dir.with_name("log.csv"), "plant.limits={u:[0,5]}"
    assert "built into the policy" in cli("score", delayed.run_dir, *narrower, status=2)


def test_a_few_models_that_find_a_loss_are_named():
    (warning,) = _dissent(np.array([0.5, 0.6, -4.9, 0.55]))
    assert "In 1 of 4 models" in warning
    assert "5.9 times" in warning
    assert not _dissent(np.array([0.5, 0.6, 0.0]))
