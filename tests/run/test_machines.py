"""Forked processes, and what Windows does otherwise. Windows is only imitated."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import QUICK, assert_same_checkpoint, train

import nfq
from nfq.base import machine, shell
from nfq.run import folder

FORKING = """
import multiprocessing, nfq, nfq.data.read
nfq.data.read.ANSWER_SECONDS = {seconds}
WORDS = "fit.k=1", "stop.iterations=1", "eval.every=0"
log = dict(x=[0, 1, 2] * 9, action=[0, 1, 1] * 9, reward=[0, 1, 0] * 9)

def on_a_log():
    nfq.Trainer(nfq.load_config(*WORDS), dataset=log).iterate()

def in_torch():
    words = "fit.engine=fused", "threads=2", "net=large", "fit.batch_size=null"
    nfq.Trainer(nfq.load_config(*WORDS, *words)).iterate()

def only_imports():
    import polars

{parent}()
child = multiprocessing.get_context("fork").Process(target={child})
child.start()
child.join(100)
child.kill()
print(child.exitcode)
"""


@pytest.mark.parametrize(
    ("parent", "child", "status"),
    [("on_a_log", "on_a_log", 1), ("only_imports", "on_a_log", 0), ("in_torch", "in_torch", 0)],
)
def test_a_forked_process_runs_or_is_told_to_spawn(parent, child, status):
    code = FORKING.format(parent=parent, child=child, seconds=0.2 if status else 60)
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == f"{status}\n", done.stderr
    assert ('get_context("spawn")' in done.stderr) == bool(status)


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(machine, "IS_WINDOWS", True)


@pytest.mark.parametrize(
    ("word", "quoted"),
    [
        (r"runs\20300101-080000_CartPole-v1", r"runs\20300101-080000_CartPole-v1"),
        ("--logdir", "--logdir"),
        (r"C:\My runs\a=b, c & (d)", r'"C:\My runs\a=b, c & (d)"'),
        ("numba>=0.68", '"numba>=0.68"'),
        ("it's", '"it\'s"'),
        ("$(calc)'s", "'$(calc)''s'"),
        ("%PATH%", "'%PATH%'"),
    ],
)
def test_a_word_can_be_pasted_on_windows(windows, word, quoted):
    assert shell.quote(word) == quoted


def test_powershell_is_told_to_run_a_quoted_program(windows):
    assert shell.join(r".venv\Scripts\nfq.exe", "eval") == r".venv\Scripts\nfq.exe eval"
    assert shell.join(r"C:\My files\nfq.exe", "eval") == r'& "C:\My files\nfq.exe" eval'


def test_ctrl_break_saves_the_run(monkeypatch):
    monkeypatch.setattr(signal, "SIGBREAK", signal.SIGWINCH, raising=False)
    with pytest.raises(KeyboardInterrupt) as caught:
        train(*QUICK, "run_dir=run", on_iteration=lambda _: signal.raise_signal(signal.SIGBREAK))
    assert "The run is saved" in caught.value.__notes__[0]
    assert folder.read_summary("run")["iterations"] == 1


def hold_open(monkeypatch, name, refusals):
    """Replacing that file fails so many times."""
    replace, left = os.replace, iter(range(refusals))

    def refuse(source, target):
        if Path(target).name == name and next(left, None) is not None:
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", refuse)
    monkeypatch.setattr("nfq.run.session.RETRY_SECONDS", 0)


@pytest.mark.parametrize("name", ["checkpoint.npz", "best.npz", "summary.json"])
def test_a_file_that_another_program_has_open_does_not_end_the_run(windows, monkeypatch, name):
    words = *QUICK, "stop.iterations=3", "checkpoint_seconds=0"
    whole = train(*words)
    hold_open(monkeypatch, name, refusals=5)
    with pytest.warns(RuntimeWarning, match="Another program may have it open") as told:
        train(*words, "run_dir=run")
    assert sum(name in str(warning.message) for warning in told) == 2  # in mid-run, and at the end
    assert_same_checkpoint("run", whole.run_dir)
    assert folder.read_summary("run")["seeds"] == whole.summary["seeds"]


@pytest.mark.filterwarnings("ignore:.*Another program may have it open")
def test_a_file_that_stays_open_is_named(windows, monkeypatch):
    hold_open(monkeypatch, "summary.json", refusals=10**9)
    monkeypatch.setattr("nfq.run.session.WAIT_SECONDS", 0)
    with pytest.raises(nfq.NfqError, match=r"summary\.json\. Another program"):
        train(*QUICK, "stop.iterations=1", "run_dir=run")
    assert Path("run/checkpoint.npz").exists()
