"""Short trials of an environment, before it is run in numbers."""

import contextlib
import time

import numpy as np

from nfq.base.errors import EnvError
from nfq.envs.base import Envs, Outcome
from nfq.envs.global_random import keeping_callers_state
from nfq.envs.serial import SerialEnvs
from nfq.envs.task import Task

FIRST, SECOND = np.array([0]), np.array([1])  # slots
SEED = np.array([0])
SHARING_TRIALS = 16  # so that a noisy environment does not look shared by chance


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
