"""Scores a run's policy on logs, and puts the result into words."""

from typing import cast

from nfq.base.errors import InputError
from nfq.config import Config, replace
from nfq.data import read_log
from nfq.policy.listed import as_listed
from nfq.policy.plant.policy import PlantPolicy
from nfq.policy.policy import Policy
from nfq.sources.log import score as offline
from nfq.sources.plant.words import PlantScore, plant_lines
from nfq.sources.simulator.source import asked_actions
from nfq.spaces.images import ImageSpaces
from nfq.training.records import Score

VERDICTS = {
    "better": "better than the logged controller",
    "worse": "worse than the logged controller",
    "unknown": "unknown, since this log cannot tell",
}
CAVEAT = (
    "A log often overrates the size of a gain. It shows the sign only if it holds all that the "
    "logged controller acted on."
)


def score(config: Config, policy: Policy, source: object) -> Score:
    if isinstance(policy.spaces, ImageSpaces):
        raise InputError("A policy that takes images cannot be scored on a log. Use nfq eval.")
    if isinstance(policy, PlantPolicy):
        from nfq.sources.plant import score as plant  # it imports Numba

        return plant.score(plant.Judge(plant.study_for(config, policy, source)), policy)
    if config.plant.track:
        raise InputError("The keys under plant are for a policy that was trained with plant.track.")
    if policy.spaces.head.kind == "factored":
        config, policy = replace(config, {"actions": "discrete"}), as_listed(policy)
    actions = asked_actions(config, policy)
    return offline.score(config, policy, read_log(source, config.data, actions))


def in_words(result: Score) -> str:
    verdict = VERDICTS[result["verdict"]]
    if "plant" not in result:
        caveats = [CAVEAT] if result["verdict"] == "better" else []
        return "\n".join([*_return_lines(result), *caveats, f"Verdict: {verdict}."])
    scored = cast(PlantScore, result)
    if scored["verdict"] == "unknown" and scored["plant"]["objections"]:
        verdict = "unknown. " + " ".join(scored["plant"]["objections"]).removesuffix(".")
    return "\n".join([*plant_lines(scored), f"Verdict: {verdict}."])


def _return_lines(result: Score) -> list[str]:
    logged, gain, (low, high) = result["log_value"], result["gain"], result["gain_interval"]
    return [
        f"Discounted return (gamma {result['gamma']:g}), from {result['episodes']:,} episodes:",
        f"  this policy, estimated  {logged + gain:.4g}",
        f"  the logged controller   {logged:.4g}",
        f"  the gain                {gain:.4g}  (95% interval {low:.4g} to {high:.4g})",
        f"The log covers the policy's choice in {result['coverage']:.0%} of its states.",
    ]
