import numpy as np
import pytest
from helpers import config_of, iterated, train
from machine_task import random_log

import nfq
from nfq.config.resolve import Facts, resolve
from nfq.data import read_log
from nfq.sources.log import guarding
from nfq.sources.log.logged import Logged, log_spaces

BRIEF = "fit.k=3", "fit.gamma=0.5", "stop.iterations=1"


def one_step_log(errors, pay, rows=4000):
    """The logger holds, but for its errors. A state is never seen twice."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, rows)
    pushes = rng.random(rows) < errors
    reward = pushes * pay(x) + rng.normal(0, 0.5, rows)
    action = np.where(pushes, "push", "hold")
    return {"x": x, "action": action, "reward": reward, "terminated": np.ones(rows, int)}


@pytest.mark.learns
def test_it_departs_from_the_logger_where_its_errors_show_that_this_pays():
    log = one_step_log(0.1, np.sign)
    policy = iterated(*BRIEF, dataset=log).policy()
    assert [policy.act([x]) for x in (-0.9, -0.5, 0.5, 0.9)] == ["hold", "hold", "push", "push"]


@pytest.mark.parametrize(("failures", "telling"), [(0, 0), (3, 3), (20, 20)])
def test_only_the_episodes_with_an_unusual_outcome_tell_anything(failures, telling):
    steps = np.arange(600)
    ended = (steps % 20 == 19) & (steps < 20 * failures)
    columns = {"episode": steps // 20, "x": steps, "action": steps % 2, "terminated": ended}
    log = read_log(columns | {"reward": np.ones(600)})
    data = Logged.of(log, log_spaces(log, 0), 0.9)
    assert guarding._telling_episodes(data, 0.9) == pytest.approx(telling)


@pytest.mark.learns
def test_it_stays_with_the_logger_where_a_few_episodes_hold_all_the_evidence(monkeypatch):
    monkeypatch.setattr(guarding, "_telling_episodes", lambda *_: 9)
    policy = iterated(*BRIEF, dataset=one_step_log(0.1, np.sign)).policy()
    assert [policy.act([x]) for x in (-0.5, 0.5)] == ["hold", "hold"]


@pytest.mark.learns
def test_a_mask_that_bars_the_best_action_leaves_the_loggers_own():
    rng = np.random.default_rng(0)
    action = rng.choice(3, 2000, p=[0.1, 0.8, 0.1])
    log = {"x": rng.integers(2, size=2000), "action": action, "reward": -action}
    policy = iterated(*BRIEF, dataset=log).policy()
    assert [policy.act([0]), policy.act([0], [0, 1, 1])] == [0, 1]


@pytest.mark.parametrize(
    ("word", "members"),
    [
        ("fit.k=9", 5),
        ("data.support=0.3", 0),
        ("data.evidence=2500", 0),
        ("net.paper=true", 0),
        ("data.ensemble=3", 3),
    ],
)
def test_the_older_keys_keep_their_guard_when_they_are_set(word, members):
    assert resolve(config_of(word), Facts(has_log=True)).data.ensemble == members


def test_one_network_is_no_ensemble():
    with pytest.raises(nfq.NfqError, match="at least 2"):
        train("data.ensemble=1", dataset=random_log(2))


@pytest.mark.learns
def test_the_summary_has_each_seeds_verdict():
    seeds = train(*BRIEF, "num_seeds=2", dataset=random_log(100)).summary["seeds"]
    for seed in seeds:
        low, high = seed["gain_interval"]
        assert low < seed["gain"] < high
        assert seed["verdict"] == "better"


def test_the_best_of_several_estimates_is_not_the_one_that_is_reported(monkeypatch):
    estimates = iter([1.0, 9.0, 2.0, 3.0])
    monkeypatch.setattr(
        "nfq.sources.log.dataset.Dataset.judge",
        lambda *_: {"eval/estimated_return": next(estimates)},
    )
    words = "stop.iterations=3", "eval.every=1", "data.support=0"
    (seed,) = train(*BRIEF, *words, dataset=random_log(20)).summary["seeds"]
    assert (seed["best_estimate"], seed["last_estimate"]) == (3, 2)


def test_a_resumed_run_keeps_its_guard_whatever_its_learning_rate():
    log = random_log(20)
    first = train(*BRIEF, dataset=log)
    weights = first.policy().guard.params.weights
    again = nfq.resume(first.run_dir, {"stop.iterations": 2, "optimizer.lr": 1e-9}, dataset=log)
    assert np.array_equal(again.policy().guard.params.weights, weights)
