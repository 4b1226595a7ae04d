"""How time and memory grow with rows, seeds and the length of a run.

usage: python scripts/benchmarks/growth.py
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from functools import partial

from nfq.tools import bench

ROUNDS = 7


def peak_megabytes(*words: str) -> float:
    command = [sys.executable, "-m", "nfq", "train", "stop.solved=false", *words]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0
    return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    # First, since a child's peak starts from the size of its parent.
    for engine in "compiled", "fused":
        rows = "collect.steps=100000", "buffer.capacity=100000", "collect.num_envs=100"
        words = "preset=book", "num_seeds=32", *rows, "fit.k=1", "stop.iterations=1"
        peak = peak_megabytes(*words, f"fit.engine={engine}")
        print(f"{engine}: 32 seeds on 100,000 rows at [512,128] peak at {peak:.0f} MB", flush=True)
    short, long = (
        peak_megabytes("buffer.capacity=10000", "fit.k=2", f"stop.steps={n}") for n in (1e5, 1e6)
    )
    print(f"100,000 steps peak at {short:.0f} MB, and 1,000,000 at {long:.0f} MB", flush=True)

    small = bench.Case((64, 64), 1024, 2)
    cases = small, bench.Case((64, 64), 10_240, 2), bench.Case((64, 64), 1024, 20)
    for engine in "compiled", "fused":
        updates = {case: bench.book_update(case, f"fit.engine={engine}")[0] for case in cases}
        times = bench.race({case: partial(bench.turn, x) for case, x in updates.items()}, ROUNDS)
        for case in cases[1:]:
            print(f"{engine}: {case} takes {times[case] / times[small]:.1f}x as long as {small}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main()
