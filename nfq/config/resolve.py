"""From what was asked to what is run.

`prepare` settles what the run learns from. Once that is loaded, `resolve` gives the `Settings`,
and `fill_in` writes its choices into the config that the run saves.
"""

import math
import os
import re
from dataclasses import dataclass
from typing import TypeVar

from nfq.base.errors import InputError
from nfq.config.keys import replace
from nfq.config.schema import Config
from nfq.config.settings import (
    WHOLE_BUFFER,
    CollectSettings,
    DataSettings,
    EvalSettings,
    FitSettings,
    Initialisation,
    NetSettings,
    OptimizerSettings,
    Settings,
    StopSettings,
)

LEARNING_RATES = {"adam": 6e-3, "rmsprop": 1e-3, "rprop": 1e-2, "sgd": 1.0}
STEPS_PER_ITERATION = 256
ONLINE_STEPS = 100_000
OFFLINE_ITERATIONS = 30

T = TypeVar("T")


@dataclass(frozen=True)
class Facts:
    """What the settings depend on, beside the config."""

    has_env: bool = False
    has_log: bool = False
    has_action_mask: bool = False
    threshold: float | None = None
    time_limit: int | None = None


def prepare(config: Config, has_env_fn: bool = False, has_dataset: bool = False) -> Config:
    """A checked copy, with its environment, its log and its budget settled."""
    config = replace(config, {})  # fields may have been set since they were checked
    env, stop, data = config.env, config.stop, config.data
    if has_dataset and data.path is not None:
        raise InputError("Give data.path or dataset=, not both.")
    has_log = has_dataset or data.path is not None
    if env.id is None and not (has_log or has_env_fn):
        env.id = "CartPole-v1"

    collects = _steps_per_iteration(config, has_log) > 0
    if collects and env.id is None and not has_env_fn:
        raise InputError("collect.steps needs an environment to collect from: set env.id.")
    if not collects and not has_log:
        raise InputError("collect.steps must be at least 1, unless data.path gives a log.")
    if collects and data.reward_fn is not None:
        raise InputError(
            "data.reward_fn would change the logged rewards, but not those of collect.steps. Give "
            "the environment the new reward and log it anew, or leave one of the two out."
        )
    if not (stop.iterations or stop.minutes):
        if collects:
            stop.steps = _given(stop.steps, ONLINE_STEPS)
        else:
            stop.iterations = OFFLINE_ITERATIONS

    if env.history and data.history and env.history != data.history:
        raise InputError("env.history and data.history are one setting: give one of them.")
    env.history = data.history = max(env.history, data.history)
    if data.path is not None:
        data.path = _absolute(data.path)
    if config.init_from:
        config.init_from = os.path.abspath(os.path.expanduser(config.init_from))
    if not re.fullmatch(r"cpu|cuda(:\d+)?", config.device):
        raise InputError(f"device must be cpu, cuda or cuda:N, not {config.device!r}.")
    return config


def resolve(config: Config, facts: Facts) -> Settings:
    steps = _steps_per_iteration(config, facts.has_log)
    # A fixed batch never corrects an overfit with new data, so it gets a smoother network.
    is_fixed_batch = steps == 0
    collect = config.collect
    return Settings(
        net=_net(config, is_fixed_batch),
        optimizer=_optimizer(config, is_fixed_batch),
        fit=_fit(config, facts, is_fixed_batch),
        collect=CollectSettings(
            steps=steps,
            num_envs=collect.num_envs,
            epsilon=collect.epsilon,
            epsilon_steps=collect.epsilon_steps,
            hold=collect.hold,
            search=collect.search,
            workers=collect.workers if isinstance(collect.workers, int) else "auto",
            timeout=collect.timeout,
        ),
        eval=EvalSettings(
            # With no environment, an estimate takes a fit of its own.
            every=_given(config.eval.every, 1 if facts.has_env else 10),
            episodes=config.eval.episodes,
            max_steps=facts.time_limit or config.eval.max_steps,
        ),
        stop=_stop(config, facts, steps),
        data=DataSettings(config.data.history, config.data.holdout, config.data.support),
        capacity=config.buffer.capacity or "auto",
        seed=config.seed,
        num_seeds=config.num_seeds,
        device=config.device,
        threads=config.threads or "auto",
        warm_start=bool(config.init_from),
        checkpoint_seconds=config.checkpoint_seconds,
        profile=config.profile,
    )


