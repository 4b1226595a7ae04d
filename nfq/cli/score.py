import argparse
import json
import sys

from nfq.cli.arguments import add_policy_choice, change_config, check_saved, only_json, split_files
from nfq.config import replace
from nfq.run import folder
from nfq.run.scoring import in_words, score


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "nfq score",
        usage="nfq score RUN FILE... [KEY=VALUE ...] [--last] [--policy-seed S] [--json]",
        description="Judge a policy against the controller that wrote a log, with no environment.",
    )
    parser.add_argument("run", metavar="RUN")
    parser.add_argument(
        "words", metavar="FILE", nargs="+", help="logs, data.* and plant.* keys, or fit.gamma"
    )
    add_policy_choice(parser)
    parser.add_argument("--json", action="store_true", help="print only JSON")
    args = parser.parse_intermixed_args(argv)
    files, settings = split_files(args.words)
    if not files:
        parser.error("name a log file")
    # The run's column names carry over; where it was computed does not.
    here = {"device": "cpu", "threads": None, "fit.engine": "auto"}
    check_saved(args.run, "data.reward_fn", settings)
    costs = "track", "given", "limits", "weights", "wear", "penalty", "margin"
    keys = "data.", *(f"plant.{name}" for name in costs), "fit.gamma", "seed", *here
    config = change_config(replace(folder.read_config(args.run), here), settings, *keys)
    policy = folder.load_for_command(args.run, args.policy_seed, args.which)
    policy.gamma = config.fit.gamma
    with only_json(args.json):
        result = score(config, policy, files)
    if args.json:
        print(json.dumps(result))
        return
    print(in_words(result))
    for warning in result["warnings"]:
        print(f"Warning: {warning}", file=sys.stderr)
