"""Fills in the settings that depend on others, and checks the combinations."""

import os
import re
from typing import Any

from nfq.config.schema import Config
from nfq.config.words import replace
from nfq.errors import InputError

LEARNING_RATES = {"adam": 6e-3, "rmsprop": 1e-3, "rprop": 1e-2, "sgd": 1.0}
STEPS_PER_ITERATION = 256
ONLINE_STEPS = 100_000
OFFLINE_ITERATIONS = 30
RING_ROWS = 100_000


def resolve(config: Config, has_env_fn: bool = False, has_dataset: bool = False) -> Config:
    """A checked copy with the nulls filled in, but for those left to the machine or the data."""
    config = replace(config, {})  # fields may have been set since they were checked
    env, collect, stop, data = config.env, config.collect, config.stop, config.data
    if has_dataset and data.path is not None:
        raise InputError("Give data.path or dataset=, not both.")
    has_log = has_dataset or data.path is not None
    if env.id is None and not (has_log or has_env_fn):
        env.id = "CartPole-v1"
    if collect.steps is None:
        collect.steps = 0 if has_log else STEPS_PER_ITERATION
    if collect.steps and env.id is None and not has_env_fn:
        raise InputError("collect.steps needs an environment to collect from: set env.id.")
    if not collect.steps and not has_log:
        raise InputError("collect.steps must be at least 1, unless data.path gives a log.")
    if collect.steps and data.reward_fn is not None:
        raise InputError(
            "data.reward_fn would change the logged rewards, but not those of collect.steps. Give "
            "the environment the new reward and log it anew, or leave one of the two out."
        )
    _resolve_fit(config, fixed_batch=not collect.steps)
    if config.eval.every is None:
        config.eval.every = 1 if env.id or has_env_fn else 10  # an estimate takes a fit of its own
    if not (stop.iterations or stop.minutes):
        if not collect.steps:
            stop.iterations = OFFLINE_ITERATIONS
        elif not stop.steps:
            stop.steps = ONLINE_STEPS
    if env.history and data.history and env.history != data.history:
        raise InputError("env.history and data.history are one setting: give one of them.")
    env.history = data.history = env.history or data.history
    if data.path is not None:
        data.path = _absolute(data.path)
    config.init_from = config.init_from and _absolute(config.init_from)
    if not re.fullmatch(r"cpu|cuda(:\d+)?", config.device):
        raise InputError(f"device must be cpu, cuda or cuda:N, not {config.device!r}.")
    return config


def _resolve_fit(config: Config, fixed_batch: bool) -> None:
    """A fixed batch never corrects an overfit with new data, so it gets a smoother network."""
    optimizer = config.optimizer
    if optimizer.lr is None:
        optimizer.lr = LEARNING_RATES[optimizer.name]
        if optimizer.name == "sgd" and not config.fit.scale:  # only its step grows with the values
            optimizer.lr /= 1000
    if optimizer.weight_decay is None:
        # The amounts suit steps of about lr. Those of Rprop and SGD soon become far smaller.
        is_adaptive = optimizer.name in ("adam", "rmsprop")
        optimizer.weight_decay = is_adaptive * (0.3 if fixed_batch else 0.07)
    if config.net.shrink is None:
        config.net.shrink = 0.07 if fixed_batch else 0.15
    if config.fit.slack == "auto":
        # Room above the bound keeps a slope towards safer states, which new data keeps honest.
        config.fit.slack = 0.1 if fixed_batch else 2.0
    if config.fit.batch_size == "auto":
        # Rprop reads only the gradient's signs, and in a small minibatch those are noise.
        config.fit.batch_size = 2048 if optimizer.name == "rprop" else 256 if fixed_batch else 64


def _absolute(path: Any) -> Any:
    """So that a run resumes from any folder."""
    if isinstance(path, list | tuple):
        return [_absolute(item) for item in path]
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"data.path must be a path or a list of paths, not {path!r:.80}.")
    return path if str(path).startswith("minari:") else os.path.abspath(os.path.expanduser(path))
