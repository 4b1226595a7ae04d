import argparse
import itertools
from pathlib import Path

import numpy as np

from nfq.base.errors import EnvError, InputError
from nfq.base.machine import memory_bytes
from nfq.cli.arguments import add_policy_choice, at_least, change_config, check_saved
from nfq.config import replace
from nfq.config.compose import load_config
from nfq.data import check_writable, write_log
from nfq.rollout.play import Player
from nfq.run import folder


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("nfq collect", description="Write a log from an environment.")
    parser.add_argument("env", metavar="ENV_ID")
    parser.add_argument("words", metavar="KEY=VALUE", nargs="*", help="env.* or actions")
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
    config, policy = load_config(), None
    if args.policy:
        policy = folder.load_for_command(args.policy, args.policy_seed, args.which)
        is_run = Path(args.policy).expanduser().is_dir()  # and not one policy's file
        if is_run and (trained := folder.read_config(args.policy)).env.id == args.env:
            for key in "env.kwargs", "env.wrappers":
                check_saved(args.policy, key, args.words)
            config = trained
    config = replace(change_config(config, args.words, "env.", "actions"), {"env.id": args.env})
    with Player(config.env, policy, args.seed, args.epsilon, config.actions) as player:
        columns, failure = log_columns(player, args.steps)
    if len(episode := columns["episode"]):
        write_log(args.out, columns)
        print(f"Wrote {len(episode):,} transitions in {episode[-1] + 1:,} episodes to {args.out}")
    if failure:
        raise failure


def log_columns(player: Player, count: int) -> tuple[dict[str, np.ndarray], BaseException | None]:
    """The steps that were taken, and what stopped them early, if anything did."""
    spaces = player.task.spaces
    row_bytes = 8 * len(spaces.columns) + 2 * player.task.mask_width + 22
    need = 3 * count * row_bytes  # the arrays below, and the writer's copies
    if need > memory_bytes():
        raise InputError(f"--steps {count} needs about {need / 1e9:,.1f} GB. Collect in parts.")
    raw = np.zeros((2, count, len(spaces.columns)), np.float32)
    episode, action = np.zeros(count, int), spaces.head.empty_column((count,))
    reward, flags = np.zeros(count, np.float32), np.zeros((2, count), bool)
    masks = np.zeros((2, count, player.task.mask_width), bool)
    steps = ((number, step) for number in itertools.count() for step in player.episode(number))
    at, failure = 0, None
    try:
        for number, step in itertools.islice(steps, count):
            episode[at] = number
            action[at] = step.action
            reward[at] = step.outcome.reward[0]
            raw[:, at] = step.raw, step.outcome.raw[0]
            flags[:, at] = step.outcome.terminated[0], step.outcome.truncated[0]
            masks[:, at] = step.mask, step.outcome.mask[0]
            at += 1
    except (EnvError, KeyboardInterrupt) as error:
        failure = error
    columns = {
        "episode": episode,
        **dict(zip(spaces.columns, spaces.values(raw[0]), strict=True)),
        **spaces.head.log_columns(action),
        "reward": reward,
        "terminated": flags[0],
        "truncated": flags[1],
        **{f"next_{n}": x for n, x in zip(spaces.columns, spaces.values(raw[1]), strict=True)},
    }
    if player.task.mask_width:
        for prefix, allowed in zip(("", "next_"), masks, strict=True):
            for label, column in spaces.head.mask_columns(allowed).items():
                columns[f"{prefix}action_mask_{label}"] = column
    return {name: column[:at] for name, column in columns.items()}, failure