def fill_in(config: Config, settings: Settings) -> Config:
    """The config that gives these settings whatever the defaults are, or later become."""
    fit = settings.fit
    chosen = {
        "net.shrink": settings.net.shrink,
        "optimizer.lr": settings.optimizer.lr,
        "optimizer.weight_decay": settings.optimizer.weight_decay,
        "fit.batch_size": None if fit.batch_size == WHOLE_BUFFER else fit.batch_size,
        "fit.slack": None if fit.slack == math.inf else fit.slack,
        "fit.advantage": fit.advantage,
        "collect.steps": settings.collect.steps,
        "eval.every": settings.eval.every,
    }
    return replace(config, chosen)


def _given(value: T | None, default: T) -> T:
    return default if value is None else value


def _steps_per_iteration(config: Config, has_log: bool) -> int:
    return _given(config.collect.steps, 0 if has_log else STEPS_PER_ITERATION)


def _net(config: Config, is_fixed_batch: bool) -> NetSettings:
    net = config.net
    initialisation: Initialisation = "fan_in"
    if net.paper:
        initialisation = "fixed"
    elif config.fit.scale:
        initialisation = "small_output"
    return NetSettings(
        hidden=tuple(net.hidden),
        activation=net.activation,
        shrink=_given(net.shrink, 0.07 if is_fixed_batch else 0.15),
        action_is_input=net.paper,
        sigmoid_output=net.paper,
        initialisation=initialisation,
    )


def _optimizer(config: Config, is_fixed_batch: bool) -> OptimizerSettings:
    optimizer = config.optimizer
    lr = LEARNING_RATES[optimizer.name]
    if optimizer.name == "sgd" and not config.fit.scale:  # only its step grows with the values
        lr /= 1000
    weight_decay = 0.0
    # The amounts suit steps of about lr. Those of Rprop and SGD soon become far smaller.
    if optimizer.name in ("adam", "rmsprop"):
        weight_decay = 0.3 if is_fixed_batch else 0.07
    return OptimizerSettings(
        name=optimizer.name,
        lr=_given(optimizer.lr, lr),
        weight_decay=_given(optimizer.weight_decay, weight_decay),
    )


def _fit(config: Config, facts: Facts, is_fixed_batch: bool) -> FitSettings:
    fit = config.fit
    return FitSettings(
        k=fit.k,
        steps_per_target=fit.steps_per_target,
        batch_size=_batch_size(config, is_fixed_batch),
        gamma=fit.gamma,
        engine=fit.engine,
        scale_inputs=fit.scale,
        scale_values=fit.scale and not config.net.paper,  # a sigmoid has a range of its own
        value_range=fit.value_range,
        slack=_slack(config, is_fixed_batch),
        average=fit.average,
        anneal_steps=fit.anneal_steps or math.inf,
        # Undoing it takes the best allowed value, and `Policy.q_values` is given no mask.
        advantage=0.0 if facts.has_action_mask else fit.advantage,
        n_step=fit.n_step,
        hint_rows=fit.hint_rows,
        cuda_graph=fit.cuda_graph,
        new_network_for_each_target=config.net.paper,
    )


def _batch_size(config: Config, is_fixed_batch: bool) -> int:
    if not isinstance(config.fit.batch_size, str):
        return _given(config.fit.batch_size, WHOLE_BUFFER)
    # Rprop reads only the gradient's signs, and in a small minibatch those are noise.
    if config.optimizer.name == "rprop":
        return 2048
    return 256 if is_fixed_batch else 64


def _slack(config: Config, is_fixed_batch: bool) -> float:
    if not isinstance(config.fit.slack, str):
        return _given(config.fit.slack, math.inf)
    # Room above the bound keeps a slope towards safer states, which new data keeps honest.
    return 0.1 if is_fixed_batch else 2.0


def _stop(config: Config, facts: Facts, steps_per_iteration: int) -> StopSettings:
    stop = config.stop
    iterations = stop.iterations or math.inf
    if stop.steps and steps_per_iteration:
        iterations = min(iterations, math.ceil(stop.steps / steps_per_iteration))
    return StopSettings(
        iterations=iterations,
        seconds=60 * (stop.minutes or math.inf),
        solved=stop.solved,
        threshold=_given(stop.reward, _given(facts.threshold, math.inf)),
    )


def _absolute(path: object) -> object:
    """So that a run resumes from any folder."""
    if isinstance(path, list | tuple):
        return [_absolute(item) for item in path]
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"data.path must be a path or a list of paths, not {path!r:.80}.")
    return path if str(path).startswith("minari:") else os.path.abspath(os.path.expanduser(path))
