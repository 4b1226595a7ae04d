"""Kills training at random moments, and checks that each run resumes to the same result.

usage: python scripts/stress_kill.py [KILLS]
"""

import collections
import contextlib
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nfq
from nfq.base import archive
from nfq.run import folder

# It saves after every iteration, so that many kills land inside a write.
WORDS = (
    "num_seeds=2",
    "stop.iterations=25",
    "stop.solved=false",
    "checkpoint_seconds=0",
    "threads=1",
)


def start(run: str) -> subprocess.Popen:
    """Returns once the run has begun, which is when its config is on the disk."""
    command = [sys.executable, "-m", "nfq", "train", *WORDS, f"run_dir={run}"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None and not Path(run, folder.CONFIG).exists():
        time.sleep(0.001)
    return process


def content(run: str) -> list[object]:
    """All of a run but its times."""
    files = {Path(run, folder.CHECKPOINT): "checkpoint"}
    files |= dict.fromkeys(sorted(Path(run).glob("seed_*/*.npz")), "policy")
    arrays = [x.tobytes() for file in files.items() for x in archive.load(*file)[1].values()]
    metrics = [
        {tag: x for tag, x in record.items() if "time" not in tag and tag != "seconds"}
        for record in folder.read_metrics(run)
    ]
    return [arrays, metrics, folder.read_summary(run)["seeds"]]


def main(kills: int) -> None:
    start("warm").wait()
    process, began = start("whole"), time.monotonic()
    process.wait()
    length, expected, rng = time.monotonic() - began, content("whole"), random.Random(0)
    sent: collections.Counter[str] = collections.Counter()
    for run in map(str, range(10 * kills)):
        number = rng.choice([signal.SIGKILL] * 3 + [signal.SIGTERM, signal.SIGINT])
        process = start(run)
        time.sleep(rng.uniform(0, length))
        process.send_signal(number)
        sent[number.name] += process.wait() != 0  # it may have finished first
        nfq.resume(run)
        if content(run) != expected:
            sys.exit(f"Run {run}, stopped by {number.name}, differs.")
        if sent.total() == kills:
            break
    print(f"All {sent.total()} stopped runs resumed to the same result: {dict(sent)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        main(int(sys.argv[1]) if sys.argv[1:] else 100)
