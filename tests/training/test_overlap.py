"""Collecting and checking during the fit, which begins after 25 iterations."""

import signal
import threading
import time

import gymnasium as gym
import numpy as np
import pytest
from helpers import assert_same_run, config_of, iterated, learning, toy, train
from toy_envs import Toy

import nfq
from nfq.engines.compiled.engine import CompiledEngine
from nfq.engines.fitter import Fitter
from nfq.run import folder
from nfq.run.signals import Interrupted

SMALL = "fit.k=2", "fit.steps_per_target=4", "collect.steps=40", "collect.workers=0"
OVERLAPPED = *SMALL, "overlap=all"

PENDULUM = ["env.id=Pendulum-v1", "env.native=false", "actions=continuous"]


class Watched(Toy):
    """Notes each step of every instance. Episodes last 60 steps, and pay `Watched.pay` for each."""

    steps: list
    pay, hook = 1.0, None

    def outcome(self, action):
        Watched.steps.append((self, threading.current_thread()))
        if Watched.hook:
            Watched.hook()
        return Watched.pay * (1 + action), False


gym.register("Watched-v0", Watched, max_episode_steps=60)
WATCHED = "env.id=Watched-v0", *OVERLAPPED


@pytest.fixture(autouse=True)
def fresh_notes(monkeypatch):
    Watched.steps, Watched.pay, Watched.hook = [], 1.0, None
    monkeypatch.setattr("nfq.sources.simulator.budget.ALLOWANCE", 100)
    monkeypatch.setattr("nfq.envs.opening.SHARING_TRIALS", 1)


@pytest.mark.parametrize(
    ("words", "overlap"),
    [
        (PENDULUM, "all"),
        ([*PENDULUM, "buffer.capacity=256"], "checks"),
        ([*PENDULUM, "collect.steps=100000"], "checks"),
        ([*PENDULUM, "env.history=130"], "checks"),
        ([*PENDULUM, "env.single=true"], "none"),
        ([toy("Noisy")], "checks"),
        (["env.id=space_envs:Parts-v0", "env.kwargs.kind=selectors"], "checks"),
        ([], "none"),
        (["env.id=pixel_tasks:Catch-v0", "net=cnn"], "none"),
    ],
)
def test_it_is_on_where_it_saves_time_and_does_no_harm(words, overlap):
    with nfq.Trainer(config_of(*words)) as trainer:
        assert trainer.config.overlap == overlap


def test_checking_during_the_fit_changes_nothing_that_is_learned():
    words = toy("Noisy"), *SMALL, "stop.iterations=60", "threads=2"
    beside, in_turn = iterated(*words), iterated(*words, "overlap=none")
    assert beside.evaluator.deferred.snapshots.iterations[0] >= 25
    assert np.array_equal(beside.progress.last.weights, in_turn.progress.last.weights)


@pytest.mark.parametrize(
    "words",
    [
        [toy("Noisy"), "buffer.capacity=200"],
        [toy("ShortOrLong"), "stop.reward=45", "stop.solved=false"],
        ["env.id=FrozenLake-v1", "buffer.capacity=900"],
        ["env.id=FrozenLake-v1", "overlap=checks"],
        PENDULUM,
        [toy("Noisy"), "fit.engine=fused"],
        ["env.id=pixel_tasks:Catch-v0", "net.conv=[[2,3,2]]", "buffer.capacity=200"],
        ["env.id=space_envs:Bits-v0", "env.kwargs.count=3", "stop.solved=false"],
    ],
    ids=" ".join,
)
def test_neither_threads_nor_resumes_change_a_run(words):
    words = *OVERLAPPED, "num_seeds=2", *words
    threads = 1 if "fit.engine=fused" in words else 3
    train(*words, "stop.iterations=60", f"threads={threads}", "run_dir=whole")
    train(*words, "stop.iterations=27", "threads=1", "run_dir=parts")
    for iterations in 34, 45, 60:
        nfq.resume("parts", {"stop.iterations": iterations})
    assert_same_run("whole", "parts")


def test_a_seed_is_the_same_among_others():
    words = toy("ShortOrLong"), *OVERLAPPED, "stop.iterations=60"
    train(*words, "seed=2", "run_dir=alone")
    train(*words, "num_seeds=4", "run_dir=many")
    assert learning("alone") == [record for record in learning("many") if record["seed"] == 2]


