import argparse
import sys

from nfq.base import files
from nfq.cli.arguments import output_path
from nfq.tools.report.page import html_page, text_table
from nfq.tools.report.runs import find_runs, overview


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("nfq report", description="Compare runs and seeds.")
    parser.add_argument("runs", metavar="RUN", nargs="+", help="a run, or a folder of runs")
    parser.add_argument("--out", metavar="FILE.html", help="without it, only the table is printed")
    parser.add_argument(
        "--dims",
        nargs=2,
        metavar=("X", "Y"),
        help="columns for the policy's picture (the last two)",
    )
    args = parser.parse_args(argv)
    out = output_path(args.out, ".html", ".htm") if args.out else None
    runs, notes = find_runs(args.runs)
    for note in notes:
        print(note, file=sys.stderr)
    print(text_table(overview(runs)))
    if out:
        files.write_text(out, html_page(runs, notes, args.dims))
        print(f"Wrote {out}")
