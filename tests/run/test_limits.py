"""Stopping, refusing and resuming when the machine, a number or a file is not as usual."""

import json
import os
import resource
import shlex
import signal
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from helpers import ONCE, QUICK, assert_same_checkpoint, finish, start, toy, train
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer

import nfq
from nfq.base import machine
from nfq.base.threads import _idle, in_threads
from nfq.data import read_log, write_log
from nfq.engines.compiled import q_learning_loop
from nfq.run import folder
from nfq.run.curves import Curves
from nfq.run.session import Session


@pytest.mark.parametrize("threads", [1, 2])
def test_a_long_compiled_fit_stops_after_the_part_that_is_running(monkeypatch, threads):
    parts, fit = [], q_learning_loop.fit

    def fit_and_signal(*arguments):
        parts.append(arguments[9:11])
        if arguments[9] == arguments[11] == 0:  # the first step, in the first thread
            os.kill(os.getpid(), signal.SIGTERM)
        fit(*arguments)

    monkeypatch.setattr(q_learning_loop, "fit", fit_and_signal)
    words = "fit.k=3000", "fit.batch_size=null", "net=large", f"threads={threads}", "run_dir=run"
    before = threading.active_count() - len(_idle)
    with pytest.raises(KeyboardInterrupt) as caught:
        train(*words)
    assert "The run is saved" in caught.value.__notes__[0]
    assert max(end for _, end in parts) < 500  # of 48,000 steps
    assert threading.active_count() - len(_idle) == before


def test_no_thread_begins_where_one_cannot_start(monkeypatch):
    begun, started, start_thread = [], [], threading.Thread.start

    def start_only_one(thread):
        if started:
            raise RuntimeError("can't start new thread")
        started.append(thread)
        start_thread(thread)

    monkeypatch.setattr("nfq.base.threads._idle", [])
    monkeypatch.setattr(threading.Thread, "start", start_only_one)
    with pytest.raises(nfq.NfqError, match="Lower threads"):
        in_threads(begun.append, 2)
    assert not begun and not started[0].is_alive()


def test_threads_are_used_again_but_never_by_two_calls_at_once():
    meeting, seen = threading.Barrier(4, timeout=20), []

    def inner(_):
        seen.append(threading.current_thread())
        meeting.wait()

    for _ in range(5):
        in_threads(lambda _: in_threads(inner, 2), 2)
    assert len(seen) == 20
    assert len(set(seen)) <= 6


def test_a_forked_process_does_not_wait_for_its_parents_threads():
    code = """
import os, signal
from nfq.base.threads import in_threads
in_threads(abs, 2)
if not os.fork():
    signal.alarm(20)
    in_threads(abs, 2)
    os._exit(0)
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_schedulers_exit_in_mid_step_is_not_the_environments_failure():
    steps = []

    class Preempted(gym.Wrapper):
        def step(self, action):
            steps.append(action)
            if len(steps) == 100:
                os.kill(os.getpid(), signal.SIGUSR2)
            return self.env.step(action)

    def make():
        return Preempted(gym.make("CartPole-v1"))

    def requeue(*_):
        sys.exit(-1)

    words = *QUICK, "stop.iterations=5", "collect.workers=0"
    before = signal.signal(signal.SIGUSR2, requeue)
    try:
        with pytest.raises(SystemExit, match="-1"):
            train(*words, "run_dir=parts", env_fn=make)
        assert signal.getsignal(signal.SIGUSR2) is requeue
    finally:
        signal.signal(signal.SIGUSR2, before)
    nfq.resume("parts", env_fn=make)
    assert_same_checkpoint("parts", train(*words, env_fn=make).run_dir)


DAMAGES = {
    "cut": lambda content: content[: len(content) * 3 // 4],
    "empty": lambda content: b"",
    "zeroed": lambda content: content[:50] + bytes(20) + content[70:],
    "missing": None,
}


@pytest.mark.filterwarnings("ignore:.*the curves have a gap")
@pytest.mark.parametrize("damage", DAMAGES)
def test_only_the_checkpoint_and_the_config_are_needed_to_resume(damage):
    train(*QUICK, "stop.iterations=2", "run_dir=parts")
    for path in list(Path("parts").rglob("*.*")):
        if path.name not in (folder.CHECKPOINT, folder.CONFIG):
            path.write_bytes(DAMAGES[damage](path.read_bytes())) if DAMAGES[
                damage
            ] else path.unlink()
    resumed, whole = nfq.resume("parts", {"stop.iterations": 4}), train(*QUICK, "stop.iterations=4")
    assert_same_checkpoint("parts", whole.run_dir)
    assert resumed.summary["seeds"] == whole.summary["seeds"]
    kept = {"cut": [1], "zeroed": [2]}.get(damage, [])
    assert [record["iteration"] for record in folder.read_metrics("parts")] == [*kept, 3, 4]


def test_a_resume_does_not_hold_the_whole_history(monkeypatch):
    monkeypatch.setattr("nfq.run.curves.LINES_AT_ONCE", 50)
    record = {"seed": 0, "step": 1, "wall_time": 0.0} | {f"train/{n}": 0.5 for n in range(9)}

    def size_and_peak(lines):
        size = Path(folder.METRICS).write_text(lines * (json.dumps(record) + "\n"))
        tracemalloc.start()
        assert Curves(Path(), range(1), {}, size).size == size
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return size, peak

    size_and_peak(1)  # for the imports
    (_, small_peak), (size, peak) = size_and_peak(200), size_and_peak(3000)
    assert size > 5 * (peak - small_peak)


def test_a_tensorboard_that_stays_open_follows_a_resume():
    train(*QUICK, "stop.iterations=2", "run_dir=run")
    board = EventMultiplexer(tensor_size_guidance={"scalars": 0}).AddRunsFromDirectory("run")
    for iterations in 2, 4, 5:
        nfq.resume("run", {"stop.iterations": iterations})
        board.Reload()
        steps = [point.step for point in board.Tensors("seed_0", "train/loss")]
        assert steps == [40 * (n + 1) for n in range(iterations)]


def test_a_saved_run_opens_with_a_number_beyond_a_later_limit():
    config = train(*ONCE, "run_dir=run").run_dir / folder.CONFIG
    config.write_text(config.read_text().replace("timeout: 60.0", "timeout: 1.0e+9"))
    assert folder.read_config("run").collect.timeout == 1e6


@pytest.mark.parametrize(
    ("own", "files", "cores", "memory"),
    [
        ("0::/", {"cpu.max": "50000 100000", "memory.max": "5000"}, 1, 5000),
        ("0::/job/step", {"job/memory.max": "7000", "job/step/memory.max": "max"}, 8, 7000),
        ("0::/job", {"job/cpu.max": "250000 100000", "memory.max": "9"}, 3, 9),
        (
            "4:memory:/job\n3:cpu,cpuacct:/job",
            {
                "memory/job/memory.limit_in_bytes": "6000",
                "cpu,cpuacct/cpu.cfs_quota_us": "200000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "cpu,cpuacct/job/cpu.cfs_quota_us": "-1",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
            },
            2,
            6000,
        ),
    ],
)
def test_a_containers_limits_are_seen(monkeypatch, own, files, cores, memory):
    for name, text in {"own": own, **files}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text + "\n")
    monkeypatch.setattr(machine, "CGROUPS", Path())
    monkeypatch.setattr(machine, "OWN_CGROUPS", Path("own"))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    assert (machine.cores(), machine.memory_bytes()) == (cores, memory)


def test_a_slurm_jobs_memory_is_seen(cli, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "2")
    assert machine.memory_bytes() == 200 * 2**20
    assert "may use 0.2" in cli("train", "num_seeds=100", status=2)


@pytest.fixture
def limit():
    """Sets one of this process's resource limits, for the test."""
    before = {x: resource.getrlimit(x) for x in (resource.RLIMIT_AS, resource.RLIMIT_FSIZE)}
    yield lambda kind, value: resource.setrlimit(kind, (value, before[kind][1]))
    for kind, limits in before.items():
        resource.setrlimit(kind, limits)


