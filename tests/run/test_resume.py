import datetime
import errno
import os
import signal
import time
from importlib.util import find_spec
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from helpers import (
    ONCE,
    QUICK,
    assert_same_run,
    config_of,
    finish,
    start,
    toy,
    train,
)
from machine_task import random_log
from problems import ENGINES

import nfq
from nfq.run import folder


@pytest.mark.parametrize(
    "words",
    [
        *([f"fit.engine={engine}"] for engine in ENGINES),
        [toy("Noisy"), "env.history=2", "eval.every=3"],
        [toy("Masked"), "buffer.capacity=90", "optimizer=rprop"],
        ["env.id=nfq/PoleBalancing-v0", "fit.n_step=3", "collect.hold=4"],
        pytest.param(
            ["env.id=LunarLander-v3", "eval.every=0", "collect.workers=0"],
            marks=pytest.mark.skipif(not find_spec("Box2D"), reason="needs the box2d extra"),
        ),
        ["stop.reward=11"],
    ],
    ids=" ".join,
)
def test_ten_iterations_equal_five_and_five(words):
    words = *QUICK, "num_seeds=2", *words
    train(*words, "stop.iterations=10", "run_dir=whole")
    train(*words, "stop.iterations=5", "run_dir=parts")
    nfq.resume("parts", {"stop.iterations": 10})
    assert_same_run("whole", "parts")


def test_an_offline_run_resumes_on_the_same_log_only():
    log, words = random_log(20, 10), (*QUICK[:2], "fit.gamma=0.5", "eval.every=2")
    train(*words, "stop.iterations=4", "run_dir=whole", dataset=log)
    train(*words, "stop.iterations=3", "run_dir=parts", dataset=log)
    with pytest.raises(nfq.NfqError, match="log has changed"):
        nfq.resume("parts", dataset=random_log(20, 10, seed=1))
    nfq.resume("parts", {"stop.iterations": 4}, dataset=log)
    assert_same_run("whole", "parts")


@pytest.mark.learns
def test_a_best_policy_from_the_closing_evaluation_is_not_lost():
    first = train(*QUICK, "stop.iterations=1", "eval.every=5", "run_dir=run").policy()
    with pytest.warns(RuntimeWarning, match="seed_0/best_at_1.npz"):
        nfq.resume("run", {"stop.iterations": 3})
    assert (
        nfq.load_policy("run/seed_0/best_at_1.npz").params.weights == first.params.weights
    ).all()


def test_a_run_resumes_without_the_one_it_started_from():
    words = toy("Noisy"), *QUICK
    train(*words, "stop.iterations=1", "run_dir=first")
    train(*words, "stop.iterations=3", "init_from=first", "run_dir=whole")
    train(*words, "stop.iterations=1", "init_from=first", "run_dir=parts")
    Path("first").rename("moved")
    nfq.resume("parts", {"stop.iterations": 3})
    assert_same_run("whole", "parts")


def test_a_run_moves_between_engines():
    train(*QUICK, "stop.iterations=2", "fit.engine=fused", "run_dir=run")
    summary = nfq.resume("run", {"stop.iterations": 3, "fit.engine": "reference"}).summary
    assert (summary["engine"], summary["iterations"]) == ("reference", 3)


def test_an_environment_that_cannot_be_restored_goes_on_afresh():
    train(toy("Noisy"), "env.kwargs.honest=false", *QUICK, "stop.iterations=1", "run_dir=run")
    with pytest.warns(RuntimeWarning, match="fresh episodes"):
        assert nfq.resume("run", {"stop.iterations": 2}).summary["iterations"] == 2


def test_what_cannot_change_or_was_not_saved_is_refused():
    def make():
        return gym.make("CartPole-v1")

    train(*QUICK, "stop.iterations=1", "stop.solved=false", "run_dir=run", env_fn=make)
    with pytest.raises(nfq.NfqError, match="env_fn"):
        nfq.resume("run")
    with pytest.raises(nfq.NfqError, match=r"net\.hidden cannot change"):
        nfq.resume("run", {"net.hidden": [4]}, env_fn=make)
    assert nfq.resume("run", {"stop.steps": 80}, env_fn=make).summary["iterations"] == 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
