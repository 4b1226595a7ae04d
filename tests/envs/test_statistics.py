"""Gymnasium's wrappers that keep statistics or hide the bounds."""

import re

import gymnasium as gym
import pytest
from gymnasium.wrappers import NormalizeObservation
from helpers import ONCE, iterated, train
from numpy.testing import assert_array_equal

import nfq

PENDULUM = "env.id=Pendulum-v1", "env.native=false", "env.kwargs.max_episode_steps=9", *ONCE


def wrapped(*names):
    return f"env.wrappers=[{','.join(f'gymnasium.wrappers.{name}' for name in names)}]"


@pytest.mark.filterwarnings("ignore:Note. NormalizeReward is switched off")
@pytest.mark.parametrize("name", ["NormalizeReward", "ClipAction"])
def test_the_run_is_the_one_without_the_wrapper(name, cli):
    plain, other = train(*PENDULUM), train(*PENDULUM, wrapped(name))
    assert_array_equal(plain.policy().params.weights, other.policy().params.weights)
    assert plain.summary["seeds"] == other.summary["seeds"]
    assert len({cli("eval", run.run_dir, "--episodes", 2) for run in (plain, other)}) == 1


@pytest.mark.parametrize("key", ["", "eval."])
def test_running_observation_statistics_are_refused(key):
    with pytest.raises(nfq.NfqError, match="nfq scales observations by itself"):
        train(*PENDULUM, key + wrapped("NormalizeObservation"))


def test_rewards_that_are_clipped_once_normalised_are_refused():
    clip = "{_target_:gymnasium.wrappers.ClipReward,min_reward:-1}"
    with pytest.raises(nfq.NfqError, match="NormalizeReward, and the ClipReward"):
        train(*PENDULUM, f"env.wrappers=[gymnasium.wrappers.NormalizeReward,{clip}]")


def test_frozen_statistics_are_a_fixed_wrapper_like_any_other():
    def frozen():
        env = NormalizeObservation(gym.make("CartPole-v1"))
        env.obs_rms.mean[0], env.update_running_mean = 100, False
        return env

    assert iterated(*ONCE, env_fn=frozen).policy().params.obs_mean[0, 0] == pytest.approx(
        -100, 0.01
    )


@pytest.mark.filterwarnings("ignore:4 running episodes could not be restored")
def test_a_run_that_began_with_running_statistics_keeps_them():
    words = wrapped("NormalizeObservation", "NormalizeReward"), "env.running_statistics=true"
    run = train(*PENDULUM, *words).run_dir
    saved = run / "config.yaml"
    saved.write_text(re.sub(r" *running_statistics.*\n", "", saved.read_text()))
    assert nfq.resume(run, {"stop.iterations": 2}).summary["seeds"][0]["steps"] == 80
    assert "running_statistics: true" in saved.read_text()
