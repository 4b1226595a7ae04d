"""Directed exploration, and the other uses of the counts."""

from dataclasses import replace

import numpy as np
import pytest
import small_tasks
from helpers import ONCE, QUICK, assert_same_checkpoint, config_of, iterated, toy, train
from numpy.testing import assert_array_equal

import nfq

UNJUDGED = "eval.every=0", "collect.workers=0"
UNFITTED = *UNJUDGED, "fit.k=1", "fit.steps_per_target=1"


def lock(length, **changes):
    """A wrong digit of three undoes the others."""

    def rules(state, action):
        if action != state[0] ** 2 % 3:
            return [(1, (0,), 0)]
        return [(1, None, 1)] if state[0] == length - 1 else [(1, (state[0] + 1,), 0)]

    return small_tasks.Task("lock", (0,), 3, 2 * length, rules, **changes)


@pytest.mark.learns
@pytest.mark.parametrize("changes", [{}, {"static": 2}, {"jitter": 0.05}])
def test_a_far_reward_is_found_whatever_the_noise_in_the_readings(changes):
    def best_ending(*words):
        trainer = iterated(*UNFITTED, "stop.steps=8000", *words, env_fn=lock(14, **changes).make)
        return trainer.fitter.scaler.endings.ends[0, 1]

    assert best_ending() == 1
    assert np.isnan(best_ending("collect.novelty=0"))


@pytest.mark.learns
def test_deep_sea_is_learned_with_the_values_of_its_own_rewards():
    sea = small_tasks.deep_sea(10, 0)
    policy = iterated(*UNJUDGED, "stop.steps=6000", env_fn=sea.make).policy(which="last")
    assert sea.grade(sea.shares(policy)) == pytest.approx(1)
    assert policy.gamma < 0.95
    first = policy.q_values(sea.reading(sea.start, np.random.default_rng(0)))
    assert first.max() == pytest.approx(policy.gamma**9, abs=0.15)


@pytest.mark.learns
def test_a_car_with_a_continuous_throttle_reaches_the_flag():
    words = "env.id=MountainCarContinuous-v0", "actions=continuous", "stop.steps=16000"
    assert iterated(*UNFITTED, *words).fitter.scaler.endings.ends[0, 1] > 90


def test_a_discount_that_is_given_is_kept():
    words = *UNFITTED, "stop.steps=2000"
    assert iterated(*words, "fit.gamma=0.993", env_fn=lock(3).make).policy().gamma == 0.993
    trainer = iterated(*words, env_fn=lock(3).make)
    rows = trainer.fitter.buffer.of_seed(0)
    assert trainer.policy().gamma == 0.875
    assert set(rows.discount.tolist()) <= {0, 0.875, 0.875**2, 0.875**3}
    assert set(rows.reward.tolist()) <= {0, 1, 0.875, 0.875**2}


def test_rewards_that_depend_on_an_unforeseeable_reading_are_kept():
    def rules(state, action):
        return [(0.25, (after,), float(action == state[0] % 2)) for after in range(4)]

    bandit = small_tasks.Task("bandit", (0,), 2, 1000, rules)
    trainer = iterated(*UNFITTED, "stop.steps=2000", "fit.n_step=1", env_fn=bandit.make)
    rows = trainer.fitter.buffer.of_seed(0)
    assert not trainer.source.survey.gain.any()
    assert_array_equal(rows.reward, rows.action == rows.obs[:, 0] % 2)


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1", "MountainCar-v0"])
def test_an_easy_task_is_trained_as_with_no_counts(env_id):
    words = (f"env.id={env_id}",)
    with_counts, without = (
        iterated(*UNFITTED, *words, "stop.iterations=4", f"collect.novelty={x}")
        for x in ("auto", 0)
    )
    assert_array_equal(with_counts.progress.last.weights, without.progress.last.weights)


@pytest.mark.parametrize(("share", "num_envs"), [(1, 4), (0.25, 4), (0.5, 1)])
def test_a_share_that_is_given_is_led_and_keeps_to_a_mask(share, num_envs):
    words = toy("Masked"), *QUICK, f"collect.novelty={share}", f"collect.num_envs={num_envs}"
    with nfq.Trainer(config_of(*words, *UNFITTED)) as trainer:
        shares = [trainer.iterate()[0].get("rollout/novelty_share") for _ in range(60)]
    assert np.mean(shares[1:]) == pytest.approx(share, abs=0.25 / num_envs**2)


@pytest.mark.parametrize("capacity", [100_000, 700])
def test_a_resumed_run_ends_where_a_whole_one_does(capacity):
    task = replace(lock(4), reward_noise=0.1)
    words = *UNFITTED, "num_seeds=2", f"buffer.capacity={capacity}", "eval.episodes=1"
    train(*words, "stop.iterations=9", "run_dir=whole", env_fn=task.make)
    train(*words, "stop.iterations=6", "run_dir=parts", env_fn=task.make)
    result = nfq.resume("parts", {"stop.iterations": 9}, env_fn=task.make)
    assert_same_checkpoint("whole", "parts")
    assert result.policy(which="last").gamma < 0.993


def test_a_seed_explores_the_same_alone_and_among_others():
    words = *UNFITTED, "stop.iterations=5"
    alone = iterated(*words, "seed=2", env_fn=lock(6).make).fitter.buffer.of_seed(0)
    among = iterated(*words, "num_seeds=3", env_fn=lock(6).make).fitter.buffer.of_seed(2)
    for mine, theirs in zip(alone, among, strict=True):
        assert_array_equal(mine, theirs)


def test_a_rig_is_not_led_unasked():
    assert iterated(toy("Chain"), *ONCE, "env.single=true").config.collect.novelty == 0


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("env.id=Pendulum-v1", "env.levels=300", "collect.novelty=0.5"), "over 256 actions"),
        (("collect.novelty=0", "fit.shorten=true"), "fit.shorten needs"),
        (("collect.novelty=2",), "at most 1"),
    ],
)
def test_keys_that_cannot_work_are_refused(words, cause):
    with pytest.raises(nfq.NfqError, match=cause):
        iterated(*ONCE, *words)
