import argparse
import itertools

import numpy as np

from nfq.cli.arguments import add_policy_choice, at_least
from nfq.config import Config, from_words, replace
from nfq.data import check_writable, write_log
from nfq.errors import InputError
from nfq.play import Player
from nfq.run import folder


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("nfq collect", description="Write a log from an environment.")
    parser.add_argument("env", metavar="ENV_ID")
    parser.add_argument("words", metavar="KEY=VALUE", nargs="*", help="env.kwargs or env.levels")
    parser.add_argument("--steps", type=at_least(1), required=True, metavar="N")
    parser.add_argument(
        "--out", required=True, metavar="FILE", help=".csv .tsv .parquet .xlsx .npz"
    )
    parser.add_argument("--policy", metavar="RUN", help="default: random actions")
    parser.add_argument("--epsilon", type=float, default=0.0, metavar="E", help="random share")
    parser.add_argument("--seed", type=at_least(0), default=0, metavar="S")
    add_policy_choice(parser)
    args = parser.parse_intermixed_args(argv)
    if not 0 <= args.epsilon <= 1:
        raise InputError(f"--epsilon must be from 0 to 1, not {args.epsilon}.")
    check_writable(args.out, args.steps)
    config, policy = Config(), None
    if args.policy:
        policy = folder.load_policy(args.policy, args.policy_seed, args.which)
        trained = folder.read_config(args.policy)
        config = trained if trained.env.id == args.env else config
    config = replace(from_words(args.words, config), {"env.id": args.env})
    with Player(config.env, policy, args.seed, args.epsilon) as player:
        columns = log_columns(player, args.steps)
    write_log(args.out, columns)
    print(
        f"Wrote {args.steps:,} transitions in {columns['episode'][-1] + 1:,} episodes to {args.out}"
    )


def log_columns(player: Player, count: int) -> dict[str, np.ndarray]:
    spaces = player.task.spaces
    raw = np.zeros((2, count, len(spaces.columns)), np.float32)
    episode, action = np.zeros((2, count), int)
    reward, flags = np.zeros(count, np.float32), np.zeros((2, count), bool)
    steps = ((number, step) for number in itertools.count() for step in player.episode(number))
    for at, (number, step) in zip(range(count), steps, strict=False):
        episode[at], action[at], reward[at] = number, step.action, step.outcome.reward[0]
        raw[:, at] = step.raw, step.outcome.raw[0]
        flags[:, at] = step.outcome.terminated[0], step.outcome.truncated[0]
    return {
        "episode": episode,
        **dict(zip(spaces.columns, spaces.values(raw[0]), strict=True)),
        "action": np.array(spaces.action_labels())[action],
        "reward": reward,
        "terminated": flags[0],
        "truncated": flags[1],
        **{f"next_{n}": x for n, x in zip(spaces.columns, spaces.values(raw[1]), strict=True)},
    }
