"""How good a policy is by the evidence of a log, and how far to trust that."""

from typing import NamedTuple

import numpy as np

from nfq.base import seeding
from nfq.config import Config
from nfq.data import Log
from nfq.policy.policy import Policy
from nfq.replay.scaling import horizon
from nfq.sources.log import fqe, neighbours
from nfq.sources.log.behaviour import fit_behaviour
from nfq.sources.log.helper_fits import helper_config
from nfq.sources.log.logged import FEW_EPISODES, Logged, with_logged_actions
from nfq.sources.log.verdict import ENOUGH_COVERAGE, SAMPLES, SHARED_ERROR, Estimate
from nfq.spaces.continuous import Continuous
from nfq.training.records import Score

RARE = 0.1  # an action's chance in the log, as a share of the likeliest one's, that is too little
NEAR = 0.5  # to the logged action: a quarter of an actuator's range
MOST_UNPAID = 0.05  # share of the discounted time that may lie beyond the episodes' ends unnoted


class Resampled(NamedTuple):
    """The log's episodes, drawn with replacement for each sample."""

    rows: np.ndarray  # [samples, N], their numbers
    counts: np.ndarray  # [samples, N], how often each row was drawn
    starts: np.ndarray

    @classmethod
    def of(cls, data: Logged, seed: int) -> "Resampled":
        starts, total = data.starts, len(data.episode)
        lengths = np.diff(starts, append=total)
        rng = seeding.generator(seed, seeding.Purpose.LOG, 2)
        rows = np.stack([_resample(rng, starts, lengths) for _ in range(SAMPLES)])
        return cls(rows, np.stack([np.bincount(x, minlength=total) for x in rows]), starts)

    def means(self, values: np.ndarray) -> np.ndarray:
        """[samples], of values at the starts. Each has its own starts, so their variety counts."""
        weights = self.counts[:, self.starts]
        return np.average(np.broadcast_to(values, weights.shape), 1, weights)


def score(config: Config, policy: Policy, log: Log) -> Score:
    data = Logged.of(log, with_logged_actions(log, policy.spaces), policy.gamma).in_blocks()
    helper = helper_config(config.threads, config.fit.engine)
    samples = Resampled.of(data, config.seed)
    returns, unpaid = logged_returns(data)
    logged = returns + unpaid * usual_value(data, policy.gamma)
    by_fqe = fqe.start_values(helper, config.seed, policy, data, samples.rows)
    by_model = neighbours.start_values(policy, data, samples.counts)
    estimate = Estimate.of(samples.means(by_fqe))
    gains = [Estimate.of(samples.means(values - logged)) for values in (by_fqe, by_model)]
    is_cut_short = unpaid.mean() > MOST_UNPAID
    if is_cut_short:
        # What follows the cuts is a guess. One that flatters the policy flatters the logger too.
        logger = neighbours.loggers_start_values(data, samples.counts, policy.gamma)
        gains[1] = gains[1].hull(Estimate.of(samples.means(by_model - logger)))
    coverage = float(_is_covered(helper, data, data.choices(policy), config.data.evidence).mean())
    # Where the log does not show the policy's action, both estimates are guesses.
    size = max(abs(estimate.value), float(np.abs(logged).mean()))
    gain = gains[0].hull(gains[1]).widened((1 - coverage) * size)
    gain = gain.widened(SHARED_ERROR * abs(float(logged.mean()))).stretched_to_half()

    doubts = []
    if coverage < ENOUGH_COVERAGE:
        doubts.append(
            f"The log does not cover the policy's choices: in {1 - coverage:.0%} of its states the "
            "policy takes an action that the log rarely tried there. The estimate may be far off."
        )
    if len(logged) < FEW_EPISODES:
        doubts.append(f"With only {len(logged)} episodes, the interval is rough.")
    warnings = log.report.notes + doubts + _untried(policy, data)
    if estimate.high - estimate.value > 0.25 * size:
        warnings.append(
            "The critics disagree widely, so the policy probably leads to states that the log "
            "does not cover. Log some episodes with this policy."
        )
    if is_cut_short:
        warnings.append(
            "The estimate counts all future steps, but the log's own return stops where its "
            f"episodes were cut, which leaves out {unpaid.mean():.0%} of the discounted time. For "
            "the gain, that time is filled in at the log's average, which gives the log a return "
            f"of {logged.mean():.4g}. If nothing follows an episode's end, mark its last row in a "
            "column terminated."
        )
    return {
        "estimate": estimate.value,
        "interval": [estimate.low, estimate.high],
        "log_return": float(returns.mean()),
        "log_value": float(logged.mean()),
        "gain": gain.value,
        "gain_interval": [gain.low, gain.high],
        "verdict": "unknown" if doubts else gain.verdict,
        "gain_by": {"fqe": gains[0]._asdict(), "model": gains[1]._asdict()},
        "gamma": policy.gamma,
        "coverage": coverage,
        "episodes": len(logged),
        "transitions": len(data.episode),
        "warnings": warnings,
        "notes": log.report.notes,
    }


def logged_returns(data: Logged) -> tuple[np.ndarray, np.ndarray]:
    """From each start: the discounted return, and the discount that is left where the log ends."""
    rows, goes_on = data.rows.at(0), data.goes_on
    steps = zip(rows.reward.tolist(), rows.discount.tolist(), goes_on.tolist(), strict=True)
    total, left, found = 0.0, 1.0, []
    for reward, discount, has_next in reversed(list(steps)):
        total, left = (total, left) if has_next else (0.0, 1.0)
        total, left = reward + discount * total, discount * left
        found.append((total, left))
    returns, unpaid = np.array(found)[::-1][data.starts].T
    return returns, unpaid


def usual_value(data: Logged, gamma: float) -> float:
    """The logged controller's value in an average state of the log."""
    loss = max(1 - data.rows.discount.mean(dtype=float), 1 / horizon(gamma))
    return float(data.rows.reward.mean(dtype=float) / loss)


def _untried(policy: Policy, data: Logged) -> list[str]:
    head = policy.spaces.head
    if isinstance(head, Continuous):
        return []
    untried = [x for at, x in enumerate(head.actions) if at not in data.rows.action]
    return [f"The log does not cover the policy's actions {untried!r:.200}."] if untried else []


def _is_covered(helper: Config, data: Logged, choice: np.ndarray, evidence: int) -> np.ndarray:
    """[N]: whether the log tried actions like the chosen one in states like each row's."""
    if isinstance(data.spaces.head, Continuous):
        return np.square(choice - data.rows.action[0]).mean(1) < NEAR**2
    usual = fit_behaviour(helper, data, RARE, evidence).allowed(data.rows.obs[0])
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
