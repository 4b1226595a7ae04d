"""From an id or a function to a described task, and from that to a batch of environments."""

import contextlib
import functools
import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from nfq.base.errors import InputError, explain
from nfq.base.imports import import_users_module
from nfq.base.machine import cores
from nfq.config import EnvConfig
from nfq.envs.base import Envs
from nfq.envs.classic import COPIES
from nfq.envs.describe import describe
from nfq.envs.dynamics import Dynamics, NativeEnvs
from nfq.envs.registered import PaperEnv
from nfq.envs.serial import SerialEnvs, close_env
from nfq.model.spaces import Spaces

EnvFn = Callable[[], gym.Env]

# What workers must save in one batched step to be worth their messages and their start.
WORKERS_PAY_FROM = 400e-6


@dataclass
class Task:
    make: EnvFn
    spaces: Spaces
    mask_width: int  # the number of actions if the environment gives an action_mask, else 0
    threshold: float | None
    time_limit: int | None
    dynamics: Dynamics | None  # set where the task can be stepped as a batch

    def is_batched(self, workers: int | str) -> bool:
        return self.dynamics is not None and workers in ("auto", 0)

    def open(
        self, slots: int, busy: int = 1, workers: int | str = 0, timeout: float = 60
    ) -> tuple[Envs, str]:
        """Environments, of which `busy` are usually stepped together, and how they are run."""
        if self.dynamics and self.is_batched(workers):
            return NativeEnvs(self.dynamics, slots, self.time_limit), "batched"
        serial = SerialEnvs(self.make, self.spaces, self.mask_width)
        if workers == 0:
            return serial, "in-process"
        if isinstance(workers, int):
            return _in_workers(serial, slots, workers, timeout), f"{workers} workers"

        workers = min(cores(), busy)
        if workers == 1 or os.name != "posix":
            return serial, "in-process (auto)"
        seconds = self._step_seconds()
        reason = f"(auto: a step takes {1000 * seconds:.2g} ms)"
        steps_saved = busy - math.ceil(busy / workers)
        if seconds * steps_saved < WORKERS_PAY_FROM:
            return serial, f"in-process {reason}"
        try:
            return _in_workers(serial, slots, workers, timeout), f"{workers} workers {reason}"
        except InputError:
            return serial, "in-process (auto: the environment cannot be sent to workers)"

    def _step_seconds(self) -> float:
        row = np.zeros(1, int)
        times: list[float] = []
        with contextlib.closing(SerialEnvs(self.make, self.spaces, self.mask_width)) as envs:
            outcome = envs.reset(row, row)
            while len(times) < 9 and sum(times) < 0.2:
                action = outcome.mask.argmax(1) if self.mask_width else row
                start = time.perf_counter()
                outcome = envs.step(row, action)
                times.append(time.perf_counter() - start)
                if outcome.is_over[0]:
                    outcome = envs.reset(row, row)
        return float(np.median(times))


def _in_workers(serial: SerialEnvs, slots: int, workers: int, timeout: float) -> Envs:
    if os.name != "posix":
        raise InputError("Workers need Linux or macOS. Set collect.workers=0.")
    from nfq.envs.workers import WorkerEnvs

    return WorkerEnvs(serial, slots, workers, timeout)


def make_env(env_id: str | gym.envs.registration.EnvSpec, kwargs: dict[str, Any]) -> gym.Env:
    return gym.make(env_id, **{"disable_env_checker": True, **kwargs})


def env_maker(config: EnvConfig) -> EnvFn:
    module, _, name = str(config.id).rpartition(":")
    if not module and name.startswith("ALE/"):
        module = "ale_py"
    if module:
        import_users_module(module)
        return functools.partial(make_env, f"{module}:{name}", config.kwargs)
    # The spec rather than the id, since a worker has not run the code that registered it.
    return functools.partial(make_env, gym.registry.get(name, name), config.kwargs)


def _first_info(env: gym.Env) -> dict[str, Any]:
    first = env.reset(seed=0)
    if not (isinstance(first, tuple) and len(first) == 2 and isinstance(first[1], dict)):
        raise InputError(
            "The environment's reset must return (observation, info), and its step (observation, "
            f"reward, terminated, truncated, info). Its reset returned {first!r:.100}."
        )
    return first[1]


def load_task(config: EnvConfig, env_fn: EnvFn | None = None) -> Task:
    name = "from env_fn" if env_fn else config.id
    try:
        make = env_fn or env_maker(config)
        env = make()
        try:
            spaces = describe(env, config.levels, config.history)
            masked = "action_mask" in _first_info(env)
        finally:
            close_env(env)
        if env_fn:
            close_env(other := make())
            if other.unwrapped is env.unwrapped:
                raise InputError(
                    "env_fn returned the same environment twice. Several run side by side, so "
                    "each call must make a new one."
                )
    except InputError:
        raise
    except (gym.error.Error, ImportError) as error:
        fix = "For your own environment, write env.id=my_module:MyEnv-v0."
        fix = "" if isinstance(error, gym.error.DependencyNotInstalled) else f"\n{fix}"
        raise InputError(f"Cannot make the environment {name}: {error}{fix}") from None
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot make the environment {name}: {explain(error):.600}") from error

    spec, dynamics = env.spec, None
    if spec and config.native and not env_fn and not spec.additional_wrappers:
        if isinstance(env.unwrapped, PaperEnv):
            dynamics = env.unwrapped.dynamics
        elif spec.entry_point in COPIES and not spec.kwargs:
            dynamics = COPIES[str(spec.entry_point)]()
    threshold, limit = (spec.reward_threshold, spec.max_episode_steps) if spec else (None, None)
    mask_width = spaces.head.width if masked else 0
    return Task(make, spaces, mask_width, threshold, limit, dynamics)
