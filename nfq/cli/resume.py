import argparse

from nfq.cli.outcome import print_outcome
from nfq.config.compose import read_changes
from nfq.run import folder
from nfq.run.start import resume


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("nfq resume", description="Continue a run.")
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("words", metavar="KEY=VALUE", nargs="*", help="such as stop.steps=200000")
    args = parser.parse_args(argv)
    changes = read_changes(folder.read_config(args.run), args.words)
    print_outcome(resume(args.run, changes, verbose=True))
