import argparse
import json
import statistics

from nfq.cli.arguments import add_policy_choice, at_least, only_json, playing_config
from nfq.config.resolve import EPISODE_CAPS
from nfq.rollout.play import Player
from nfq.run import folder


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser("nfq eval", description="Score a policy in its environment.")
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("words", metavar="KEY=VALUE", nargs="*", help="env.* or eval.max_steps")
    parser.add_argument("--episodes", type=at_least(1), default=100, metavar="N")
    parser.add_argument("--seed", type=at_least(0), default=0, metavar="S", help="of the episodes")
    add_policy_choice(parser)
    parser.add_argument("--json", action="store_true", help="print only JSON")
    args = parser.parse_intermixed_args(argv)
    config = playing_config(args.run, args.words, "env.", "eval.max_steps", "stop.reward")
    max_steps = config.eval.max_steps or EPISODE_CAPS[1]
    policy = folder.load_for_command(args.run, args.policy_seed, args.which)

    returns, unwrapped, lengths, capped = [], [], [], 0
    with only_json(args.json), Player(config.env, policy, args.seed) as player:
        for number in range(args.episodes):
            outcomes = [step.outcome for step in player.episode(number, max_steps)]
            returns.append(sum(float(outcome.reward[0]) for outcome in outcomes))
            unwrapped.append(sum(float(outcome.unwrapped_reward[0]) for outcome in outcomes))
            lengths.append(len(outcomes))
            if not outcomes[-1].is_over[0]:
                capped += 1
    threshold = player.task.threshold if config.stop.reward is None else config.stop.reward
    mean, length = statistics.fmean(returns), statistics.fmean(lengths)
    spread = statistics.pstdev(returns)
    judged = statistics.fmean(unwrapped) if config.stop.reward is None else mean
    if args.json:
        result = {"env": config.env.id, "policy": args.which, "episodes": args.episodes}
        result |= {"mean_return": mean, "std_return": spread, "mean_length": length}
        print(json.dumps(result | {"threshold": threshold, "capped": capped, "returns": returns}))
        return
    print(
        f"{config.env.id}, {args.which} policy, {args.episodes} episodes: mean return {mean:.5g} "
        f"(standard deviation {spread:.3g}), mean length {length:.5g}."
    )
    if threshold is not None:
        verdict = "at or above" if judged >= threshold else "below"
        subject = "That" if judged == mean else f"The return beneath the wrappers, {judged:.5g},"
        print(f"{subject} is {verdict} the threshold, {threshold:g}.")
    if capped:
        print(f"{capped} episodes were cut at eval.max_steps={max_steps}.")
