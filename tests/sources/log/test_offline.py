import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, config_of, iterated, toy, train
from machine_task import ACTIONS, GAMMA, STATES, exact_q, random_log
from numpy.testing import assert_allclose, assert_array_equal

import nfq
from nfq.base.errors import InputError
from nfq.data import read_log
from nfq.run import scoring
from nfq.sources.log.verdict import Estimate

BRIEF = "fit.k=10", "fit.gamma=0.5", "stop.iterations=3"


@pytest.mark.learns
def test_a_solved_problem_gives_its_optimal_policy_and_its_value(cli):
    pd.DataFrame(random_log()).to_csv("log.csv", index=False)
    assert "Score:" in cli("train", "data.path=log.csv", f"fit.gamma={GAMMA}", "run_dir=run")
    policy, exact = nfq.load_policy("run"), exact_q()
    assert policy.actions == ACTIONS
    assert [policy.act([wear]) for wear in range(STATES)] == [ACTIONS[a] for a in exact.argmax(1)]
    result = json.loads(cli("score", "run", "log.csv", "--json"))
    assert result["estimate"] == pytest.approx(exact[0].max(), rel=0.05)
    assert result["interval"][0] < exact[0].max() < result["interval"][1]
    assert (result["coverage"], result["warnings"]) == (1, [])
    log = pd.read_csv("log.csv")
    discounted = log.reward * GAMMA ** log.groupby("episode").cumcount()
    assert result["log_return"] == pytest.approx(discounted.sum() / 400, rel=1e-5)


@pytest.mark.learns
def test_many_examples_are_evidence_whatever_their_share():
    log, best = random_log(shares=(0.66, 0.17, 0.17)), [ACTIONS[a] for a in exact_q().argmax(1)]
    policy = iterated(f"fit.gamma={GAMMA}", "data.evidence=2500", dataset=log).policy()
    assert "repair" in best
    assert [policy.act([wear]) for wear in range(STATES)] == best
    guard = nfq.Trainer(config_of("data.evidence=0"), dataset=log).source.dataset.guard
    assert guard.allowed(np.zeros((1, 1), np.float32)).tolist() == [[True, False, False]]


@pytest.mark.parametrize(("sign", "verdict"), [(1, "better"), (-1, "worse")])
@pytest.mark.learns
def test_the_verdict_on_one_long_episode(cli, sign, verdict):
    """The logger is random, and every state is as good a start as another."""
    log = pd.DataFrame(random_log(1, 6000)).drop(columns="episode")
    log.to_csv("log.csv", index=False)
    words = f"fit.gamma={GAMMA}", "stop.iterations=10", "eval.every=0"
    trainer = nfq.Trainer(config_of(*words, "data.support=0"), dataset=log)
    assert 0.05 < trainer.source.dataset.held_out.mean() < 0.15
    policy = train(*words, "run_dir=run", dataset=log.assign(reward=sign * log.reward)).policy()
    result = json.loads(cli("score", "run", "log.csv", "--json"))

    choices = [ACTIONS.index(policy.act([wear])) for wear in range(STATES)]
    values = exact_q(choices)[np.arange(STATES), choices]
    true = values[log.wear].mean() - log.reward.mean() / (1 - GAMMA)
    assert result["gain_interval"][0] < true < result["gain_interval"][1]
    assert result["verdict"] == verdict


@pytest.mark.learns
def test_logs_with_other_actions_are_scored_and_trained_on(cli):
    log = pd.DataFrame({"x": [1, 2, 3, 4, 5], "action": [0, 1, 0, 1, 0], "reward": [0, 1, 0, 1, 0]})
    first = train(*BRIEF, "data.support=0", "run_dir=run", dataset=log).policy()
    log.replace({"action": {1: 2}}).to_csv("other.csv", index=False)
    result = json.loads(cli("score", "run", "other.csv", "--json"))
    assert "The log does not cover the policy's actions [1]." in result["warnings"]
    assert result["verdict"] == "unknown"
    config = config_of(*BRIEF, "data.path=other.csv", "data.support=0", "init_from=run")
    trainer = nfq.Trainer(config)
    assert trainer.notes[0] == "The policy of init_from does not cover the actions [2]."
    assert trainer.policy().q_values([3])[0] == pytest.approx(first.q_values([3])[0], abs=0.3)


