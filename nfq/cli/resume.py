import argparse

from nfq.config.words import parse_value, split_word


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("nfq resume", description="Continue a run.")
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("words", metavar="KEY=VALUE", nargs="*", help="such as stop.steps=200000")
    args = parser.parse_args(argv)
    changes = {key: parse_value(key, text) for key, text in map(split_word, args.words)}

    from nfq.cli.outcome import print_outcome
    from nfq.run.start import resume

    print_outcome(resume(args.run, changes, verbose=True))
