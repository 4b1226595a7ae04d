"""A policy's gain over the logger in the counted model, with its interval."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from nfq.sources.log.counted import CountedModel
from nfq.sources.log.verdict import Estimate, Findings

STANDARD_ERRORS = 2


class Comparison(NamedTuple):
    """Of a policy with the logger. Each array is [states]."""

    own: np.ndarray  # the values
    loggers: np.ndarray
    occupancy: np.ndarray  # the policy's
    errors: np.ndarray  # each state's part in the standard error of the gain
    own_errors: np.ndarray  # and in that of the policy's value

    @classmethod
    def of(cls, model: CountedModel, policy: np.ndarray) -> "Comparison":
        """The gain is the sum, over the policy's time, of its advantages under the logger."""
        own, loggers = model.values(policy), model.values(model.logger)
        occupancy = model.occupancy(policy)
        variance = np.maximum(model.outcomes(own).variance, model.outcomes(loggers).variance)
        noise = np.where(model.tries, variance / np.maximum(model.tries, 1), 0)
        errors = occupancy * np.sqrt((np.square(policy - model.logger) * noise).sum(1))
        own_errors = occupancy * np.sqrt((np.square(policy) * noise).sum(1))
        return cls(own, loggers, occupancy, errors, own_errors)


def sure_gain(model: CountedModel, best: np.ndarray) -> float:
    """That of taking an action in each state, less its standard error."""
    found = Comparison.of(model, np.eye(model.actions)[best])
    gain = np.average(found.own - found.loggers, weights=model.starts)
    return float(gain - np.linalg.norm(found.errors))


def counted_gain(model: CountedModel, choices: np.ndarray) -> Findings:
    """`choices` are the policy's, for each row of the log."""
    policy = np.zeros(model.tries.shape)
    np.add.at(policy, (model.graph.node_of_step, choices), 1)
    policy /= np.maximum(model.visits, 1)[:, None]
    own, loggers, occupancy, errors, own_errors = Comparison.of(model, policy)
    luck = np.array([_luck(tried) for tried in np.count_nonzero(model.tries, 1)])

    # What was never tried may end as badly, or as well, as anything that the log shows.
    untried = occupancy * (1 - np.where(model.tries, policy, 0).sum(1))
    rewards = (model.logger * model.reward).sum(1)[model.visits > 0]
    worst = min(own.min(), model.horizon * rewards.min())
    loss = _at_most_once(untried, own - worst)
    windfall = _at_most_once(untried, own.max() - own)

    def estimate(at_states: np.ndarray, errors: np.ndarray) -> Estimate:
        mean = float(np.average(at_states, weights=model.starts))
        variety = np.average(np.square(at_states - mean), weights=model.starts) / model.starts.sum()
        margin = STANDARD_ERRORS * float(np.sqrt(np.square(errors).sum() + variety))
        low = mean - margin - float(errors @ luck) - loss
        return Estimate(mean, low, mean + margin + windfall)

    # With a table for its network, fitted Q evaluation is this same model.
    gain, coverage = estimate(own - loggers, errors), 1 - float(untried.sum() / occupancy.sum())
    return Findings(estimate(own, own_errors), gain, gain, gain, coverage)


def _luck(actions: int) -> float:
    """By how many standard errors the luckiest of so many equal actions beats their mean.

    A policy that was learned from this log may have picked that one in each state, and luck adds
    up over the states where errors would cancel. The expected maximum is Blom's (1958).
    """
    if actions < 2:
        return 0
    return NormalDist().inv_cdf((actions - 0.375) / (actions + 0.25)) / math.sqrt(1 - 1 / actions)


def _at_most_once(times: np.ndarray, change: np.ndarray) -> float:
    """The mean change to the return, from steps that each decide the whole rest of it."""
    return float(times @ change / max(times.sum(), 1))
