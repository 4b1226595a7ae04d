"""Chooses how a task's environments are run: as one batch, one by one, or in workers."""

import math
import os
from typing import NamedTuple

from nfq.base.errors import InputError
from nfq.base.machine import cores
from nfq.config.settings import CollectSettings
from nfq.envs import probes
from nfq.envs.base import Envs
from nfq.envs.serial import SerialEnvs
from nfq.envs.task import Task

# What workers must save in one batched step to be worth their messages and their start.
# The estimate assumes whole cores, and two virtual ones are often the halves of one.
WORKERS_PAY_FROM = 1e-3


class Opened(NamedTuple):
    envs: Envs
    stepping: str  # how they are run, for the user to read


def is_batched(task: Task, collect: CollectSettings) -> bool:
    if task.make_batch:
        return True
    return task.dynamics is not None and collect.workers in ("auto", 0)


def open_envs(task: Task, collect: CollectSettings, slots: int, busy: int) -> Opened:
    """`busy` of the slots are usually stepped together."""
    if task.make_batch:
        return Opened(task.make_batch(slots), "batched")
    if task.dynamics and is_batched(task, collect):
        from nfq.envs.native import NativeEnvs

        head, observed = task.spaces.head, task.spaces.width
        return Opened(NativeEnvs(task.dynamics, head, observed, slots, task.time_limit), "batched")
    if collect.single:
        return Opened(SerialEnvs(task), "one instance")
    has_own_processes = isinstance(collect.workers, int) and collect.workers > busy
    if not has_own_processes and probes.shares_state(task):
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
    seconds = probes.step_seconds(task)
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

    return WorkerEnvs(SerialEnvs(task), slots, workers, timeout)
