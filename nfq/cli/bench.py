import argparse
import json

from nfq.cli.arguments import at_least


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "nfq bench", description="Time the update (k = 40) against a plain PyTorch loop on the CPU."
    )
    parser.add_argument("--rounds", type=at_least(1), default=7, metavar="N")
    parser.add_argument("--json", action="store_true", help="print only JSON")
    args = parser.parse_args(argv)

    import torch

    from nfq.base import machine
    from nfq.tools import bench
    from nfq.tools.report.page import text_table

    engines = [name for name in bench.ENGINES if "cuda" not in name or torch.cuda.is_available()]
    # The rate is taken after each case, since one noisy moment could hide it.
    timed = [(*x, bench.multiply_rate()) for x in bench.time_cases(engines, args.rounds)]
    peak = max(rate for *_, rate in timed)
    results, table = [], []
    for case, times, _ in timed:
        for name in "plain", *engines:
            seconds, threads = times[name]
            ratio, rate = times["plain"][0] / seconds, case.flops / seconds
            results.append(
                {
                    **vars(case),
                    "engine": name,
                    "seconds": seconds,
                    "ratio": ratio,
                    "gflops": rate / 1e9,
                }
            )
            table.append(
                {
                    "update": str(case) if threads else "",
                    "engine": f"plain, threads={threads}" if threads else name,
                    "median ms": f"{1000 * seconds:.2f}",
                    "ratio": f"{ratio:.1f}x",
                    "GFLOP/s": f"{rate / 1e9:.0f}",
                    "of multiply rate": f"{rate / peak:.0%}",
                }
            )
    if args.json:
        about = {"cores": machine.cores(), "multiply_gflops": peak / 1e9}
        print(json.dumps({**about, "results": results}))
    else:
        print(f"{machine.cores()} cores; matrices multiply at {peak / 1e9:.0f} GFLOP/s.")
        print(text_table(table))
