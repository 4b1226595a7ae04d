"""Plain regression on the engines: the values of a one-step task are its rewards."""

from collections.abc import Iterator

import numpy as np

from nfq.config import Config, replace
from nfq.networks.network import Network, Params, forward_one
from nfq.replay.rows import empty_rows
from nfq.sources.log.helper_fits import iterate, make_fitter
from nfq.spaces.enumerated import Enumerated
from nfq.spaces.observations import Spaces

MOST_ROWS = 1_000_000
MOST_CHECKED_ROWS = 5000
FORETELLING_ITERATIONS = 30

_RECIPE = {
    "seed": 0,
    "fit.gamma": 0,
    "fit.k": 100,
    "fit.steps_per_target": 1,
    "fit.batch_size": 256,
    "optimizer.weight_decay": 0.05,
}


def regress(
    helper: Config,
    spaces: Spaces,
    obs: np.ndarray,
    output: np.ndarray,
    target: np.ndarray,
    iterations: int,
) -> tuple[Network, Iterator[Params]]:
    """Fit one output for each row. With targets that reach 1 in size, the outputs are unscaled."""
    rows = empty_rows((1, len(obs)), obs.shape[1], 0)
    rows.obs[0], rows.action[0], rows.reward[0] = obs, output, target
    fitter = make_fitter(replace(helper, _RECIPE), spaces, rows, rows)
    return fitter.network, iterate(fitter, iterations)


def plain_spaces(inputs: int, outputs: int) -> Spaces:
    return Spaces(list(map(str, range(inputs))), {}, Enumerated(list(range(outputs))))


def pairs(states: int, actions: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each state with each action, or a sample of those pairs."""
    numbers = np.arange(min(states * actions, MOST_ROWS))
    if len(numbers) < states * actions:
        numbers = rng.integers(states * actions, size=len(numbers))
    return np.divmod(numbers, actions)


def split(rng: np.random.Generator, count: int) -> list[np.ndarray]:
    """The rows that check a fit, and those that make it."""
    return np.split(rng.permutation(count), [min(count // 5, MOST_CHECKED_ROWS)])


def is_gain(gains: np.ndarray, standard_errors: float) -> bool:
    return bool(gains.sum() > standard_errors * np.sqrt(np.square(gains).sum()))


def can_foretell(
    helper: Config,
    obs: np.ndarray,
    action: np.ndarray,
    surprise: np.ndarray,
    rng: np.random.Generator,
) -> bool:
    """Whether a row's state and action say anything about a figure whose mean is 0."""
    if not surprise.any():
        return False
    target = surprise / np.abs(surprise).max()
    checked, fitted = split(rng, len(obs))
    spaces = plain_spaces(obs.shape[1], int(action.max()) + 1)
    parts = obs[fitted], action[fitted], target[fitted]
    network, fits = regress(helper, spaces, *parts, FORETELLING_ITERATIONS)
    for params in fits:
        outputs = forward_one(network, params, obs[checked])
        guess = outputs[np.arange(len(checked)), action[checked]]
        gains = np.square(target[checked]) - np.square(target[checked] - guess)
        if is_gain(gains, 3):
            return True
    return False
