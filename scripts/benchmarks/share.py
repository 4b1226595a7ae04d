"""The update at [512,128] in turns with each library's matrix product, in GFLOP/s.

`nfq bench` sets a median against the machine's best moment, which on a shared host mostly measures
the host. Here every contender has turns of the same length, at the same times.

usage: python scripts/benchmarks/share.py
"""

import statistics
import time

from nfq.tools import bench

ROUNDS = 40
PAUSE_SECONDS = 0.2  # NumPy's idle threads spin for about half of this


def main() -> None:
    case = bench.CASES[0]
    update, _ = bench.book_update(case, "fit.engine=compiled")
    with bench.multiplications() as products:
        work = {name: (multiply, bench.MATRIX_FLOPS) for name, multiply in products.items()}
        work["nfq"] = update, case.flops
        rates: dict[str, list[float]] = {name: [] for name in work}
        for _ in range(ROUNDS):
            for name, (call, flops) in work.items():
                time.sleep(PAUSE_SECONDS)
                rates[name].append(flops / bench.turn(call) / 1e9)
    for label, summarise in ("Median turn", statistics.median), ("Best turn", max):
        found = {name: summarise(turns) for name, turns in rates.items()}
        share = found["nfq"] / max(found[name] for name in products)
        listed = ", ".join(f"{name} {rate:.0f}" for name, rate in found.items())
        print(f"{label}: {listed}. nfq has {share:.0%} of the fastest library's rate.")


if __name__ == "__main__":
    main()
