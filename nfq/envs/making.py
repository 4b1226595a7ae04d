"""From an id and a list of wrappers to a function that makes the environment."""

import functools
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from nfq.base.errors import InputError, explain
from nfq.base.imports import import_from_user
from nfq.config import EnvConfig
from nfq.envs.base import EnvFn
from nfq.envs.games import register_game
from nfq.envs.statistics import keep_true_rewards

Wrapper = Callable[[gym.Env], gym.Env]


def env_maker(config: EnvConfig, env_fn: EnvFn | None) -> EnvFn:
    # The wrappers come first, since importing their library may be what registers the id.
    wrappers = [_load_wrapper(entry) for entry in config.wrappers]
    if env_fn is None:
        env_fn = _from_id(str(config.id), config.kwargs)
    elif not callable(env_fn):
        raise InputError(
            f"env_fn must be a function that makes a new environment, not {env_fn!r:.80}. "
            "Give env_fn=lambda: gymnasium.make(...), or the environment's class."
        )
    return functools.partial(_make_wrapped, env_fn, wrappers, config.running_statistics)


def _from_id(env_id: str, kwargs: dict[str, Any]) -> EnvFn:
    module, _, name = env_id.rpartition(":")
    if not module:
        register_game(name)
    kwargs = {"disable_env_checker": True, **kwargs}
    if module:
        import_from_user(f"{module}:")
        return functools.partial(gym.make, f"{module}:{name}", **kwargs)
    # The spec rather than the id, since a worker has not run the code that registered it.
    return functools.partial(gym.make, gym.registry.get(name, name), **kwargs)


def _make_wrapped(env_fn: EnvFn, wrappers: list[Wrapper], running_statistics: bool) -> gym.Env:
    env = _checked(env_fn(), "env_fn")
    for number, wrapper in enumerate(wrappers, 1):
        name = f"Wrapper {number} in the list"
        try:
            env = _checked(wrapper(env), name)
        except Exception as error:
            env.close()
            raise InputError(f"{name} failed: {explain(error):.600}") from error
    if not running_statistics:
        keep_true_rewards(env)
    return env


def _checked(env: object, source: str) -> gym.Env:
    if isinstance(env, gym.vector.VectorEnv):
        raise InputError(
            f"{source} returned a vector environment. Return a single one, as gymnasium.make "
            "does: nfq runs collect.num_envs of them side by side."
        )
    if not isinstance(env, gym.Env):
        raise InputError(f"{source} must return a gymnasium.Env, but it returned {env!r:.80}.")
    return env


def _load_wrapper(entry: object) -> Wrapper:
    arguments = dict(entry) if isinstance(entry, Mapping) else {"_target_": entry}
    target = arguments.pop("_target_", None)
    arguments.pop("_partial_", None)  # as Hydra's users write it; every wrapper is one
    try:
        wrapper = import_from_user(target) if isinstance(target, str) else target
        if not callable(wrapper):
            raise InputError("It must be a class's dotted path, or a mapping with one as _target_.")
        parameters = inspect.signature(wrapper).parameters
        for name, value in arguments.items():
            annotation = parameters[name].annotation if name in parameters else None
            arguments[name] = _argument(value, str(annotation))
    except Exception as error:
        raise InputError(f"Cannot load the wrapper {entry!r:.200}: {error}") from None
    return functools.partial(wrapper, **arguments)


def _argument(value: object, annotation: str) -> object:
    """YAML has only lists, where a wrapper may ask for an array, a tuple or any other object."""
    if isinstance(value, Mapping) and "_target_" in value:
        from hydra.utils import instantiate

        return instantiate(value, _convert_="all")
    if isinstance(value, list):
        if re.search("ndarray", annotation, re.IGNORECASE):
            return np.array(value)
        if re.match(r"(typing\.|<class ')?tuple", annotation, re.IGNORECASE):
            return tuple(value)
    return value
