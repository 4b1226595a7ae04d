"""Environments that break the rules, and commands that would silently do something else."""

import json
import os

import gymnasium as gym
import numpy as np
import pytest
from helpers import ONCE, config_of, finish, start, toy, train

import nfq
from nfq.data import read_log


def test_one_shared_environment_is_refused():
    env = gym.make("CartPole-v1")
    with pytest.raises(nfq.NfqError, match="same environment twice"):
        train(env_fn=lambda: gym.Wrapper(env))


def test_the_old_gym_interface_is_named():
    class Old(gym.Wrapper):
        def reset(self, **options):
            return self.env.reset(**options)[0]

    with pytest.raises(nfq.NfqError, match=r"must return \(observation, info\)"):
        train(env_fn=lambda: Old(gym.make("CartPole-v1")))


@pytest.mark.parametrize(
    ("fault", "status", "rows"), [("raise", 1, 49), ("quit", 1, 49), ("close", 0, 60)]
)
def test_collect_keeps_the_rows_before_a_failure(cli, fault, status, rows):
    words = "toy_envs:Faulty-v0", f"env.kwargs.fault={fault}", "--steps", 60, "--out", "log.npz"
    cli("collect", *words, status=status)
    assert len(read_log("log.npz").action) == rows


def test_what_c_code_prints_stays_out_of_the_json():
    run = train(toy("Faulty"), "env.kwargs.fault=print", *ONCE).run_dir
    _, out, err = finish(start("eval", run, "--episodes", 6, "--json"))
    assert (json.loads(out)["mean_length"], err) == (10, "from C")


def test_arguments_that_could_not_be_saved_are_asked_for(cli):
    config = config_of(toy("OneState"), *ONCE)
    config.env.kwargs = {"reward": np.float32(3)}
    assert json.loads(cli("eval", nfq.train(config).run_dir, "--json"))["mean_return"] == 15
    config.env.kwargs = {"reward": np.array([3.0])}
    run = nfq.train(config).run_dir
    assert "env.kwargs came from Python" in cli("eval", run, status=2)
    assert "mean return 15" in cli("eval", run, "env.kwargs.reward=3")


def test_a_key_that_a_command_would_ignore_is_refused(cli, cartpole):
    assert "seed has no effect" in cli("eval", cartpole.run_dir, "seed=5", status=2)


def test_a_reader_that_has_left_causes_no_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    status, _, err = finish(start("train", *ONCE, stdout=writer))
    os.close(writer)
    assert (status, err) == (141, "")
