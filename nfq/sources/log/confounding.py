"""Looks for a logger that acted on something which the states lack, and which matters.

An action then seems good only because it was taken when that hidden thing was right for it. Both
estimates of a gain fall for this alike. What persists shows in the step before; the rest cannot
be seen in a log at all.
"""

import numpy as np

from nfq.base import seeding
from nfq.config import Config, replace
from nfq.networks.network import forward_one
from nfq.sources.log import regression
from nfq.sources.log.helper_fits import SHARP
from nfq.sources.log.logged import Logged

FEWEST_ROWS, MOST_ROWS = 500, 20_000
ITERATIONS = 40
OUTLIER = 4  # standard deviations
# What the step before must explain, beyond the state. Below these, two fits differ by chance.
OF_ACTIONS = 0.2  # as a share of what the state leaves unexplained
OF_OUTCOMES = 0.01  # as a share of any one outcome's variance
STANDARD_ERRORS = 3

DOUBT = (
    "The step before foretells both the logged actions and their results better than the state "
    "does. So the logged controller knew something that the state lacks, and a policy may get the "
    "credit for it. Log what it acted on, or train with a longer data.history."
)


def is_confounded(helper: Config, data: Logged) -> bool:
    """A logger that only holds its actions passes, since their results follow from the state."""
    rows = data.rows.at(0)
    now = np.flatnonzero(data.follows & np.roll(rows.discount > 0, -1)) + 1
    now = now[:: len(now) // MOST_ROWS + 1]
    if len(now) < FEWEST_ROWS:
        return False
    actions = data.spaces.head.as_features(rows.action).astype(np.float32)
    step_before = np.c_[rows.obs[now] - rows.obs[now - 1], actions[now - 1]]

    def errors(inputs: np.ndarray, targets: np.ndarray) -> list[np.ndarray]:
        """Without the step before, and with it."""
        return [_errors(helper, x, targets) for x in (inputs, np.c_[inputs, step_before])]

    without, with_it = errors(rows.obs[now], actions[now])
    if with_it.sum() >= (1 - OF_ACTIONS) * without.sum():
        return False
    outcomes = np.c_[rows.next_obs[now] - rows.obs[now], rows.reward[now]]
    outcomes = outcomes[:, outcomes.std(0) > 0]
    if not outcomes.size:
        return False
    outcomes = ((outcomes - outcomes.mean(0)) / outcomes.std(0)).clip(-OUTLIER, OUTLIER)
    without, with_it = errors(np.c_[rows.obs[now], actions[now]], outcomes)
    gains = (without - with_it).T
    return any(x.mean() > OF_OUTCOMES and regression.is_gain(x, STANDARD_ERRORS) for x in gains)


def _errors(helper: Config, inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """[rows kept from the fit, targets]: the squared errors, when their sum was lowest."""
    rng = seeding.generator(0, seeding.Purpose.LOG, seeding.LogStream.CONFOUNDING)
    checked, fitted = regression.split(rng, len(inputs))
    row, output = regression.pairs(len(fitted), targets.shape[1], rng)
    size = np.abs(targets).max() or 1
    spaces = regression.plain_spaces(inputs.shape[1], targets.shape[1])
    parts = inputs[fitted[row]], output, targets[fitted[row], output] / size
    network, fits = regression.regress(replace(helper, SHARP), spaces, *parts, ITERATIONS)
    guesses = (size * forward_one(network, params, inputs[checked]) for params in fits)
    return min((np.square(guess - targets[checked]) for guess in guesses), key=np.sum)
