"""Scores a run's policy on logs, and puts the result into words."""

from typing import Any

from nfq.base.errors import InputError
from nfq.config import Config
from nfq.data import read_log
from nfq.model.continuous import Continuous
from nfq.model.images import ImageSpaces
from nfq.model.plant_policy import PlantPolicy
from nfq.model.policy import Policy
from nfq.offline import score as offline
from nfq.plant import score as plant

VERDICTS = {
    "better": "better than the logged controller",
    "worse": "worse than the logged controller",
    "unknown": "unknown, since this log cannot tell",
}


def score(config: Config, policy: Policy, source: object) -> dict[str, Any]:
    if isinstance(policy.spaces, ImageSpaces):
        raise InputError("A policy that takes images cannot be scored on a log. Use nfq eval.")
    if isinstance(policy, PlantPolicy):
        return plant.score(config, policy, plant.plant_for(config, policy, source))
    if config.plant.track:
        raise InputError("The keys under plant are for a policy that was trained with plant.track.")
    actions = "continuous" if isinstance(policy.spaces.head, Continuous) else config.actions
    return offline.score(config, policy, read_log(source, config.data, actions))


def in_words(result: dict[str, Any]) -> str:
    lines = _plant_lines(result) if "plant" in result else _return_lines(result)
    return "\n".join([*lines, f"Verdict: {VERDICTS[result['verdict']]}."])


def _return_lines(result: dict[str, Any]) -> list[str]:
    def with_interval(value: float, low: float, high: float) -> str:
        return f"{value:.4g}  (95% interval {low:.4g} to {high:.4g})"

    return [
        f"Discounted return (gamma {result['gamma']:g}), from {result['episodes']:,} episodes:",
        f"  this policy, estimated  {with_interval(result['estimate'], *result['interval'])}",
        f"  the log itself          {result['log_return']:.4g}",
        f"  the gain                {with_interval(result['gain'], *result['gain_interval'])}",
        f"The log covers the policy's choice in {result['coverage']:.0%} of its states.",
    ]


def _plant_lines(result: dict[str, Any]) -> list[str]:
    if not result["plant"]["has_model"]:
        return ["The log supports no model, so there is no estimate of this policy's cost."]
    both = [result["plant"][which] for which in ("policy", "log")]
    table = [["For each step", "this policy, in the model", "the log"]]
    table.append(["  cost", *(f"{x['cost']:.4g}" for x in both)])
    for kind, title in ("tracking_error", "error in"), ("travel", "travel of"):
        for name in both[0][kind]:
            table.append([f"  {title} {name}", *(f"{x[kind][name]:.4g}" for x in both)])
    table.append(["  time outside limits", *(f"{x['outside_limits']:.2%}" for x in both)])
    width = max(len(row[0]) for row in table)
    lines = [f"{name:<{width}}  {ours:>25}  {theirs:>9}" for name, ours, theirs in table]

    gain, (low, high), size = result["gain"], result["gain_interval"], abs(result["log_return"])
    if not size:
        return [*lines, f"Gain: {gain:.4g} (95% interval {low:.4g} to {high:.4g})."]
    interval = f"95% interval {low / size:+.1%} to {high / size:+.1%}"
    return [*lines, f"Gain: {gain / size:+.1%} of the log's cost ({interval})."]
