"""Chooses how a task's environments are run: as one batch, one by one, or in workers."""

import contextlib
import dataclasses
import math
import os
import time
from typing import NamedTuple

import numpy as np

from nfq.base.errors import EnvError, InputError
from nfq.base.machine import cores
from nfq.config import Config
from nfq.config.schema import CollectConfig
from nfq.envs.base import Envs, Outcome, Task
from nfq.envs.global_random import keeping_callers_state
from nfq.envs.serial import SerialEnvs

# What workers must save in one batched step to be worth their messages and their start.
# The estimate assumes whole cores, and two virtual ones are often the halves of one.
WORKERS_PAY_FROM = 1e-3

FIRST, SECOND = np.array([0]), np.array([1])  # slots
SEED = np.array([0])
SHARING_TRIALS = 16  # so that a noisy environment does not look shared by chance


class Opened(NamedTuple):
    envs: Envs
    stepping: str  # how they are run, for the user to read


def is_batched(task: Task, collect: CollectConfig) -> bool:
    if task.make_batch:
        return True
    return task.dynamics is not None and collect.workers in ("auto", 0)


def open_envs(task: Task, config: Config, slots: int, busy: int) -> Opened:
    """`busy` of the slots are usually stepped together."""
    collect = config.collect
    if task.make_batch:
        return Opened(task.make_batch(slots), "batched")
    if task.dynamics and is_batched(task, collect):
        from nfq.envs.native import NativeEnvs

        head, observed = task.spaces.head, task.spaces.width
        return Opened(NativeEnvs(task.dynamics, head, observed, slots, task.time_limit), "batched")
    if config.env.single:
        return Opened(SerialEnvs(task), "one instance")
    has_own_processes = isinstance(collect.workers, int) and collect.workers > busy
    if not has_own_processes and shares_state(task):
        raise InputError(
            "Resetting one instance of the environment resets another, so they share one state, "
            "and their steps would be mixed up. If there is only one plant, set env.single=true."
        )
    if collect.workers == 0:
        return Opened(SerialEnvs(task), "in-process")
    if isinstance(collect.workers, int):
        workers = min(collect.workers, slots)
        return Opened(_in_workers(task, slots, workers, collect.timeout), f"{workers} workers")
    return _by_timing(task, slots, busy, collect.timeout)


def _by_timing(task: Task, slots: int, busy: int, timeout: float) -> Opened:
    workers = min(cores(), busy)
    if workers == 1 or os.name != "posix":
        return Opened(SerialEnvs(task), "in-process (auto)")
    seconds = step_seconds(task)
    reason = f"(auto: a step takes {1000 * seconds:.2g} ms)"
    steps_saved = busy - math.ceil(busy / workers)
    if seconds * steps_saved < WORKERS_PAY_FROM:
        return Opened(SerialEnvs(task), f"in-process {reason}")
    try:
        return Opened(_in_workers(task, slots, workers, timeout), f"{workers} workers {reason}")
    except InputError:
        reason = "(auto: the environment cannot be sent to workers)"
        return Opened(SerialEnvs(task), f"in-process {reason}")


def _in_workers(task: Task, slots: int, workers: int, timeout: float) -> Envs:
    if os.name != "posix":
        raise InputError("Workers need Linux or macOS. Set collect.workers=0.")
    from nfq.envs.workers import WorkerEnvs

    sent = dataclasses.replace(task, goals=None)  # they hold an environment
    return WorkerEnvs(SerialEnvs(sent), slots, workers, timeout)


@keeping_callers_state()
def step_seconds(task: Task) -> float:
    times: list[float] = []
    with contextlib.closing(SerialEnvs(task)) as envs:
        outcome = envs.reset(FIRST, SEED)
        while len(times) < 9 and sum(times) < 0.2:
            start = time.perf_counter()
            outcome = _step(task, envs, outcome)
            times.append(time.perf_counter() - start)
            if outcome.is_over[0]:
                outcome = envs.reset(FIRST, SEED)
    return float(np.median(times))


@keeping_callers_state()
def shares_state(task: Task) -> bool:
    """Whether resetting one instance takes another back to the start, as when both drive a rig."""
    if task.is_builtin:
        return False
    # A failure will come again in training, which names its step and saves the run.
    with contextlib.closing(SerialEnvs(task)) as envs, contextlib.suppress(EnvError):
        return all(_is_rewound(task, envs) for _ in range(SHARING_TRIALS))
    return False


def _is_rewound(task: Task, envs: Envs) -> bool:
    first = _step(task, envs, envs.reset(FIRST, SEED))
    if first.is_over[0]:
        return False
    envs.reset(SECOND, SEED)
    if not _is_same(_step(task, envs, first), first):
        return False
    undisturbed = _step(task, envs, envs.reset(FIRST, SEED))
    return _is_same(undisturbed, first) and not _is_same(_step(task, envs, first), first)


def _step(task: Task, envs: Envs, last: Outcome) -> Outcome:
    return envs.step(FIRST, task.spaces.head.first_allowed(last.mask))


def _is_same(one: Outcome, other: Outcome) -> bool:
    return all(np.array_equal(*pair, equal_nan=True) for pair in zip(one, other, strict=True))