def test_environments_step_during_the_fit_and_only_on_the_callers_thread(monkeypatch):
    fit, stepped = CompiledEngine.fit, []

    def waiting_fit(engine, job):
        before, deadline = len(Watched.steps), time.monotonic() + 20
        if threading.current_thread() is not threading.main_thread():
            may_step.set()
            while len(Watched.steps) == before and time.monotonic() < deadline:
                time.sleep(0.001)
        stepped.append(len(Watched.steps) > before)
        return fit(engine, job)

    may_step = threading.Event()
    monkeypatch.setattr(CompiledEngine, "fit", waiting_fit)
    with nfq.Trainer(config_of(*WATCHED, "threads=2")) as trainer:
        for iteration in range(27):
            may_step.clear()
            Watched.hook = (lambda: may_step.wait(20)) if iteration >= 25 else None
            trainer.iterate()
    assert stepped == [False] * 25 + [True] * 2
    assert {thread for _, thread in Watched.steps} == {threading.main_thread()}


def test_every_step_is_counted_once():
    with nfq.Trainer(config_of(*WATCHED, "stop.iterations=70")) as trainer:
        Watched.steps.clear()
        while trainer.iterate():
            pass
        trainer.finish()
    assert len(Watched.steps) == 70 * 40 + trainer.progress.eval_steps[0]
    assert trainer.fitter.buffer.added[0] == 69 * 40


def test_a_deferred_check_scores_the_policy_that_it_began_with():
    with nfq.Trainer(config_of(*WATCHED)) as trainer:
        progress, deferred = trainer.progress, trainer.evaluator.deferred
        while not deferred.due[0]:
            trainer.iterate()
        began, weights = progress.iterations[0], progress.last.weights.copy()
        Watched.pay = 10.0
        while progress.evaluated[0] != began:
            (record,) = trainer.iterate()
    assert progress.iterations[0] > began + 1
    assert record["eval/mean_reward"] == progress.best_score[0] >= 600
    assert record["eval_policy"] == began
    assert np.array_equal(progress.best.weights, weights)


def test_the_policy_that_solves_is_the_last_one():
    def pay_more(records):
        Watched.pay = 10.0 if records[0]["iteration"] >= 30 else 1.0

    result = train(*WATCHED, "stop.reward=500", "stop.iterations=80", on_iteration=pay_more)
    (seed,) = result.summary["seeds"]
    assert 30 * 40 < seed["solved_at"] == seed["steps"] < 50 * 40
    assert (result.policy().params.weights == result.policy(which="last").params.weights).all()


def test_a_rig_still_has_one_instance_and_whole_checks():
    trainer = iterated(*WATCHED, "env.single=true", "stop.iterations=60")
    assert len({id(env) for env, _ in Watched.steps}) == 1
    assert trainer.progress.evaluated[0] > 25
    assert not trainer.evaluator.deferred.snapshots.iterations.any()


def test_a_failure_during_the_fit_leaves_no_thread_and_loses_nothing():
    def fail():
        raise OSError("the valve is stuck")

    def break_later(records):
        Watched.hook = fail if records[0]["iteration"] == 33 else None

    words, threads = (*WATCHED, "stop.iterations=40", "threads=2"), threading.active_count()
    train(*words, "run_dir=whole")
    with pytest.raises(nfq.NfqError, match="the valve is stuck"):
        train(*words, "run_dir=parts", on_iteration=break_later)
    assert threading.active_count() == threads
    Watched.hook = None
    nfq.resume("parts")
    assert_same_run("whole", "parts")


def test_a_signal_just_after_new_rows_have_replaced_old_ones_loses_nothing(monkeypatch):
    words = toy("Noisy"), *OVERLAPPED, "buffer.capacity=200", "stop.iterations=32"
    train(*words, "run_dir=whole")
    add = Fitter.add

    def interrupted_add(fitter, *arguments):
        add(fitter, *arguments)
        if fitter.buffer.added[0] == 30 * 40:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(Fitter, "add", interrupted_add)
        with pytest.raises(Interrupted):
            train(*words, "run_dir=parts")
    assert folder.read_summary("parts")["iterations"] == 30
    nfq.resume("parts")
    assert_same_run("whole", "parts")
