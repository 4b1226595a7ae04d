"""Makes a log's guard: finds the action to take in each state, and teaches a network that."""

from typing import NamedTuple

import numpy as np

from nfq.base import seeding
from nfq.config import Config, replace
from nfq.policy.guard import Guard
from nfq.replay.scaling import horizon
from nfq.sources.log import counted, posterior, regression
from nfq.sources.log.behaviour import fit_behaviour
from nfq.sources.log.ensemble import Ensemble, fit_ensemble
from nfq.sources.log.helper_fits import SHARP, helper_config, members_config
from nfq.sources.log.logged import FEW_EPISODES, Logged
from nfq.spaces.observations import Spaces

SUPPORT = 0.8  # the least output that passes, as a share of the highest. The best action's is 1.
SECOND_BEST = 0.2  # the output for a usual action, which decides where a mask bars the best one
ITERATIONS, CHECK_EVERY = 60, 5
MOST_CHECKED_STATES = 5000
USUAL_REPEATS = 10  # of a counted state, so that rare ones can have fewer
NOISY_COPIES = 10  # of each repeat


class Lessons(NamedTuple):
    states: np.ndarray
    mask: np.ndarray  # [states, actions]
    is_usual: np.ndarray  # [states, actions]
    best: np.ndarray  # [states]
    repeats: np.ndarray  # [states], how much each one matters


def make_guard(config: Config, data: Logged) -> Guard:
    helper = helper_config(config.threads, config.fit.engine)
    if not config.data.ensemble:
        return fit_behaviour(helper, data, config.data.support, config.data.evidence)
    sharp = replace(helper, SHARP)
    behaviour = fit_behaviour(sharp, data, support=0, evidence=0)
    ensemble, sample = fit_ensemble(members_config(config), data, behaviour)
    model = counted.count(helper, data, config.fit.gamma)
    if model:
        lessons = _by_counts(data, model, ensemble)
    else:
        lessons = _by_ensemble(data, sample, ensemble, config.fit.gamma)
    return teach(sharp, data.spaces, lessons)


def _by_ensemble(data: Logged, sample: np.ndarray, ensemble: Ensemble, gamma: float) -> Lessons:
    numbers, repeats = np.unique(sample, return_counts=True)
    rows = data.with_masks().at(0, numbers)
    opinion = ensemble.opinion(rows.obs, rows.mask)
    # Nearly every resample holds the same few events, so the members would agree on their luck.
    if _telling_episodes(data, gamma) < FEW_EPISODES:
        opinion = opinion._replace(error=np.full(opinion.error.shape, np.inf))
    return Lessons(rows.obs, rows.mask, opinion.is_usual, opinion.best, repeats)


def _telling_episodes(data: Logged, gamma: float) -> float:
    """The effective number of episodes (Kish, 1965) in which anything but the usual reward came."""
    rows = data.rows.at(0)
    usual = float(np.median(rows.reward))
    expected = np.where(rows.discount == 0, horizon(gamma) * usual, usual)  # an ending forgoes it
    weights = np.bincount(data.episode, np.square(rows.reward - expected))
    return float(weights.sum() ** 2 / np.square(weights).sum()) if weights.any() else 0


def _by_counts(data: Logged, model: counted.CountedModel, ensemble: Ensemble) -> Lessons:
    every_action = np.ones(model.tries.shape, bool)
    expected = ensemble.opinion(model.states, every_action).gain.astype(float)
    opinion = posterior.improve(model, expected, ensemble.chances(model.states))
    # A state matters as far as the logger, or the policy, is ever in it.
    occupancy = model.occupancy(np.eye(model.actions)[opinion.best])
    share = np.maximum(model.visits / model.visits.sum(), occupancy / occupancy.sum())
    repeats = np.ceil(USUAL_REPEATS * np.sqrt(share * len(share))).astype(int)
    columns = model.states, every_action, opinion.is_usual, opinion.best, repeats
    lessons = Lessons(*(column[model.visits > 0] for column in columns))
    noise = data.rows.obs[0] - model.states[model.graph.node_of_step]
    return _with_noise(lessons, noise) if noise.any() else lessons


def _with_noise(lessons: Lessons, noise: np.ndarray) -> Lessons:
    """The guard will see readings, so it learns each state with the noise of many logged ones."""
    rng = seeding.generator(0, seeding.Purpose.LOG, seeding.LogStream.NOISY_LESSONS)
    drawn = np.repeat(np.arange(len(lessons.states)), NOISY_COPIES * lessons.repeats)
    copies = Lessons(*(column[drawn] for column in lessons))
    readings = copies.states + rng.choice(noise, len(drawn))
    return copies._replace(states=readings, repeats=np.ones(len(drawn), int))


def teach(helper: Config, spaces: Spaces, lessons: Lessons) -> Guard:
    """It stops once the guard has them all right."""
    is_best = lessons.best[:, None] == np.arange(spaces.head.width)
    outputs = np.maximum(is_best, SECOND_BEST * lessons.is_usual)
    drawn = np.repeat(np.arange(len(lessons.states)), lessons.repeats)
    rng = seeding.generator(0, seeding.Purpose.LOG, seeding.LogStream.GUARD)
    row, action = regression.pairs(len(drawn), spaces.head.width, rng)
    is_allowed = lessons.mask[drawn[row], action]
    state, action = drawn[row[is_allowed]], action[is_allowed]
    parts = lessons.states[state], action, outputs[state, action]
    network, fits = regression.regress(helper, spaces, *parts, ITERATIONS)
    checked = slice(None, None, len(lessons.states) // MOST_CHECKED_STATES + 1)
    for done, params in enumerate(fits, 1):
        guard = Guard(network, params, SUPPORT, enough=1.0)
        if done % CHECK_EVERY == 0:
            allowed = guard.allowed(lessons.states[checked], lessons.mask[checked])
            if np.array_equal(allowed, is_best[checked]):
                break
    return guard