@pytest.mark.learns
def test_an_action_never_logged_is_never_chosen():
    rng = np.random.default_rng(0)
    action = rng.choice([0, 2, 3], 600)
    obs = np.zeros((600, 1))
    log = {"obs": obs, "action": action, "reward": -1.0 - (action != 2), "next_obs": obs}
    policy = train(*BRIEF, "stop.iterations=15", dataset=log).policy(which="last")
    assert (policy.actions, policy.act([0])) == ([0, 2, 3], 2)
    assert_allclose(policy.q_values([0]), [-3, -2, -3], rtol=0.03)


@pytest.mark.learns
def test_an_action_never_logged_is_not_tried_in_the_environment_either():
    log = {"obs": np.arange(10.0)[:, None] % 5, "action": [0, 1] * 5, "reward": [0, -1] * 5}
    result = train(*BRIEF, toy("Offset"), "data.support=0", "eval.episodes=1", dataset=log)
    assert result.policy().actions == [0, 1]
    assert result.summary["seeds"][0]["best_return"] == 0  # -1 would have paid


@pytest.mark.learns
def test_the_guard_bars_an_action_where_the_log_did_not_try_it(cli):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 2000)
    bold = (x < 0) & (rng.random(2000) < 0.5)
    log = pd.DataFrame({"x": x, "action": np.where(bold, "bold", "calm"), "reward": 1.0 * bold})
    log.assign(terminated=1).to_csv("log.csv", index=False)
    guarded = train(*BRIEF, "data.path=log.csv").policy()
    assert [guarded.act([-0.5]), guarded.act([0.5])] == ["bold", "calm"]
    free = train(*BRIEF, "data.path=log.csv", "data.support=0")
    assert free.policy().act([0.5]) == "bold"
    result = json.loads(cli("score", free.run_dir, "log.csv", "--json"))
    assert result["verdict"] == "unknown"
    assert result["coverage"] == pytest.approx(0.5, abs=0.05)
    assert "does not cover" in result["warnings"][0]


@pytest.mark.parametrize("shape", [(1000, 10), (200, 4), (100, 1), (3, 1)])
@pytest.mark.learns
def test_the_guard_by_shares_bars_nothing_on_a_random_log(shape):
    rng = np.random.default_rng(0)
    obs, action = rng.normal(size=shape), rng.permutation(shape[0]) % 2
    log = {"obs": obs, "action": action, "reward": action, "next_obs": obs[::-1]}
    guard = nfq.Trainer(config_of("data.ensemble=0"), dataset=log).source.dataset.guard
    assert guard.allowed(np.float32(rng.normal(size=(500, shape[1]))), np.zeros(0, bool)).all()


def test_columns_and_labels_are_matched_by_name_and_not_by_spelling(cli):
    cli("collect", "toy_envs:Nested-v0", "--steps", 300, "--out", "log.csv")
    log, words = pd.read_csv("log.csv"), (*BRIEF, "data.history=1", "data.support=0")
    log["door"] = log["next_door"] = np.where(log.obs_colour > 1, "shut", "Wide open")
    train(*words, "run_dir=first", dataset=log)
    other = log[log.columns[::-1]].replace({"shut": "Shut", "Wide open": "wide  open"})
    again = train(*words, "init_from=first", "optimizer.lr=1e-9", dataset=other).policy()
    first = nfq.load_policy("first")
    for _, row in log[first.spaces.columns].head(3).iterrows():
        assert_allclose(again.q_values(row), first.q_values(dict(row)), atol=1e-4)
        assert again.act(row) == first.act(row)  # which also fills the history


