"""Small fitting problems, shared by the engine tests."""

import numpy as np

from nfq.config import Config, replace
from nfq.config.resolve import Facts, resolve
from nfq.engines.fitter import Fitter
from nfq.methods.choice import build_method
from nfq.replay.rows import empty_rows
from nfq.spaces.continuous import Continuous
from nfq.spaces.enumerated import Enumerated
from nfq.spaces.observations import Spaces

FAST_ENGINES = ["fused", "compiled"]
ENGINES = ["reference", *FAST_ENGINES]

# Textbook fitted Q-iteration, with every stabiliser off.
PLAIN = {
    "net.shrink": 1,
    "net.layer_norm": False,
    "optimizer.weight_decay": 0,
    "fit.steps_per_target": 1,
    "fit.batch_size": None,
    "fit.scale": False,
    "fit.slack": None,
    "fit.average": 0,
    "fit.anneal_steps": 0,
    "fit.advantage": 0,
}


def make_fitter(changes, rows, actions):
    is_continuous = rows.action.ndim == 3
    facts = Facts(
        actions="continuous" if is_continuous else "discrete",
        has_log=changes.get("collect.steps") == 0,
    )
    config = resolve(replace(Config(), changes), facts)
    head = Enumerated(list(range(actions)))
    if is_continuous:
        head = Continuous([-1] * actions, [1] * actions, [actions], ["u"] * actions)
    features, (count, mask_width) = rows.obs.shape[2], rows.mask.shape[1:]
    spaces = Spaces([f"x{at}" for at in range(features)], {}, head)
    fitter = Fitter(config, build_method(config, spaces), spaces, count, mask_width)
    fitter.add(np.arange(config.num_seeds), rows)
    return fitter


def random_rows(seeds, count, features, actions, masked):
    """Episodes that end both ways, so that some next states are shared and some are not."""
    rng = np.random.default_rng(7)
    rows = empty_rows((seeds, count), features, actions * masked)
    rows.obs[:] = 3 + 2 * rng.normal(size=rows.obs.shape)
    rows.next_obs[:] = np.roll(rows.obs, -1, 1)
    cut = rng.random((seeds, count)) < 0.15
    rows.next_obs[cut] = rng.normal(size=(cut.sum(), features))
    rows.action[:] = rng.integers(actions, size=(seeds, count))
    rows.reward[:] = rng.normal(size=(seeds, count))
    rows.discount[:] = 0.9 * (rng.random((seeds, count)) > 0.1)
    if masked:
        rows.mask[:] = rng.random(rows.mask.shape) < 0.5
        np.put_along_axis(rows.mask, rows.action[..., None], True, 2)
        rows.next_mask[:] = np.roll(rows.mask, -1, 1)
        rows.next_mask[rng.random((seeds, count)) < 0.1] = True
    return rows


def random_fitter(settings, count=150, features=5, actions=3, masked=False):
    rows = random_rows(settings.get("num_seeds", 1), count, features, actions, masked)
    if settings.get("actions") == "continuous":
        chance = np.random.default_rng(9).random((*rows.action.shape, actions), np.float32)
        rows = rows._replace(action=2 * chance - 1)
    fitter = make_fitter({"fit.gamma": 0.9, "fit.k": 3, **settings}, rows, actions)
    weights = fitter.learner.params.weights
    # No weight is left at zero, where it would hide the gradients behind it.
    weights += 0.1 * np.random.default_rng(8).normal(size=weights.shape).astype(np.float32)
    fitter.learner.average[:] = weights
    return fitter


def fit(fitter, iterations=1, seeds=None):
    seeds = np.arange(fitter.config.num_seeds) if seeds is None else np.array(seeds)
    return as_table([fitter.fit(seeds, iteration) for iteration in range(iterations)][-1])


def as_table(statistics):
    """For each seed: the first loss, the mean, least and most Q-value, and any other losses."""
    loss, *others = statistics.losses.values()
    return np.c_[loss, statistics.q_mean, statistics.q_min, statistics.q_max, *others]
