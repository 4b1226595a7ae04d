"""Whole processes against their peers, in turns. Needs the `peers` extra and a quiet machine.

usage: python scripts/benchmarks/process.py RACE
       python scripts/benchmarks/process.py solve ppo
RACE is solve, pendulum, book, hopper, overlap, breakout, atari or together.
"""

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import nfq
from nfq.base.machine import cores
from nfq.run.folder import read_summary

sys.path.append(str(Path(__file__).parents[1] / "results"))
from measure import spread

NFQ = [sys.executable, "-m", "nfq", "train"]
PEERS = [sys.executable, str(Path(__file__).resolve().with_name("peers.py"))]
THREADS = sorted({1, cores()})


def timed(*commands: list[str]) -> tuple[float, str]:
    """Seconds until all have ended, side by side, and what the last one printed."""
    start = time.perf_counter()
    running = [subprocess.Popen(words, stdout=subprocess.PIPE, text=True) for words in commands]
    printed = [process.communicate()[0] for process in running]
    assert not any(process.returncode for process in running)
    return time.perf_counter() - start, printed[-1]


def solve(*peers: str) -> None:
    times: dict[str, list[float]] = {}
    steps: dict[str, list[float]] = {}
    for seed in range(5):
        hundred = [*NFQ, "num_seeds=100", f"seed={100 * seed}"]
        for name, words in ("nfq", [*NFQ, f"seed={seed}"]), ("nfq, 100 seeds", hundred):
            seconds, text = timed(words)
            assert "Solved after" in text or "Solved 100 of 100" in text
            times.setdefault(name, []).append(seconds)
        for peer in peers or ("ppo", "dqn"):
            for threads in THREADS:
                seconds, text = timed([*PEERS, peer, str(seed), str(threads)])
                times.setdefault(f"{peer}, threads={threads}", []).append(seconds)
                steps.setdefault(f"{peer}, threads={threads}", []).append(int(text))
    for name, found in times.items():
        print(f"{name}: {spread(found)} s", *(steps.get(name, ())))
    fastest = min(statistics.median(times[name]) for name in steps)
    for name in "nfq", "nfq, 100 seeds":
        print(f"{name}: {statistics.median(times[name]) / fastest:.2f} of the faster peer's time")


def pendulum() -> None:
    words = [*NFQ, "env.id=Pendulum-v1", "actions=continuous", "stop.reward=-200"]
    timed(words)  # compiles its kernels
    times: dict[str, list[float]] = {}
    for seed in range(3):
        commands = {"nfq": [*words, f"seed={seed}"]}
        commands["nfq, 32 seeds"] = [*words, f"seed={32 * seed}", "num_seeds=32"]
        for threads in THREADS:
            commands[f"SAC, threads={threads}"] = [*PEERS, "pendulum", str(seed), str(threads)]
        for name, command in commands.items():
            seconds, text = timed(command)
            assert "SAC" in name or "Solved after" in text or "Solved 32 of 32" in text
            times.setdefault(name, []).append(seconds)
    fastest = min(statistics.median(found) for name, found in times.items() if "SAC" in name)
    for name, found in times.items():
        ratio = fastest / statistics.median(found)
        print(f"{name}: {spread(found)} s, {ratio:.1f}x")


def book() -> None:
    for seed in range(2):
        words = "preset=book", "stop.iterations=100", "stop.solved=false", f"seed={seed}"
        ours, _ = timed([*NFQ, *words, f"run_dir={seed}"])
        plain = [timed([*PEERS, "book", str(seed), str(threads)]) for threads in THREADS]
        seconds, tested = min(plain)
        print(f"Seed {seed}: nfq {ours:.1f} s, plain {seconds:.1f} s, {seconds / ours:.1f}x")
        evaluated = read_summary(str(seed))["seeds"][0]["eval_steps"]
        print(f"  evaluation steps: nfq {evaluated:,}, plain {int(tested):,}")


def watched(words: list[str]) -> tuple[float, float]:
    """Seconds, and the peak megabytes of the process and its workers together."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(words)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(x.memory_info().rss for x in [process, *process.children()]))
        time.sleep(0.2)
    assert process.returncode == 0
    return time.perf_counter() - start, peak / 1e6


def hopper() -> None:
    words = [*NFQ, "env.id=Hopper-v5", "actions=continuous", "stop.solved=false"]
    timed([*words, "stop.iterations=1"])  # compiles its kernels
    ours, megabytes = watched(words)
    theirs = 10 * float(timed([*PEERS, "sac", "0", str(cores())])[1])
    print(f"nfq {ours:.0f} s and {megabytes:.0f} MB; SAC {theirs:.0f} s; {theirs / ours:.1f}x")


def overlap() -> None:
    """What a second core gives one seed."""
    words = [*NFQ, "env.id=Hopper-v5", "actions=continuous", "stop.solved=false"]
    timed([*words, "stop.iterations=1"])  # compiles its kernels
    seconds = {}
    for name, keys in ("one", ["threads=1", "collect.workers=0"]), ("all", []):
        seconds[name], megabytes = watched([*words, *keys, f"run_dir={name}"])
        phases = ", ".join(f"{x} {spent:.0f}" for x, spent in read_summary(name)["seconds"].items())
        print(f"With {name} of the cores: {seconds[name]:.0f} s ({phases}), {megabytes:.0f} MB")
    print(f"{seconds['one'] / seconds['all']:.2f}x")


def breakout(*words: str) -> None:
    seconds, megabytes = watched([*NFQ, "preset=atari", *words])
    print(f"{seconds / 60:.1f} minutes and {megabytes:.0f} MB")


def atari() -> None:
    """Steps per second of collecting and fitting, with no start-up and no evaluation."""
    for engine in "compiled", "fused":
        words = "preset=atari", "fit.batch_share=1", "eval.every=0", f"fit.engine={engine}"
        with nfq.Trainer(nfq.load_config(*words)) as trainer:
            rates = [trainer.iterate()[0]["time/fps"] for _ in range(4)]
        print(f"nfq, {engine}: {statistics.harmonic_mean(rates[1:]):.0f} steps per second")
    for threads in THREADS:
        rate = float(timed([*PEERS, "atari", "0", str(threads)])[1])
        print(f"DQN, threads={threads}: {rate:.0f} steps per second")


def together() -> None:
    """Whether two runs fight over the cores."""
    for engine in "compiled", "fused":
        words = [*NFQ, "preset=book", "stop.iterations=20", f"fit.engine={engine}"]
        pairs = [(2 * timed(words)[0], timed(words, words)[0]) for _ in range(3)]
        apart, at_once = (statistics.median(column) for column in zip(*pairs, strict=True))
        print(f"{engine}: one after the other {apart:.1f} s, side by side {at_once:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        timed(NFQ)  # fills the cache of compiled kernels
        races = solve, pendulum, book, hopper, overlap, breakout, atari, together
        {race.__name__: race for race in races}[sys.argv[1]](*sys.argv[2:])