@pytest.mark.learns
def test_a_logs_policy_meets_its_environment_in_any_column_order(cli):
    cli("collect", "toy_envs:Nested-v0", "--steps", 600, "--out", "log.csv")
    log = pd.read_csv("log.csv")
    train("fit.gamma=0", "stop.iterations=8", "run_dir=run", dataset=log[log.columns[::-1]])
    assert json.loads(cli("eval", "run", toy("Nested"), "--json"))["mean_return"] > 1.8


def test_a_logs_policy_starts_an_online_run_whatever_the_order_of_its_labels():
    states = np.arange(64) % 16
    log = {"obs": states, "action": np.arange(64) // 16, "reward": states, "terminated": [1] * 64}
    first = train(*BRIEF, "data.categorical=[obs]", "data.holdout=0", dataset=log)
    words = "env.id=FrozenLake-v1", f"init_from={first.run_dir}", "optimizer.lr=1e-9"
    online = iterated(*BRIEF, *words, "fit.slack=null").policy()
    for state in 2, 10:
        gaps = np.diff(online.q_values(state)), np.diff(first.policy().q_values([state]))
        assert_allclose(*gaps, atol=1e-4)


def test_one_run_has_one_objective():
    with pytest.raises(nfq.NfqError, match="but not those of collect"):
        train("data.path=log.csv", "data.reward_fn=a:b", "env.id=CartPole-v1", "collect.steps=9")


def test_whole_episodes_are_held_out_and_choose_the_policy():
    trainer = iterated(*BRIEF, "eval.every=1", dataset=random_log(30, 10))
    held = trainer.source.dataset.held_out.reshape(30, 10)
    assert sorted(held.sum(1).tolist()) == [0] * 27 + [10] * 3
    assert trainer.fitter.buffer.size(0) == 270
    assert trainer.progress.best_score[0] >= trainer.progress.last_score[0]


@pytest.mark.learns
def test_history_works_on_a_log(cli):
    cli("collect", "toy_envs:Delayed-v0", "--steps", 800, "--out", "log.csv")
    cli("train", "data.path=log.csv", "data.history=1", *BRIEF, "stop.iterations=10", "run_dir=run")
    assert json.loads(cli("eval", "run", toy("Delayed"), "--json"))["mean_return"] == 7


@pytest.mark.parametrize("suffix", ["csv", "parquet", "npz"])
@pytest.mark.parametrize("env", ["CartPole-v1", "toy_envs:Nested-v0", "toy_envs:Dial-v0"])
def test_a_collected_log_trains_a_policy_for_its_environment(cli, env, suffix):
    for name in f"log.{suffix}", "twin.npz":
        cli("collect", env, "--steps", 60, "--out", name, "--seed", 3)
    log, twin = read_log(f"log.{suffix}"), read_log("twin.npz")
    assert len(log.action) == 60
    for name in "obs", "action", "reward", "next_obs", "terminated":
        assert_array_equal(getattr(log, name), getattr(twin, name))
    cli("train", f"data.path=log.{suffix}", f"env.id={env}", *BRIEF, "data.support=0", "run_dir=r")
    assert json.loads(cli("eval", "r", "--json", "--episodes", 2))["mean_length"] >= 1


@pytest.mark.learns
def test_collect_keeps_offsets_follows_a_policy_and_never_overwrites(cli):
    run = train(toy("Offset"), *BRIEF).run_dir
    words = "collect", "toy_envs:Offset-v0", "--steps", 900, "--policy", run, "--epsilon", 0.3
    cli(*words, "--out", "log.csv")
    counts = json.loads(cli("data", "log.csv", "--json"))["action_counts"]
    assert counts == pytest.approx({"-1": 720, "0": 90, "1": 90}, abs=40)
    before = Path("log.csv").read_bytes()
    cli(*words, "--out", "log.csv", status=2)
    assert Path("log.csv").read_bytes() == before


def test_a_log_stays_in_the_buffer_while_training_goes_on_online(cli):
    cli("collect", "CartPole-v1", "--steps", 100, "--out", "log.csv")
    words = "data.path=log.csv", "env.id=CartPole-v1", "buffer.capacity=150", "stop.iterations=4"
    trainer = iterated(*QUICK, *words)
    assert trainer.progress.steps[0] == 160
    assert_array_equal(trainer.fitter.buffer.rows.obs[0, :100], read_log("log.csv").obs)


@pytest.mark.learns
def test_chosen_columns_stay_in_file_order():
    a, b, action = np.random.default_rng(0).integers(2, size=(3, 400))
    log = {"a": a, "b": b, "action": action, "reward": action == a, "terminated": 1 + 0 * a}
    with pytest.warns(RuntimeWarning, match="file order"):
        policy = train(*BRIEF, "data.obs=[b,a]", dataset=log).policy()
    assert [policy.act([1, 0]), policy.act([0, 1])] == [1, 0]


@pytest.mark.learns
def test_a_policy_is_scored_on_a_log_with_more_actions_than_it_has(cli):
    action, step = np.random.default_rng(0).integers(3, size=900), np.arange(900)
    log = pd.DataFrame({"x": 0, "action": action, "reward": np.array([1, 9, 2])[action]})
    log.assign(episode=step // 30).to_csv("all.csv", index=False)
    train(*BRIEF, "run_dir=run", dataset=log[action != 1])
    result = json.loads(cli("score", "run", "all.csv", "--json"))
    assert result["estimate"] == pytest.approx(2 / (1 - 0.5), rel=0.05)
    train(*BRIEF, "data.history=1", "data.support=0", "run_dir=past", dataset=log[action != 1])
    assert "history cannot hold" in cli("score", "past", "all.csv", status=2)


def test_a_run_on_a_log_cannot_be_extended_by_steps(cli):
    pd.DataFrame(random_log()).to_csv("log.csv", index=False)
    train(*BRIEF, "data.path=log.csv", "data.support=0", "run_dir=run")
    assert "stop.iterations" in cli("resume", "run", "stop.steps=1000", status=2)


@pytest.mark.parametrize("words", [("--steps", "1e12"), ("--steps", 1, "--seed", 10**23)])
def test_collect_refuses_numbers_too_large(cli, words):
    message = cli("collect", "CartPole-v1", "--out", "log.csv", *words, status=2)
    assert "GB" in message or "too large" in message


@pytest.mark.learns
def test_the_estimated_return_and_the_bellman_error_of_a_known_log():
    # Action 1 pays 3 and action 0 pays 1, each with noise of 0.5, which no Q-function removes.
    rng = np.random.default_rng(0)
    action, noise = rng.integers(2, size=4000), rng.choice([-0.5, 0.5], 4000)
    log = {"episode": np.arange(4000) // 20, "x": 0 * action, "action": action}
    log["reward"] = 1 + 2 * action + noise
    config = config_of("fit.gamma=0.5", "stop.iterations=3", "eval.every=3")
    with nfq.Trainer(config, dataset=log) as trainer:
        record = [trainer.iterate()[0] for _ in range(3)][-1]
    assert record["eval/estimated_return"] == pytest.approx(3 / (1 - 0.5), rel=0.03)
    assert record["eval/bellman_error"] == pytest.approx(0.5, rel=0.03)


def test_a_solved_policy_stays_the_best_when_a_fixed_batch_trains_on(monkeypatch):
    scores = iter([500.0, 100.0, 9.0])

    def check(evaluator, positions):
        evaluator.progress.solved_at[:] = 0
        return {0: {"eval/mean_reward": next(scores), "eval/mean_ep_length": 1}}

    monkeypatch.setattr("nfq.sources.simulator.evaluator.EpisodeEvaluator._check", check)
    log = {"obs": np.eye(4)[np.arange(40) % 4], "action": np.arange(40) % 2, "reward": np.ones(40)}
    words = "env.id=CartPole-v1", "stop.solved=false", "stop.iterations=3", "fit.k=1"
    progress = iterated(*words, "data.support=0", dataset=log).progress
    assert (progress.best_score[0], progress.since_better[0]) == (500, 2)


def test_a_logs_policy_takes_rows_by_their_names():
    log = {"a": np.arange(40.0), "b": np.arange(40.0) % 7, "action": np.arange(40) % 2}
    words = "stop.iterations=1", "fit.k=1", "eval.every=0", "data.support=0", "data.history=1"
    policy = iterated(*words, dataset=log | {"reward": np.arange(40.0) % 3}).policy()
    assert policy.flatten(pd.Series({"B": 2, "A": 1}))[:2].tolist() == [1, 2]
    with pytest.raises(InputError, match="needs"):
        policy.act(pd.Series({"b": 2, "c": 1}))
    actions, state = policy.predict([{"a": 1, "b": 2}, {"b": 4, "a": 3}])
    assert actions.tolist() == policy.predict(np.array([[1, 2], [3, 4]]))[0].tolist()
    with pytest.raises(InputError, match="each of the 3"):
        policy.predict(np.zeros((3, 2)), state)


@pytest.mark.learns
def test_days_that_end_in_cheap_hours_flatter_no_policy():
    """No action matters, so the gain is 0. But no row shows what follows a day's last hour."""
    rng, hour = np.random.default_rng(0), np.tile(np.arange(24), 40)
    log = {"episode": np.arange(960) // 24, "hour": hour, "action": rng.integers(2, size=960)}
    log["reward"] = np.where((hour > 6) & (hour < 18), -3, -1) + rng.normal(0, 0.1, 960)
    trainer = iterated("fit.gamma=0.97", "stop.iterations=2", "fit.k=5", dataset=log)
    result = scoring.score(trainer.config, trainer.policy(), log)
    low, high = result["gain_interval"]
    assert low < 0 < high
    assert result["verdict"] == "unknown"
    assert "column terminated" in result["warnings"][-1]


@pytest.mark.parametrize(
    ("gain", "verdict"),
    [
        ((5, 0.1, 9), "better"),
        ((5, 0, 9), "unknown"),
        ((5, -0.1, 9), "unknown"),
        ((-5, -9, 0.1), "unknown"),
        ((-5, -9, 0), "unknown"),
        ((-5, -9, -0.1), "worse"),
    ],
)
def test_a_verdict_goes_by_the_ends_of_the_interval(gain, verdict):
    assert Estimate(*gain).verdict == verdict


def test_an_interval_worked_by_hand():
    # The samples' standard deviation is 3.
    samples = 10 + np.array([-1, 1] * 4) * 3 * (7 / 8) ** 0.5
    assert Estimate.of(samples) == pytest.approx((10, 10 - 3 * 2.365, 10 + 3 * 2.365))
    assert Estimate(2, 1, 3).hull(Estimate(6, 2, 9)) == (4, 1, 9)
    assert Estimate(2, 1, 3).widened(0.5) == (2, 0.5, 3.5)
    assert Estimate(6, 4, 8).stretched_to_half() == (6, 2, 8)
    assert Estimate(-6, -8, -4).stretched_to_half() == (-6, -8, -2)


def test_the_printed_figures_add_up_where_episodes_are_cut(cli):
    steps = np.arange(300)
    log = {"episode": steps // 5, "x": steps % 3, "action": steps % 2, "reward": -2 * (steps % 2)}
    pd.DataFrame(log).to_csv("log.csv", index=False)
    train("data.path=log.csv", "fit.gamma=0.9", "fit.k=1", "stop.iterations=1", "run_dir=run")
    lines = cli("score", "run", "log.csv").partition("Discounted return")[2].splitlines()[1:4]
    policy, logged, gain = (float(line[26:].split()[0]) for line in lines)
    assert logged == pytest.approx(-10)
    assert policy == pytest.approx(logged + gain, abs=0.01)
