"""Weighs what was counted against what the ensemble expects, by empirical Bayes.

A network blurs neighbouring states, and a count of a few tries is mostly luck. How far to trust
each is learned from how well they agree over the whole log.
"""

import numpy as np

from nfq.sources.log.counted import CountedModel
from nfq.sources.log.counted_gain import sure_gain
from nfq.sources.log.opinion import Opinion, of_each, usual_actions

CAUTIONS = 0.5, 1, 2, 4  # standard errors
ROUNDS = 20  # of policy iteration
PRIOR_ROUNDS = 10
CHANCES_WEIGHT = 2  # in tries, of the fitted chances of the logger's actions beside their counts
TINY = 1e-12  # a variance, beside that of the outcomes


def improve(model: CountedModel, expected: np.ndarray, chances: np.ndarray) -> Opinion:
    """`expected` are the ensemble's gains, and `chances` the logger's. Both are [states, actions].

    A bold policy may stake all on a few lucky tries, as in a loop that seems to pay. So each degree
    of caution gives one, and the surest gain decides.
    """
    habit = np.where(model.tries, model.tries + CHANCES_WEIGHT * chances.clip(0), 0)
    opinions = [_iterate(model, expected, habit, caution) for caution in CAUTIONS]
    opinions.append(_stay(habit))  # a misleading prior can hold them all below the logger
    return max(opinions, key=lambda opinion: sure_gain(model, opinion.best))


def _stay(habit: np.ndarray) -> Opinion:
    """The logger's favourite action in each state."""
    is_favourite = np.arange(habit.shape[1]) == habit.argmax(1)[:, None]
    gain = np.where(is_favourite, 0, -np.inf)
    return Opinion(gain, np.zeros(habit.shape), usual_actions(habit), caution=0)


def _iterate(
    model: CountedModel, expected: np.ndarray, habit: np.ndarray, caution: float
) -> Opinion:
    """Policy iteration from the logger, in half steps, since whole ones can go round in circles."""
    policy, values = model.logger, model.values(model.logger)
    luck = np.zeros(len(values))  # in the counted outcome of each state's action
    for _ in range(ROUNDS):
        mean, variance = model.outcomes(values)
        believed, doubt = _posterior(mean, variance, model.tries, habit, expected)
        opinion = _opinion(believed, doubt, habit, caution)
        best = opinion.best
        policy = (policy + np.eye(model.actions)[best]) / 2
        luck = (luck + of_each(np.where(model.tries, mean - believed, 0), best)[:, 0]) / 2
        values = model.sweep(policy, values, 1, bonus=-luck)
    return opinion


def _opinion(believed: np.ndarray, doubt: np.ndarray, habit: np.ndarray, caution: float) -> Opinion:
    is_usual = usual_actions(habit)
    best_usual = np.where(is_usual, believed, -np.inf).argmax(1)
    gain = np.where(habit > 0, believed - of_each(believed, best_usual), -np.inf)
    return Opinion(gain, np.sqrt(doubt + of_each(doubt, best_usual)), is_usual, caution)


def _posterior(
    mean: np.ndarray,
    variance: np.ndarray,
    tries: np.ndarray,
    habit: np.ndarray,
    expected: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the variance of each action's value."""
    is_tried, favourite = tries > 0, habit.argmax(1)
    floor = TINY * mean[is_tried].var() + np.finfo(np.float32).tiny
    noise = variance / np.maximum(tries, 1) + floor
    rarity = 1 - habit / np.maximum(of_each(habit, favourite), 1)
    signs = np.stack([rarity, expected - of_each(expected, favourite)], 2)
    others = is_tried & (np.arange(tries.shape[1]) != favourite[:, None])
    if not others.any():
        return mean, noise
    differences = (mean - of_each(mean, favourite))[others]
    their_noise = (noise + of_each(noise, favourite))[others]
    slopes, spread = _fit_prior(signs[others], differences, their_noise)

    prior, spread = signs @ slopes, spread / 2  # a difference has the variance of two values
    weight = np.where(is_tried, 1 / (spread + noise), 0)
    level = ((mean - prior) * weight).sum(1) / np.where(is_tried.any(1), weight.sum(1), 1)
    prior += level[:, None]
    trust = spread * weight
    return prior + trust * (mean - prior), spread * (1 - trust)


def _fit_prior(
    signs: np.ndarray, differences: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, float]:
    """How an action's value beside the favourite's follows from its rarity and the ensemble.

    Returns those two slopes, and the variance that they and the noise leave unexplained.
    """
    spread = float(differences.var() + noise.min())
    for _ in range(PRIOR_ROUNDS):
        weight = 1 / (spread + noise)
        # Until the log shows otherwise, a rare action loses one standard deviation, and the
        # ensemble counts for nothing. Those guesses are good to within as much, and a half.
        guess, precision = np.array([-np.sqrt(spread), 0]), np.array([1 / spread, 4])
        weighted = signs.T * weight
        normal = weighted @ signs + np.diag(precision)
        slopes = np.linalg.solve(normal, weighted @ differences + precision * guess)
        slopes = slopes.clip([-np.inf, 0], [0, 1])
        excess = np.square(differences - signs @ slopes) - noise
        share = np.square(weight / weight.max())
        standard_error = 1 / (weight.max() * np.sqrt(share.sum()))
        spread = float(max(np.average(excess, weights=share), standard_error))
    return slopes, spread
