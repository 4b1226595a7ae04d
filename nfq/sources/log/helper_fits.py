"""The small fits that serve to judge a policy or a log, with a recipe of their own."""

from collections.abc import Iterator

import numpy as np

from nfq.config import Config, replace
from nfq.config.resolve import Facts, resolve
from nfq.engines.fitter import Fitter
from nfq.methods.q_learning import QLearning
from nfq.networks.network import Params
from nfq.replay.rows import Rows
from nfq.spaces.observations import Spaces

# An estimate must not depend on how the policy was trained.
_RECIPE = {
    "net.hidden": [32, 32],
    "net.activation": "relu",
    "net.shrink": 1,
    "net.layer_norm": False,
    "fit.target": "current",
    "optimizer.lr": 3e-3,
    "optimizer.weight_decay": 0,
    "fit.batch_size": 128,
    "fit.value_range": 1,
    "fit.slack": 0,  # unbounded, an off-policy evaluation often diverges
    "fit.advantage": 0,
    "fit.average": 0.98,
    "fit.anneal_steps": 2000,
}
# A policy may change from one state to the next, which the helpers' own network would blur.
SHARP = {"net.hidden": [64, 64], "net.layer_norm": True, "optimizer.lr": 0.01}


def helper_config(threads: int | None, engine: str) -> Config:
    """The recipe for these fits. They are too small to gain from a GPU."""
    return replace(Config(), _RECIPE | _place(threads, engine))


def members_config(run: Config) -> Config:
    """For the guard's ensemble: copies of the run's own network, as far as that is a plain one."""
    changes = {
        "seed": 0,
        "num_seeds": run.data.ensemble,
        "device": "cpu",
        "net.module": None,
        "net.conv": None,
        "net.paper": False,
        "fit.method": None,
        "fit.precision": "float32",
        "profile": False,
    }
    return replace(run, changes | _place(run.threads, run.fit.engine))


def _place(threads: int | None, engine: str) -> dict[str, object]:
    return {"threads": threads, "fit.engine": "auto" if engine == "reference" else engine}


def make_fitter(
    config: Config, spaces: Spaces, rows: Rows[np.ndarray], steps: Rows[np.ndarray]
) -> Fitter:
    """A network for each seed of `rows`. The scales come from `steps`, rows of one step each."""
    num_seeds, count, mask_width = rows.mask.shape
    config = resolve(replace(config, {"num_seeds": num_seeds}), Facts(has_log=True))
    fitter = Fitter(config, QLearning.build(config, spaces), spaces, count, mask_width)
    fitter.scaler.add(np.arange(num_seeds), steps)
    fitter.buffer.add(np.arange(num_seeds), rows)
    return fitter


def iterate(fitter: Fitter, iterations: int) -> Iterator[Params]:
    positions = np.arange(fitter.config.num_seeds)
    for iteration in range(iterations):
        fitter.fit(positions, iteration)
        yield fitter.averaged.take(positions)
