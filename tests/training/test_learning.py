"""The whole loop, on tasks whose answers are known."""

import re
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from helpers import QUICK, config_of, iterated, toy, train
from numpy.testing import assert_allclose, assert_array_equal
from problems import ENGINES, FAST_ENGINES

import nfq

KNOWN = "fit.gamma=0.9", "collect.steps=64", "eval.every=0"


def mean_return(policy, env, episodes):
    total = 0
    for episode in range(episodes):
        (obs, info), over = env.reset(seed=10**6 + episode), False
        policy.reset()
        while not over:
            action = policy.act(obs, info.get("action_mask"))
            obs, reward, terminated, truncated, info = env.step(action)
            total, over = total + reward, terminated or truncated
    return total / episodes


@pytest.mark.learns
def test_the_default_solves_gymnasiums_own_cartpole_and_stops(cartpole):
    for seed in cartpole.summary["seeds"]:
        assert seed["steps"] == seed["solved_at"] <= 20_000
        policy = cartpole.policy(seed["seed"])
        assert mean_return(policy, gym.make("CartPole-v1"), 10) > 450


@pytest.mark.learns
def test_a_pole_that_never_falls_comes_to_be_worth_all_its_steps():
    # Not as soon as it is solved: the actions are ranked rightly long before the values settle.
    policy = iterated("stop.steps=12000", "stop.solved=false", "eval.every=0").policy(which="last")
    assert policy.q_values(np.zeros(4)).max() == pytest.approx(1 / (1 - 0.993), rel=0.02)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.learns
def test_a_chain_reaches_its_exact_values(engine):
    budget = "stop.iterations=24", "fit.steps_per_target=6", "optimizer.weight_decay=0"
    policy = iterated(toy("Chain"), *KNOWN, *budget, f"fit.engine={engine}").policy()
    exact = [[0.5, 0.9**3], [0.5, 0.9**2], [0.5, 0.9], [0.5, 1]]
    assert_allclose([policy.q_values(10 + state) for state in range(4)], exact, atol=0.02)


@pytest.mark.parametrize("words", [[], ["fit.slack=null", "fit.scale=false"], ["fit.n_step=3"]])
@pytest.mark.learns
def test_a_time_limit_bootstraps(words):
    policy = iterated(toy("OneState"), *KNOWN, "stop.iterations=6", *words).policy()
    assert_allclose(policy.q_values([0]), 10, rtol=0.02)


def test_termination_wins_where_both_flags_are_set():
    trainer = iterated(
        toy("OneState"), "env.kwargs.ends_at=5", *KNOWN, "stop.iterations=1", "fit.n_step=1"
    )
    assert_allclose(trainer.fitter.buffer.rows.discount[0, :10], [0.9, 0.9, 0.9, 0.9, 0] * 2)


@pytest.mark.parametrize("reward", [0, -3, 1e-20, 1e30])
@pytest.mark.learns
def test_data_with_no_variation_trains(reward):
    words = toy("OneState"), f"env.kwargs.reward={reward}", *KNOWN, "stop.iterations=4"
    values = iterated(*words).policy().q_values([0])
    assert_allclose(values, 10 * reward, rtol=0.02, atol=0.02 * (not reward))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_seed_learns_the_same_alone_and_among_others(engine):
    words = *QUICK, "stop.iterations=3", "optimizer=sgd", f"fit.engine={engine}"
    alone, among = iterated(*words, "seed=6"), iterated(*words, "seed=5", "num_seeds=3")
    for mine, theirs in zip(alone.fitter.buffer.rows, among.fitter.buffer.rows, strict=True):
        assert_array_equal(mine[0], theirs[1])
    weights = [trainer.policy(6, "last").params.weights for trainer in (alone, among)]
    assert_allclose(*weights, atol=1e-6 * (engine == "fused"), rtol=0)
    assert np.abs(weights[0] - among.policy(5, "last").params.weights).max() > 0.01


def test_evaluation_does_not_change_the_training():
    words = *QUICK, "stop.iterations=4"
    often, never = iterated(*words, "eval.every=1"), iterated(*words, "eval.every=0")
    assert_array_equal(often.fitter.buffer.rows.obs, never.fitter.buffer.rows.obs)
    assert_array_equal(often.fitter.learner.average, never.fitter.learner.average)


# An offset moves the edges of the counts' bins, and so sends the explorer another way.
@pytest.mark.parametrize(("offset", "novelty"), [([5000, 0, -20, 3], 0), (0, 0.5)])
@pytest.mark.learns
def test_units_and_offsets_do_not_change_what_is_learned(offset, novelty):
    gain = np.array([1000, 0.001, 8, 1])

    def plain():
        return gym.make("CartPole-v1")

    def converted():
        space = gym.spaces.Box(-np.inf, np.inf, (4,), float)
        env = gym.wrappers.TransformObservation(plain(), lambda x: gain * x + offset, space)
        return gym.wrappers.TransformReward(env, lambda reward: 1e4 * reward)

    words = *QUICK, "stop.iterations=2", "collect.epsilon=1", "collect.workers=0"
    # Before there are scales, the units decide which actions an untrained network calls greedy.
    words += "fit.cut_returns=false", f"collect.novelty={novelty}"
    trainers = [iterated(*words, env_fn=make) for make in (plain, converted)]
    assert_array_equal(*(trainer.fitter.buffer.rows.action for trainer in trainers))
    first, second = (trainer.policy() for trainer in trainers)
    obs = np.array([0.02, -0.3, 0.1, 0.5])
    assert_allclose(second.q_values(gain * obs + offset), 1e4 * first.q_values(obs), rtol=1e-3)


