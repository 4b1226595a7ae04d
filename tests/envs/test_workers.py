import os
import shutil
import time

import gymnasium as gym
import psutil
import pytest
from helpers import QUICK, ROOT, assert_same_checkpoint, finish, iterated, start, toy, train

import nfq


def workers(pid=None):
    children = psutil.Process(pid).children(recursive=True)
    return [child for child in children if "nfq.envs.workers" in " ".join(child.cmdline())]


@pytest.mark.parametrize("env", [toy("Noisy"), toy("Masked"), toy("Nested")])
def test_workers_give_the_same_run(env):
    words = env, *QUICK, "num_seeds=2", "collect.num_envs=3", "stop.iterations=3"
    here, there = (train(*words, f"collect.workers={count}") for count in (0, 2))
    assert_same_checkpoint(here.run_dir, there.run_dir)
    assert not workers()


def test_a_lambda_reaches_the_workers():
    words = *QUICK, "stop.iterations=1", "collect.workers=2"
    trainer = iterated(*words, env_fn=lambda: gym.make("CartPole-v1", max_episode_steps=3))
    assert trainer.progress.best_score[0] == 3


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("raise", "the valve is stuck"), ("exit", "exit code 7"), ("stall", "no answer in 3 s")],
)
def test_a_failed_worker_is_named_and_leaves_a_checkpoint_but_no_process(fault, cause):
    words = toy("Faulty"), f"env.kwargs.fault={fault}", "collect.workers=2", "collect.timeout=3"
    with pytest.raises(nfq.NfqError, match=f"Worker 0 .*{cause}") as caught:
        train(*words, *QUICK, "eval.every=0", "run_dir=run")
    assert "nfq resume run" in caught.value.__notes__[0]
    assert not workers()
    open("cured", "w").close()
    assert nfq.resume("run", {"stop.steps": 240, "collect.workers": 0}).summary["iterations"] == 6


def test_stalled_workers_die_with_a_killed_parent():
    process = start("train", toy("Faulty"), "env.kwargs.fault=stall", "collect.workers=2", *QUICK)
    assert any("stalling" in line for line in process.stdout)
    children = workers(process.pid)
    process.kill()
    finish(process)  # the workers hold its pipes open for as long as they live
    assert len(children) == 2
    deadline = time.monotonic() + 30
    for child in children:
        while child.is_running() and child.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline


def test_auto_takes_workers_only_for_a_slow_environment(cli, monkeypatch):
    monkeypatch.setattr("nfq.envs.opening.cores", lambda: 2)
    assert "2 workers (auto" in cli("train", toy("Slow"), *QUICK, "stop.iterations=1")
    monkeypatch.setattr("nfq.envs.opening.step_seconds", lambda _: 2e-5)
    assert "in-process (auto" in cli("train", toy("Counter"), *QUICK, "stop.iterations=1")


def test_a_module_in_the_current_folder_serves_workers_eval_and_resume():
    shutil.copy(ROOT / "tests/support/toy_envs.py", "my_plant.py")
    env = {**os.environ, "PYTHONSAFEPATH": "1"}  # as for the installed command
    words = "env.id=my_plant:OneState-v0", "env.kwargs.reward=2", "collect.workers=2", *QUICK
    for command in (
        ("train", *words, "stop.iterations=1", "run_dir=run"),
        ("resume", "run", "stop.iterations=2"),
        ("eval", "run", "--episodes=1"),
    ):
        status, out, err = finish(start(*command, env=env))
        assert status == 0
        assert all("No reward was found" in line for line in err.splitlines())
    assert "mean return 10 " in out