@pytest.mark.own_seeds
def test_a_stopped_process_resumes_to_the_same_run(number):
    words = toy("Noisy"), *QUICK, "collect.workers=0"
    process = start("train", *words, "stop.minutes=3", "run_dir=my run", "checkpoint_seconds=0.1")
    while process.poll() is None and not Path("my run/summary.json").exists():
        time.sleep(0.01)
    with pytest.raises(nfq.NfqError, match="Another process"):
        nfq.resume("my run")
    process.send_signal(number)
    status, _, err = finish(process)
    if number != signal.SIGKILL:
        assert status == 128 + number
        assert err.splitlines()[-1] == "The run is saved. Continue with: nfq resume 'my run'"
    iterations = len(folder.read_metrics("my run")) + 2
    nfq.resume("my run", {"stop.iterations": iterations})
    assert_same_run("my run", train(*words, f"stop.iterations={iterations}").run_dir)


def test_a_full_disk_leaves_the_last_good_checkpoint(monkeypatch):
    train(*QUICK, "stop.iterations=2", "run_dir=run")
    before = Path("run/checkpoint.npz").read_bytes()

    def fill_up(file, **arrays):
        file.write(b"half a file")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(nfq.NfqError, match="No space left"):
        patch.setattr(np, "savez", fill_up)
        nfq.resume("run", {"stop.iterations": 4})
    assert Path("run/checkpoint.npz").read_bytes() == before
    assert not list(Path("run").rglob("*.partial"))
    nfq.resume("run", {"stop.iterations": 4})
    assert_same_run("run", train(*QUICK, "stop.iterations=4").run_dir)


def test_a_solve_stands_at_a_lower_threshold_but_not_at_a_higher_one():
    words = toy("OneState"), *QUICK, "stop.iterations=1", "stop.reward=5", "run_dir=run"
    assert train(*words).solved
    assert nfq.resume("run", {"stop.reward": 4}).solved
    assert not nfq.resume("run", {"stop.reward": 6}).solved


@pytest.mark.learns
def test_init_from_leaves_the_old_runs_bounds_behind():
    train(toy("OneState"), "fit.gamma=0.5", "stop.iterations=2", "run_dir=first")
    words = toy("OneState"), "fit.gamma=0.9", "fit.slack=null", "stop.iterations=20"
    policy = train(*words, "init_from=first").policy(which="last")
    np.testing.assert_allclose(policy.q_values([0]), 10, rtol=0.05)


def test_an_environments_arguments_are_saved_as_they_were(cli):
    odd = [(2, 0), "1e3", "NO", "2024-01-01", datetime.date(2024, 1, 1), {(0, 1): 1e-3}, {3}]
    config = config_of(toy("OneState"), *QUICK, "stop.iterations=1")
    config.env.kwargs, config.run_dir = {"ends_at": {"odd": odd}}, "1e3"
    nfq.train(config)
    saved = folder.read_config("1e3")
    assert (saved.env.kwargs, saved.run_dir) == (config.env.kwargs, "1e3")
    assert "1e3" in cli("report", "1e3")


def test_a_large_reading_does_not_hide_an_episode_that_did_not_repeat():
    class Unseeded(gym.Env):
        observation_space, action_space = gym.spaces.Box(-1e7, 1e7, (2,)), gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            return self.step(0)[0], {}

        def step(self, action):
            return np.float32([101_325, np.random.default_rng().random()]), 1.0, False, False, {}

    words = *ONCE, "eval.max_steps=5", "run_dir=run"
    with pytest.warns(RuntimeWarning, match="being cut"):
        train(*words, env_fn=Unseeded)
    with pytest.warns(RuntimeWarning, match="4 running episodes could not|being cut") as said:
        nfq.resume("run", {"stop.iterations": 2}, env_fn=Unseeded)
    assert any("4 running episodes" in str(x.message) for x in said)
