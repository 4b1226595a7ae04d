"""The plants' table in docs/results.md: controllers learned from logs, in the true simulators.

usage: python scripts/results/plant_results.py FOLDER PLANT [SEED ...] [KEY=VALUE ...]

FOLDER keeps the logs and the runs. It needs the extra `tasks`.
"""

import itertools
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from plants import PLANTS, Control, Performance, Plant, operate, performance, pi_control

import nfq
from nfq.data import write_log

LOG_ROWS = 30_000
TEST_ROWS, TEST_SEEDS = 5000, range(1000, 1003)  # each run begins cold


def tested(kind: type[Plant], make_control: Callable[[], Control]) -> Performance:
    logs = (operate(kind, make_control(), TEST_ROWS, seed) for seed in TEST_SEEDS)
    return Performance(*np.mean([performance(kind, log) for log in logs], 0))


def in_charge(policy: nfq.Policy, kind: type[Plant]) -> Control:
    policy.reset(np.zeros(len(kind.loops)))
    return policy.act


def best_tuning(kind: type[Plant]) -> tuple[float, float]:
    """The factors on the PI's gains and reset times, by a search in the true simulator."""
    grid = itertools.product((1, 1.4, 2, 2.8, 4), (0.5, 0.7, 1, 1.4, 2))
    return min(
        grid, key=lambda x: performance(kind, operate(kind, pi_control(kind, *x), 3000, 999))
    )


def show(name: str, found: Performance, logger: Performance, more: str = "") -> None:
    print(
        f"{name}: cost {found.cost:.3f} ({found.cost / logger.cost - 1:+.1%}), error "
        f"{found.error:.3f}, travel {found.travel:.2f}, outside {found.outside:.2%}{more}",
        flush=True,
    )


def main(folder: str, name: str, *arguments: str) -> None:
    kind, words = PLANTS[name], [word for word in arguments if "=" in word]
    logger = tested(kind, lambda: pi_control(kind))
    show("The logging PI", logger, logger)
    tuning = best_tuning(kind)
    show(f"The PI tuned by {tuning}", tested(kind, lambda: pi_control(kind, *tuning)), logger)
    for seed in [int(word) for word in arguments if word not in words] or range(5):
        log, run = Path(folder, f"{name}_{seed}.csv"), Path(folder, f"{name}_{seed}")
        write_log(log, operate(kind, pi_control(kind), LOG_ROWS, seed))
        settings = f"data.path={log}", f"run_dir={run}", f"seed={seed}", *kind.words(), *words
        start = time.perf_counter()
        command = [sys.executable, "-m", "nfq", "train", *settings]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        seconds = time.perf_counter() - start
        megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000
        found = tested(kind, lambda run=run: in_charge(nfq.load_policy(run), kind))
        verdict = " ".join(printed.splitlines()[-2:])
        show(f"Log {seed}", found, logger, f"; {seconds:.0f} s, {megabytes:.0f} MB; {verdict}")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
