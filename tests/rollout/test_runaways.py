"""Training episodes whose costs run away."""

import gymnasium as gym
import numpy as np
import pytest
import unstable
from helpers import assert_same_checkpoint, iterated, train
from toy_envs import Toy

import nfq

UNFITTED = "actions=continuous", "fit.k=1", "fit.steps_per_target=1", "fit.n_step=1", "eval.every=0"


class Scripted(Toy):
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, cost):
        self.cost = cost

    def outcome(self, action):
        return -self.cost(self.count[0]), False


def scripted(cost):
    return lambda: gym.wrappers.TimeLimit(Scripted(cost), 50)


def rows_of(cost, *words):
    trainer = iterated(*UNFITTED, "stop.steps=1000", *words, env_fn=scripted(cost))
    return trainer.fitter.buffer.of_seed(0)


def test_a_growing_cost_is_cut_as_by_a_time_limit():
    rows = rows_of(lambda step: 1.2 ** (step - 1))
    assert rows.next_obs.max() == 7  # the first step to cost over 2.5
    assert rows.reward == pytest.approx(-(1.2 ** rows.obs[:, 0]))
    assert rows.discount.all()
    assert rows_of(lambda step: 1.2**step, "collect.cut_runaways=false").next_obs.max() == 50


@pytest.mark.parametrize(
    "cost",
    [
        lambda step: min(step, 6),
        lambda step: 1 if step < 20 else 500,
        lambda step: 1000 if step == 20 else 0,
        lambda step: 1.2**step - 10,
    ],
    ids=["bounded", "a new setpoint", "a rare large cost", "gains"],
)
def test_other_costs_leave_episodes_whole(cost):
    assert (rows_of(cost).next_obs[200:] == 50).sum() >= 14


def test_a_task_that_must_go_far_gets_there_in_the_end():
    assert (rows_of(lambda step: step, "stop.steps=12000").next_obs[-2000:] == 50).sum() >= 5


def test_a_resumed_run_ends_where_a_whole_one_does():
    make, words = unstable.draw(506).make, (*UNFITTED, "eval.episodes=1", "collect.workers=0")
    train(*words, "stop.iterations=5", "run_dir=whole", env_fn=make)
    train(*words, "stop.iterations=2", "run_dir=parts", env_fn=make)
    nfq.resume("parts", {"stop.iterations": 5}, env_fn=make)
    assert_same_checkpoint("whole", "parts")


@pytest.mark.learns
def test_an_upright_pendulum_comes_close_to_riccatis_cost():
    plant = unstable.draw(506)
    words = "actions=continuous", "net.hidden=[32,32]", "stop.steps=8000", "eval.every=0"
    policy = iterated(*words, "collect.workers=0", env_fn=plant.make).policy(which="last")
    assert plant.cost_ratio(policy) < 1.5


class Gamble(Toy):
    """The throttle pays up to 1, but a full one costs 3 on average, in rare large sums."""

    action_space = gym.spaces.Box(0, 1, (1,))

    def observe(self):
        return np.zeros(1)

    def outcome(self, action):
        return float(action[0] - 30 * (self.np_random.random() < 0.1 * action[0])), True


@pytest.mark.learns
def test_a_rare_large_cost_counts_in_full():
    words = "actions=continuous", "net.hidden=[16,16]", "stop.steps=4000", "eval.every=0"
    policy = iterated(*words, "collect.workers=0", env_fn=Gamble).policy(which="last")
    assert policy.act([0])[0] < 0.25