def test_ulimit_is_seen(cli, limit):
    import psutil

    limit(resource.RLIMIT_AS, psutil.Process().memory_info().vms + 10**9)
    assert "Lower buffer.capacity" in cli("train", "buffer.capacity=5e7", status=2)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "npz"])
def test_a_log_that_does_not_fit_the_disk_is_a_message_and_no_file(limit, suffix):
    columns = {"x": np.random.default_rng(0).random(20_000)}
    with pytest.raises(nfq.NfqError, match="cannot be written: File too large"):
        limit(resource.RLIMIT_FSIZE, 50_000)
        try:
            write_log(f"log.{suffix}", columns)
        finally:
            limit(resource.RLIMIT_FSIZE, resource.RLIM_INFINITY)
    assert not list(Path().iterdir())


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_output_that_does_not_fit_the_disk_is_a_message():
    with open("/dev/full", "w") as full:
        status, _, err = finish(start("--version", stdout=full))
    assert (status, err) == (1, "nfq: [Errno 28] No space left on device\n")


def test_a_label_stays_text_or_is_refused():
    columns = {"obs": [1, 2], "action": ["\t=1+1", "b"], "reward": [0, 1], "terminated": [1, 1]}
    write_log("log.csv", columns)
    assert ", \t=1+1," in Path("log.csv").read_text()
    assert "=1+1" in read_log("log.csv", nfq.DataConfig()).actions
    with pytest.raises(nfq.NfqError, match="control character"):
        write_log("log.xlsx", columns | {"action": ["a\x01", "b"]})


def test_the_printed_commands_take_a_name_like_an_option(cli):
    printed = cli("train", toy("OneState"), *ONCE, "run_dir=-x").splitlines()[-1]
    assert "mean return" in cli(*shlex.split(printed)[-2:], "--episodes=1")
    assert "nfq resume ./-x" in cli("train", "run_dir=-x", status=2)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_run_may_have_a_name_that_is_not_utf8():
    name = os.fsdecode(b"caf\xe9")
    env = {**os.environ, "PYTHONIOENCODING": "utf-8:strict"}
    for words in ("train", *ONCE, f"run_dir={name}"), ("report", name, "--out", "report.html"):
        status, _, err = finish(start(*words, env=env))
        assert status == 0, err
    assert folder.read_config(name).run_dir == name


def test_a_signal_during_the_last_save_is_not_lost(monkeypatch):
    save = Session._save_results

    def interrupted_save(session):
        signal.raise_signal(signal.SIGINT)
        return save(session)

    monkeypatch.setattr(Session, "_save_results", interrupted_save)
    with pytest.raises(KeyboardInterrupt):
        train(*ONCE, "run_dir=run")
    assert folder.read_summary("run")["seeds"][0]["best_return"] > 0


def test_a_callback_stops_the_run_only_by_true():
    assert train(*QUICK, "stop.iterations=3", on_iteration=len).summary["iterations"] == 3
