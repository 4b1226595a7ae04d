"""Kills training at random moments, and checks that each run resumes to the same result.

usage: python scripts/checks/kills.py [KILLS]
"""

import collections
import contextlib
import itertools
import math
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import nfq
from nfq.base import archive
from nfq.data import write_log
from nfq.run import folder

sys.path.append(str(Path(__file__).parents[1] / "results"))
from plants import Exchanger, operate, pi_control

# It saves after every iteration, so that many kills land inside a write.
ALWAYS = "num_seeds=2", "stop.solved=false", "checkpoint_seconds=0", "threads=1", "fit.k=10"
KINDS = {
    "discrete": ["stop.iterations=25"],
    "continuous": ["env.id=Pendulum-v1", "actions=continuous", "stop.iterations=12"],
    "pixels": [
        "env.id=pixel_tasks:Catch-v0",
        "net=cnn",
        "buffer.capacity=1600",
        "stop.iterations=8",
    ],
    "plant": ["data.path=log.csv", *Exchanger.words(), "stop.iterations=8"],
}
TESTS = str(Path(__file__).resolve().parents[2] / "tests" / "support")  # for pixel_tasks


def start(kind: str, run: str) -> subprocess.Popen:
    """Returns once the run has begun, which is when its config is on the disk."""
    # Not the command, which would go on to score a plant's policy.
    program = "import sys, nfq; nfq.train(nfq.load_config(*sys.argv[1:]))"
    command = [sys.executable, "-c", program, *ALWAYS, *KINDS[kind], f"run_dir={run}"]
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    while process.poll() is None and not Path(run, folder.CONFIG).exists():
        time.sleep(0.001)
    return process


def content(run: str) -> list[object]:
    """All of a run but its times."""
    files = {Path(run, folder.CHECKPOINT): "checkpoint"}
    files |= dict.fromkeys(sorted(Path(run).glob("seed_*/*.npz")), "policy")
    arrays = [x.tobytes() for file in files.items() for x in archive.load(*file)[1].values()]
    if Path(run, folder.FRAMES).exists():
        paths = sorted(Path(run, folder.FRAMES).glob("*.npz"))
        arrays += [archive.load(path, "frames file")[1]["frames"].tobytes() for path in paths]
    metrics = [
        {tag: x for tag, x in record.items() if "time" not in tag and tag != "seconds"}
        for record in folder.read_metrics(run)
    ]
    return [arrays, metrics, folder.read_summary(run)["seeds"]]


def stress(kind: str, kills: int, rng: random.Random) -> collections.Counter[str]:
    """Returns how many runs each signal has stopped."""
    start(kind, f"{kind}_warm").wait()
    process, began = start(kind, kind), time.monotonic()
    process.wait()
    length, expected = time.monotonic() - began, content(kind)
    sent: collections.Counter[str] = collections.Counter()
    for run in (f"{kind}_{number}" for number in itertools.count()):
        number = rng.choice([signal.SIGKILL] * 3 + [signal.SIGTERM, signal.SIGINT])
        process = start(kind, run)
        time.sleep(rng.uniform(0, length))
        process.send_signal(number)
        sent[number.name] += process.wait() != 0  # it may have finished first
        nfq.resume(run)
        if content(run) != expected:
            sys.exit(f"Run {run}, stopped by {number.name}, differs.")
        if sent.total() == kills:
            break
    return sent


def main(kills: int) -> None:
    warnings.simplefilter("ignore", RuntimeWarning)  # such short runs learn little
    sys.path.append(TESTS)
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    write_log("log.csv", operate(Exchanger, pi_control(Exchanger), 3000, seed=0))
    rng = random.Random(0)
    for kind in KINDS:
        sent = stress(kind, math.ceil(kills / len(KINDS)), rng)
        print(f"{kind}: all {sent.total()} stopped runs resumed to the same result: {dict(sent)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        main(int(sys.argv[1]) if sys.argv[1:] else 100)
