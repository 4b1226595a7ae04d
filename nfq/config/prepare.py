"""Settles what a run learns from, and refuses keys that do not go together."""

import dataclasses
import os
import re

from nfq.base.errors import InputError
from nfq.config.keys import replace
from nfq.config.schema import Config, EnvConfig, EvalEnvConfig, PlantConfig


def prepare(config: Config, has_env_fn: bool = False, has_dataset: bool = False) -> Config:
    """A checked copy, with its environment, its log and its budget settled."""
    config = replace(config, {})  # fields may have been set since they were checked
    env, data = config.env, config.data
    if has_dataset and data.path is not None:
        raise InputError("Give data.path or dataset=, not both.")
    has_log = has_dataset or data.path is not None
    if config.plant != PlantConfig():
        _check_plant(config, has_log, has_env_fn)
    elif env.id is None and not (has_log or has_env_fn):
        env.id = "CartPole-v1"

    collects = does_collect(config, has_log)
    needs_env = collects and not config.plant.track
    if needs_env and env.id is None and not has_env_fn:
        raise InputError("collect.steps needs an environment to collect from: set env.id.")
    if not collects and not has_log:
        raise InputError("collect.steps must be at least 1, unless data.path gives a log.")
    if needs_env and data.reward_fn is not None:
        raise InputError(
            "data.reward_fn would change the logged rewards, but not those of collect.steps. Give "
            "the environment the new reward and log it anew, or leave one of the two out."
        )

    if has_log and config.net.conv and not config.net.module:
        raise InputError("net=cnn takes images from an environment, and cannot use a log.")
    if config.net.paper and (config.net.conv or config.net.module):
        raise InputError("net.paper is a dense network. Leave out net=cnn and net.module.")
    if config.net.paper and config.fit.method:
        raise InputError("net.paper is a method of its own. Leave out fit.method.")
    if data.ensemble == 1:
        raise InputError("data.ensemble needs at least 2 networks to compare, or 0 for none.")
    if env.single:
        if config.num_seeds > 1:
            raise InputError("With env.single, seeds cannot run side by side. Set num_seeds=1.")
        config.collect.num_envs = 1
        config.collect.workers = 0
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


def _check_plant(config: Config, has_log: bool, has_env_fn: bool) -> None:
    if not config.plant.track:
        raise InputError(
            "The keys under plant need plant.track, as in plant.track={level:level_sp}."
        )
    if not has_log:
        raise InputError("plant.track needs the plant's log. Name it with data.path.")
    conflicts = {
        "an environment": has_env_fn or config.env.id or config.eval.env != EvalEnvConfig(),
        "env.single": config.env.single,
        "data.history": config.data.history or config.env.history,
        "actions=discrete": config.actions == "discrete",
        "collect.steps=0": config.collect.steps == 0,
    }
    for name, is_set in conflicts.items():
        if is_set:
            raise InputError(
                f"Leave out {name}. With plant.track, a continuous controller with its own history "
                "is trained in a model of the plant."
            )


def evaluation_env(config: Config) -> EnvConfig:
    """`env`, with the changes of `eval.env`. Another id does not take the old one's arguments."""
    env, changes = config.env, config.eval.env
    inherited = env.kwargs if changes.id in (None, env.id) else {}
    return dataclasses.replace(
        env,
        id=env.id if changes.id is None else changes.id,
        kwargs=inherited | changes.kwargs,
        wrappers=env.wrappers if changes.wrappers is None else changes.wrappers,
    )


def does_collect(config: Config, has_log: bool) -> bool:
    if config.plant.track:
        return True
    return not has_log if config.collect.steps is None else config.collect.steps > 0


def _absolute(path: object) -> object:
    """So that a run resumes from any folder."""
    if isinstance(path, list | tuple):
        return [_absolute(item) for item in path]
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"data.path must be a path or a list of paths, not {path!r:.80}.")
    return path if str(path).startswith("minari:") else os.path.abspath(os.path.expanduser(path))
