"""How good a policy is by the evidence of a log, and how far to trust that."""

from typing import Any

import numpy as np

from nfq.base import seeding
from nfq.config import Config
from nfq.data import Log
from nfq.model.continuous import Continuous
from nfq.model.policy import Policy
from nfq.offline import fqe
from nfq.offline.logged import Logged, with_logged_actions

CRITICS = 8
STUDENT_T = 2.365  # two-sided 95%, with CRITICS - 1 degrees of freedom
RARE = 0.1  # an action's chance in the log, as a share of the likeliest one's, that is too little
NEAR = 0.5  # to the logged action: a quarter of an actuator's range
ENOUGH_COVERAGE = 0.9


def score(config: Config, policy: Policy, log: Log) -> dict[str, Any]:
    data = Logged.of(log, with_logged_actions(log, policy.spaces), policy.gamma)
    helper = fqe.helper_config(config.device, config.threads, config.fit.engine)
    starts, obs = data.starts, data.rows.obs[0]
    lengths = np.diff(starts, append=len(obs))
    rng = seeding.generator(config.seed, seeding.Purpose.LOG, 2)
    samples = np.stack([_resample(rng, starts, lengths) for _ in range(CRITICS)])
    values = fqe.start_values(helper, config.seed, policy, data, samples)
    # Each critic is read at the starts of its own sample, so their variety counts too.
    weights = np.stack([np.bincount(sample, minlength=len(obs))[starts] for sample in samples])
    estimates = np.average(values, 1, weights)
    estimate = float(estimates.mean())
    margin = STUDENT_T * float(estimates.std(ddof=1))

    age = np.arange(len(obs)) - starts[data.episode]
    returns = np.bincount(data.episode, log.reward * policy.gamma**age)
    unpaid = np.where(log.terminated[starts + lengths - 1], 0, policy.gamma**lengths)
    coverage = float(_is_covered(helper, data, data.choices(policy)).mean())

    warnings = list(log.report.notes)
    if coverage < ENOUGH_COVERAGE:
        warnings.append(
            f"The log does not cover the policy's choices: in {1 - coverage:.0%} of its states the "
            "policy takes an action that the log rarely tried there. The estimate may be far off."
        )
    if margin > 0.25 * max(abs(estimate), float(np.abs(returns).mean())):
        warnings.append(
            "The critics disagree widely, so the policy probably leads to states that the log "
            "does not cover. Log some episodes with this policy."
        )
    if len(starts) < 10:
        warnings.append(f"With only {len(starts)} episodes, the interval is rough.")
    if unpaid.mean() > 0.05:
        warnings.append(
            "The estimate counts all future steps, but the log's own return stops where its "
            f"episodes were cut, which leaves out {unpaid.mean():.0%} of the discounted time."
        )
    return {
        "estimate": estimate,
        "interval": [estimate - margin, estimate + margin],
        "log_return": float(returns.mean()),
        "gamma": policy.gamma,
        "coverage": coverage,
        "episodes": len(starts),
        "transitions": len(obs),
        "warnings": warnings,
    }


def _is_covered(helper: Config, data: Logged, choice: np.ndarray) -> np.ndarray:
    """[N]: whether the log tried actions like the chosen one in states like each row's."""
    if isinstance(data.spaces.head, Continuous):
        return np.square(choice - data.rows.action[0]).mean(1) < NEAR**2
    usual = fqe.fit_behaviour(helper, data, RARE).allowed(data.rows.obs[0])
    usual &= np.isin(np.arange(usual.shape[1]), data.rows.action)
    return usual[np.arange(len(choice)), choice]


def _resample(rng: np.random.Generator, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """As many rows as the log has, from episodes drawn with replacement."""
    total, parts, count = int(lengths.sum()), [], 0
    while count < total:
        for episode in rng.integers(len(starts), size=len(starts)).tolist():
            parts.append(np.arange(starts[episode], starts[episode] + lengths[episode]))
            count += lengths[episode]
    return np.concatenate(parts)[:total]