@pytest.mark.parametrize("engine", FAST_ENGINES)
@pytest.mark.learns
def test_a_diverging_seed_is_reported_and_harms_no_other(engine):
    uncounted = "collect.novelty=0"  # or the rewards would be restated
    config = config_of(*QUICK, uncounted, "num_seeds=2", f"fit.engine={engine}")
    with nfq.Trainer(config) as sound, nfq.Trainer(config) as harmed:
        sound.iterate(), harmed.iterate()
        harmed.fitter.buffer.rows.reward[0] = np.inf
        sound.iterate(), sound.iterate()
        assert [record.get("train/diverged") for record in harmed.iterate()] == [1, None]
        assert [record["seed"] for record in harmed.iterate()] == [1]
    assert_allclose(harmed.fitter.learner.average[1], sound.fitter.learner.average[1], atol=1e-4)
    assert np.isfinite(harmed.policy(0, "last").q_values(np.zeros(4))).all()


@pytest.mark.learns
def test_divergence_reaches_the_user():
    words = "optimizer=sgd", "optimizer.lr=1e6", "net.activation=relu"
    with pytest.warns(RuntimeWarning, match="Seed 0 diverged"):
        assert train(*QUICK, *words).summary["seeds"][0]["diverged"]


@pytest.mark.learns
def test_a_masked_action_is_never_taken_nor_counted_on():
    policy = iterated(toy("Masked"), *KNOWN, "stop.iterations=15", "eval.every=5").policy(0, "last")
    assert mean_return(policy, gym.make("toy_envs:Masked-v0"), 1) == 5 + 1 + 5 + 1
    even, odd = (5 + 0.9 * 1) / (1 - 0.81), (1 + 0.9 * 5) / (1 - 0.81)
    assert_allclose(policy.q_values([0]), np.array([0, 1, 5]) + 0.9 * odd, rtol=0.03)
    assert_allclose(policy.q_values([1])[:2], np.array([0, 1]) + 0.9 * even, rtol=0.03)


@pytest.mark.learns
def test_history_reveals_what_one_observation_hides():
    words, env = (toy("Delayed"), *KNOWN, "stop.iterations=4"), gym.make("toy_envs:Delayed-v0")
    assert mean_return(train(*words, "env.history=1").policy(), env, 20) == 7
    assert mean_return(train(*words).policy(), env, 20) < 5


@pytest.mark.filterwarnings("ignore:.*share an object")
@pytest.mark.learns
def test_nested_observations_and_multidiscrete_actions_reach_a_loaded_policy():
    policy = train(toy("Nested"), "stop.iterations=10", "eval.every=0").policy()
    assert mean_return(policy, gym.make("toy_envs:Nested-v0"), 30) == 2


@pytest.mark.learns
def test_box_actions_come_from_a_grid():
    policy = train(toy("Dial"), "stop.iterations=4", "eval.every=0").policy()
    assert len(policy.actions) == 25
    assert_array_equal(policy.act([0]), np.float32([1, 0.25]), strict=True)


@pytest.mark.learns
def test_actions_keep_their_offset():
    policy = train(toy("Offset"), *KNOWN, "stop.iterations=2").policy()
    assert (policy.actions, policy.act([0])) == ([-1, 0, 1], -1)


def test_a_fresh_batch_holds_only_the_latest_rows():
    words = toy("Endless"), *QUICK, "collect.num_envs=1", "buffer.capacity=40", "eval.every=0"
    obs = iterated(*words, "stop.iterations=3").fitter.buffer.rows.obs
    assert_array_equal(obs[0, :, 0], np.arange(80, 120))


@pytest.mark.parametrize("shrink", ["null", 0.5])
@pytest.mark.learns
def test_a_run_starts_from_another_runs_values(cartpole, shrink):
    words = f"init_from={cartpole.run_dir}", "optimizer.lr=1e-9", "stop.iterations=1"
    started = iterated(*QUICK, *words, f"net.shrink={shrink}").policy()
    obs = np.array([0.1, 0.2, 0.15, 1.5])
    gaps = [np.diff(policy.q_values(obs)) for policy in (started, cartpole.policy())]
    assert_allclose(*gaps, rtol=1e-3)
    with pytest.raises(nfq.NfqError, match="has the network"):
        iterated(*words, "net=large")


def test_the_history_holds_the_action_that_was_really_taken():
    policy = iterated(toy("Offset"), *QUICK, "env.history=1", "stop.iterations=1").policy()
    for place, action in enumerate([-1, 0, 1]):
        policy.reset()
        policy.act([2])
        policy.took(action)
        assert policy.flatten([5]).tolist() == [5, 3, *np.eye(3)[place]]
    policy.reset()
    assert policy.flatten([5]).tolist() == [5, 0, 0, 0, 0]


def test_a_cartpole_run_imports_nothing_for_logs_or_plants():
    program = (
        "import sys, nfq.cli; nfq.cli.main(['train', 'stop.iterations=1']); print(*sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert "nfq.methods.q_learning" in printed
    assert not re.findall(r"\b(nfq\.data|nfq\S*\.(?:log|plant|guard)|polars|torch)\b(?!_)", printed)
