"""Time read_log beside Polars' own read of the same file, and measure its peak memory.

python scripts/benchmarks/logs.py [--rows N] [--repeats N]
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from nfq.data import read_log

OBS = [f"obs_{i}" for i in range(4)]
# VmHWM, unlike ru_maxrss, does not start from the peak of the parent process. Linux only.
PEAK = """
import re, sys, polars, nfq.data
def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before = peak()
nfq.data.read_log(sys.argv[1])
print((peak() - before) * 1024)
"""


def plant_log(rows: int) -> pl.DataFrame:
    """A clock, four sensors, three named actions, and episodes of 200 rows."""
    rng, step = np.random.default_rng(0), np.arange(rows)
    return pl.DataFrame(
        {
            "time": np.datetime64("2026-01-01", "ms") + step * 1000,
            "episode": step // 200,
            **{name: rng.normal(size=rows).astype(np.float32) for name in OBS},
            "action": pl.Series(["closed", "half", "open"]).gather(rng.integers(3, size=rows)),
            "reward": rng.normal(size=rows).round(3),
            "terminated": (step % 400 == 199).astype(np.int8),
            "truncated": (step % 400 == 399).astype(np.int8),
        }
    )


def side_by_side(path: Path, repeats: int, **options: object) -> dict[str, float]:
    """Medians of alternating reads, after one of each to warm up."""
    native = pl.read_parquet if path.suffix == ".parquet" else pl.read_csv
    seconds: dict[str, list[float]] = {"polars": [], "nfq": []}
    for _ in range(repeats + 1):
        for name, read in (
            ("polars", lambda: native(path, **options)),
            ("nfq", lambda: read_log(path)),
        ):
            start = time.perf_counter()
            read()
            seconds[name].append(time.perf_counter() - start)
    polars, nfq = (statistics.median(times[1:]) for times in seconds.values())
    return {"polars_s": round(polars, 3), "nfq_s": round(nfq, 3), "ratio": round(nfq / polars, 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    log = plant_log(args.rows)
    following = log.with_columns(pl.col(OBS).shift(-1, fill_value=0).name.prefix("next_"))
    cases = {
        "plain.csv": (log, {}),
        "next_columns.csv": (following, {}),
        "decimal_commas.csv": (log, {"separator": ";", "decimal_comma": True}),
        "plain.parquet": (log, {}),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, (frame, options) in cases.items():
            path = Path(folder, name)
            if path.suffix == ".parquet":
                frame.write_parquet(path)
            else:
                frame.write_csv(path, **options)
            result = side_by_side(path, args.repeats, **options)
            print(json.dumps({"file": name, "file_mb": path.stat().st_size // 10**6, **result}))
        for rows in (args.rows, 2 * args.rows) if sys.platform == "linux" else ():
            path = Path(folder, "memory.csv")
            plant_log(rows).write_csv(path)
            peak = int(subprocess.check_output([sys.executable, "-c", PEAK, path]))
            sizes = {"file_mb": path.stat().st_size // 10**6, "peak_mb": peak // 10**6}
            print(json.dumps({"rows": rows, **sizes}))


if __name__ == "__main__":
    main()
