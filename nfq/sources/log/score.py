"""How good a policy is by the evidence of a log, and how far to trust that."""

import numpy as np

from nfq.base import seeding
from nfq.config import Config
from nfq.config.schema import DataConfig
from nfq.data import Log
from nfq.policy.policy import Policy
from nfq.replay.scaling import horizon
from nfq.sources.log import confounding, counted, fqe, neighbours
from nfq.sources.log.behaviour import fit_behaviour
from nfq.sources.log.counted_gain import counted_gain
from nfq.sources.log.helper_fits import helper_config
from nfq.sources.log.logged import FEW_EPISODES, Logged, with_logged_actions
from nfq.sources.log.resampling import Resampled
from nfq.sources.log.verdict import ENOUGH_COVERAGE, SAMPLES, SHARED_ERROR, Estimate, Findings
from nfq.spaces.continuous import Continuous
from nfq.spaces.enumerated import Enumerated
from nfq.training.records import Score

RARE = 0.1  # an action's chance in the log, as a share of the likeliest one's, that is too little
ENOUGH_EXAMPLES = 100  # in the whole log, at that chance
NEAR = 0.5  # to the logged action: a quarter of an actuator's range
MOST_UNPAID = 0.05  # share of the discounted time that may lie beyond the episodes' ends unnoted


def score(config: Config, policy: Policy, log: Log) -> Score:
    data = Logged.of(log, with_logged_actions(log, policy.spaces), policy.gamma).in_blocks()
    returns, unpaid = logged_returns(data)
    logged = returns + unpaid * usual_value(data, policy.gamma)
    is_cut_short = unpaid.mean() > MOST_UNPAID
    by_counts = _by_counts(config, policy, data)
    found = by_counts or _by_fits(config, policy, data, logged, is_cut_short)
    estimate, gain, coverage = found.value, found.gain.stretched_to_half(), found.coverage

    doubts = []
    if coverage < ENOUGH_COVERAGE:
        doubts.append(
            f"The log does not cover the policy's choices: in {1 - coverage:.0%} of its states the "
            "policy takes an action that the log rarely tried there. The estimate may be far off."
        )
    if len(logged) < FEW_EPISODES:
        doubts.append(f"With only {len(logged)} episodes, the interval is rough.")
    if gain.verdict == "better" and not (doubts or by_counts):
        helper = helper_config(config.threads, config.fit.engine)
        if confounding.is_confounded(helper, data):
            doubts.append(confounding.DOUBT)
    warnings = log.report.notes + doubts + _untried(policy, data)
    if estimate.high - estimate.value > 0.25 * _size(estimate, logged):
        warnings.append(
            "The estimate is very rough, so the policy probably leads to states that the log "
            "hardly covers. Log some episodes with this policy."
        )
    if is_cut_short:
        warnings.append(
            "The estimate counts all future steps, but the log's own return stops where its "
            f"episodes were cut, which leaves out {unpaid.mean():.0%} of the discounted time. "
            "Filled in at the log's average, that time gives the log a return "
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
        "gain_by": {"fqe": found.by_fqe._asdict(), "model": found.by_model._asdict()},
        "gamma": policy.gamma,
        "coverage": coverage,
        "episodes": len(logged),
        "transitions": len(data.episode),
        "warnings": warnings,
        "notes": log.report.notes,
    }


def _by_counts(config: Config, policy: Policy, data: Logged) -> Findings | None:
    """Where the states recur, and the policy mostly keeps to steps that were counted."""
    if isinstance(data.spaces.head, Continuous):
        return None
    model = counted.count(helper_config(config.threads, config.fit.engine), data, policy.gamma)
    found = model and counted_gain(model, data.choices(policy))
    return found if found and found.coverage >= ENOUGH_COVERAGE else None


def _by_fits(
    config: Config, policy: Policy, data: Logged, logged: np.ndarray, is_cut_short: bool
) -> Findings:
    helper = helper_config(config.threads, config.fit.engine)
    rng = seeding.generator(config.seed, seeding.Purpose.LOG, seeding.LogStream.SCORE)
    samples = Resampled.of(data, rng, SAMPLES)
    values = fqe.start_values(helper, config.seed, policy, data, samples.rows)
    value, by_fqe = Estimate.of(samples.means(values)), Estimate.of(samples.means(values - logged))
    by_model = _by_neighbours(policy, data, samples, logged, is_cut_short)
    coverage = float(_is_covered(helper, data, data.choices(policy), config.data).mean())
    # Where the log does not show the policy's action, both estimates are guesses.
    gain = by_fqe.hull(by_model).widened((1 - coverage) * _size(value, logged))
    gain = gain.widened(SHARED_ERROR * abs(float(logged.mean())))
    return Findings(value, gain, by_fqe, by_model, coverage)


def _size(value: Estimate, logged: np.ndarray) -> float:
    return max(abs(value.value), float(np.abs(logged).mean()))


def _by_neighbours(
    policy: Policy, data: Logged, samples: Resampled, logged: np.ndarray, is_cut_short: bool
) -> Estimate:
    values = neighbours.start_values(policy, data, samples.counts)
    gain = Estimate.of(samples.means(values - logged))
    if not is_cut_short:
        return gain
    # What follows the cuts is a guess. One that flatters the policy flatters the logger too.
    loggers = neighbours.loggers_start_values(data, samples.counts, policy.gamma)
    return gain.hull(Estimate.of(samples.means(values - loggers)))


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
    if not isinstance(head, Enumerated):
        return []
    untried = [x for at, x in enumerate(head.actions) if at not in data.rows.action]
    return [f"The log does not cover the policy's actions {untried!r:.200}."] if untried else []


def _is_covered(helper: Config, data: Logged, choice: np.ndarray, keys: DataConfig) -> np.ndarray:
    """[N]: whether the log tried actions like the chosen one in states like each row's."""
    if isinstance(data.spaces.head, Continuous):
        return np.square(choice - data.rows.action[0]).mean(1) < NEAR**2
    evidence = ENOUGH_EXAMPLES if keys.ensemble else keys.evidence
    usual = fit_behaviour(helper, data, RARE, evidence).allowed(data.rows.obs[0])
    usual &= np.isin(np.arange(usual.shape[1]), data.rows.action)
    return usual[np.arange(len(choice)), choice]
