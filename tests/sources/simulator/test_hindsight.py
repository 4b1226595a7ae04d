import gymnasium as gym
import numpy as np
import pytest
import space_envs
from helpers import ONCE, QUICK, assert_same_checkpoint, iterated, train
from numpy.testing import assert_array_equal

import nfq

BITS, REACH = "env.id=space_envs:Bits-v0", "env.id=space_envs:Reach-v0"


def first_rows(*words, **given):
    """The 40 steps of one environment, and their copies."""
    trainer = iterated(*ONCE, "collect.num_envs=1", "fit.n_step=1", *words, **given)
    buffer = trainer.fitter.buffer
    rows = buffer.take(np.arange(1), np.arange(buffer.size(0))).at(0)
    return rows.at(slice(40)), rows.at(slice(40, None))


def test_a_copy_has_a_later_goal_of_its_episode_and_that_goals_reward_and_ending():
    steps, copies = first_rows(BITS, "env.kwargs.count=30")
    assert len(copies.reward) == 160
    for obs, action, reward, next_obs, discount, *_ in zip(*copies, strict=True):
        is_same = (steps.obs[:, :30] == obs[:30]).all(1) & (steps.action == action)
        later = [steps.next_obs[at : at - at % 10 + 10, :30] for at in np.flatnonzero(is_same)]
        assert (np.vstack(later) == obs[30:]).all(1).any()
        assert_array_equal(next_obs[30:], obs[30:])
        is_there = (next_obs[:30] == obs[30:]).all()
        assert (reward, discount == 0) == (is_there - 1, is_there)
    assert 0.2 < (copies.reward == 0).mean() < 0.5


@pytest.mark.parametrize(
    "words", [[BITS, "env.kwargs.count=2", "env.kwargs.ends=false"], [REACH]], ids=["seen", "told"]
)
def test_a_goal_that_does_not_end_an_episode_ends_no_copy(words):
    _, copies = first_rows(*words)
    assert (copies.reward == 0).any()
    assert copies.discount.all()


def test_a_goal_that_pays_is_not_taken_for_an_ending():
    class Warm(space_envs.Bits):
        def compute_reward(self, achieved, desired, info):
            return np.exp(-np.abs(achieved - desired).sum())

    _, copies = first_rows(env_fn=lambda: gym.wrappers.TimeLimit(Warm(30, ends=False), 10))
    assert (copies.reward == 1).any()
    assert copies.discount.all()


@pytest.mark.parametrize("word", ["buffer.capacity=40", "collect.novelty=0.5", "fit.gamma=0"])
def test_by_default_it_gives_way_to_other_keys(word):
    assert iterated(BITS, *ONCE, word).config.fit.hindsight == 0


def test_a_crash_keeps_its_own_goal_and_its_cost():
    class Fragile(space_envs.Bits):
        def step(self, action):
            obs, reward, ended, *rest = super().step(action)
            return obs, reward - 9 * (action == 0), ended or action < 2, *rest

    steps, copies = first_rows(env_fn=lambda: gym.wrappers.TimeLimit(Fragile(), 10))
    for crash in 0, 1:
        originals = {row.tobytes() for row in steps.obs[steps.action == crash]}
        assert {row.tobytes() for row in copies.obs[copies.action == crash]} == originals
    assert not copies.discount[copies.action < 2].any()
    assert (copies.reward[copies.action == 0] == -10).all()


def test_beside_a_camera_every_frame_gets_the_goal():
    words = REACH, "env.kwargs.camera=true", "net=cnn", "env.history=1"
    _, copies = first_rows(*words)
    older, achieved, newer = (copies.next_obs[:, 128 + at :][:, :2] for at in (2, 4, 6))
    assert_array_equal(older, newer)
    assert_array_equal(copies.reward == 0, np.linalg.norm(achieved - newer, axis=1) <= 0.1)


@pytest.mark.parametrize(("share", "rows"), [(0, 40), (0.5, 80), (0.2, 50)])
def test_the_key_is_the_share_of_rows(share, rows):
    assert iterated(BITS, *ONCE, f"fit.hindsight={share}").fitter.buffer.size(0) == rows


def test_rewards_that_the_goals_do_not_explain_are_left_alone_and_named():
    _, copies = first_rows(BITS, "env.kwargs.fee=0.5")
    assert (copies.reward == -1.5).mean() > 0.95
    with pytest.warns(RuntimeWarning, match="compute_reward does not give the rewards"):
        train(BITS, *ONCE, "env.kwargs.fee=0.5")


def test_a_rule_that_needs_info_turns_it_off_or_is_refused():
    class Informed(space_envs.Bits):
        def compute_reward(self, achieved, desired, info):
            return info["cost"]

        def step(self, action):
            return self.look(), -1, False, False, {"cost": -1}

    with nfq.Trainer(nfq.Config(collect={"workers": 0}), env_fn=Informed) as run:
        assert run.config.fit.hindsight == 0
        assert "KeyError" in run.notes[0]
    with pytest.raises(nfq.NfqError, match="empty info"):
        train("fit.hindsight=0.5", env_fn=Informed)
    with pytest.raises(nfq.NfqError, match="achieved_goal and desired_goal"):
        train("fit.hindsight=0.5")


def test_a_run_resumes_exactly_and_seeds_do_not_mix():
    words = BITS, *QUICK, "env.kwargs.count=3", "eval.every=1", "buffer.capacity=450"
    train(*words, "num_seeds=2", "stop.iterations=4", "run_dir=whole")
    train(*words, "num_seeds=2", "stop.iterations=2", "collect.workers=2", "run_dir=halves")
    nfq.resume("halves", {"stop.iterations": 4})
    assert_same_checkpoint("whole", "halves")
    alone = iterated(*words, "seed=1", "stop.iterations=4").policy(which="last")
    assert_array_equal(alone.params.weights, nfq.load_policy("whole", 1, "last").params.weights)


@pytest.mark.learns
@pytest.mark.parametrize(
    "words", [[BITS, "stop.steps=4000"], [REACH, "actions=continuous", "stop.steps=3000"]], ids=str
)
def test_goals_that_chance_seldom_meets_are_learned(words):
    assert train(*words).summary["seeds"][0]["success_rate"] >= 0.8
