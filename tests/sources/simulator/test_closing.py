"""Whether a run says that it has not learned."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import ONCE, toy, train
from toy_envs import Toy

from nfq.run import folder


class Task(Toy):
    """Four steps, paid by a function of the step's number and the action."""

    def __init__(self, pay, space=None, info=lambda step: {}):
        self.pay, self.info_at, self.action_space = pay, info, space or gym.spaces.Discrete(3)

    def outcome(self, action):
        return float(self.pay(self.count[0], action)), False

    def info(self):
        return self.info_at(self.count[0])


def trained(*words, **task):
    return train(*words, env_fn=lambda: gym.wrappers.TimeLimit(Task(**task), 4))


def said(recwarn):
    return " ".join(str(warning.message) for warning in recwarn)


@pytest.mark.learns
def test_a_policy_that_beats_every_constant_action_gets_no_warning(recwarn):
    result = trained("stop.iterations=4", "fit.gamma=0.5", pay=lambda step, x: x == (step > 1))
    (seed,) = result.summary["seeds"]
    assert (seed["best_return"], seed["constant_return"], seed["success_rate"]) == (4, 3, None)
    assert not said(recwarn)


@pytest.mark.learns
def test_a_policy_that_beats_only_random_play_says_so(recwarn):
    def effort(step, action):
        return -step * np.square(action[0])

    box = gym.spaces.Box(-1, 3, (1,))
    result = trained("actions=continuous", "stop.iterations=3", pay=effort, space=box)
    (seed,) = result.summary["seeds"]
    assert seed["random_return"] < seed["best_return"] <= seed["constant_return"] == 0
    assert "no better than a constant action" in said(recwarn)


@pytest.mark.learns
def test_a_run_that_is_no_better_than_random_says_so():
    with pytest.warns(RuntimeWarning, match=r"no better than random play.*stop\.steps"):
        train(toy("Lottery"), *ONCE)


@pytest.mark.parametrize("words", [("OneState",), ("OneState", "env.kwargs={reward:0,ends_at:2}")])
def test_a_reward_that_never_depended_on_the_state_is_reported(recwarn, words):
    train(toy(words[0]), *words[1:], *ONCE)
    assert said(recwarn).startswith("No reward was found")
    assert "no better" not in said(recwarn)


def test_a_rig_is_never_given_a_constant_action():
    (seed,) = train(toy("Lottery"), "env.single=true", *ONCE).summary["seeds"]
    assert seed["constant_return"] is None


@pytest.mark.parametrize(
    ("info", "rate"),
    [
        (lambda step: {"is_success": np.float32(step == 4)}, 1),
        (lambda step: {"is_success": step == 3}, 0),
        (lambda step: {"is_success": True} if step == 4 else {}, 1),
    ],
)
def test_the_success_rate_is_that_of_the_last_steps(info, rate):
    result = trained(*ONCE, pay=lambda *_: 0, info=info)
    (record,) = folder.read_metrics(result.run_dir)
    assert record["rollout/success_rate"] == record["eval/success_rate"] == rate
    assert result.summary["seeds"][0]["success_rate"] == rate


def test_the_closing_line_says_that_episodes_were_cut(cli):
    out = cli("train", toy("Endless"), *ONCE, "eval.max_steps=30")
    assert "Best return: 30. Episodes were cut at 30 steps" in out
    assert "cut" not in cli("train", toy("Counter"), *ONCE)


def test_tune_shows_its_ranges(cli):
    words = " ".join(cli("tune", "--help").split())
    assert "fit.gamma 0.5, " in words
    assert "0.999 net.hidden" in words
    assert "fit.n_step 1 to 5" in words
