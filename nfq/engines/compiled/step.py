"""What the k-loops share: the target, and the step that a seed's threads take together."""

import math
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.extending import intrinsic
from numpy import float32 as f32

from nfq.base.jit import Floats, Ints, inlined, kernel
from nfq.engines.compiled.support import OPTIMIZERS
from nfq.engines.job import ADAM_BETAS, EPSILON, RMSPROP_DECAY, RPROP_FACTORS, RPROP_STEPS
from nfq.networks.network import Params

_yield = types.ExternalFunction(
    "SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32()
)

ADAM, RMSPROP, RPROP, SGD = range(len(OPTIMIZERS))
Q_MEAN, Q_MIN, Q_MAX, LOSS = range(4)  # the first columns of `Shared.totals`


@kernel
def _blend(old: f32, new: f32, decay: float) -> f32:
    # A dead unit's moments decay into denormal numbers, which many CPUs take 100 cycles over.
    value = old + f32(1 - decay) * (new - old)
    return f32(0) if abs(value) < f32(1e-30) else value


@kernel
def descend(
    optimizer: int, lr: float, share: f32, step: int, w: Floats, grad: Floats, m: Floats, v: Floats
) -> None:
    """A share of step number `step`, counted from 1, on weights w with moments m and v."""
    lr *= float(share)
    if optimizer == ADAM:
        rate = f32(lr / (1 - math.pow(ADAM_BETAS[0], float(step))))
        unbias = f32(1 / math.sqrt(1 - math.pow(ADAM_BETAS[1], float(step))))
        for i in range(len(w)):
            m[i] = _blend(m[i], grad[i], ADAM_BETAS[0])
            v[i] = _blend(v[i], grad[i] * grad[i], ADAM_BETAS[1])
            w[i] -= rate * m[i] / (math.sqrt(v[i]) * unbias + f32(EPSILON))
    elif optimizer == RMSPROP:
        for i in range(len(w)):
            v[i] = _blend(v[i], grad[i] * grad[i], RMSPROP_DECAY)
            w[i] -= f32(lr) * grad[i] / (math.sqrt(v[i]) + f32(EPSILON))
    elif optimizer == RPROP:
        for i in range(len(w)):
            agreement = grad[i] * m[i]
            size = v[i] * f32(RPROP_FACTORS[0]) if agreement < 0 else v[i]
            size = size * f32(RPROP_FACTORS[1]) if agreement > 0 else size
            size = f32(RPROP_STEPS[0]) if size < f32(RPROP_STEPS[0]) else size
            v[i] = f32(RPROP_STEPS[1]) if size > f32(RPROP_STEPS[1]) else size
            m[i] = f32(0) if agreement < 0 else grad[i]
            w[i] -= share * v[i] * (f32(m[i] > 0) - f32(m[i] < 0))
    else:
        for i in range(len(w)):
            w[i] -= f32(lr) * grad[i]


def _fetch_add(_: object, counter: types.Array, amount: types.Integer) -> tuple[object, object]:
    def emit(
        context: BaseContext, builder: ir.IRBuilder, _: object, values: Sequence[ir.Value]
    ) -> ir.Value:
        pointer = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("add", pointer, values[1], "seq_cst")

    return types.int64(counter, types.int64), emit


fetch_add = cast(Callable[[Ints, int], int], intrinsic(_fetch_add))


@kernel
def wait_for_all(arrivals: Ints, threads: int) -> None:
    """`arrivals[0]` only ever counts up, so each meeting ends at the next multiple of threads."""
    goal = (fetch_add(arrivals, 1) // threads + 1) * threads
    while fetch_add(arrivals, 0) < goal:
        _yield()  # rather than spin, in case the thread that we wait for needs this core


class UpdateRule(NamedTuple):
    steps_per_target: int
    steps_before: int
    optimizer: int
    lr: float
    keep: f32
    ema_rate: f32
    advantage: f32
    averaged_target: bool
    lowest: f32  # what a next state's value is clipped to
    highest: f32
    slowed_size: int  # so many of the first weights take this share of each step
    slowed_rate: f32


class Shared(NamedTuple):
    """The memory shared by the threads that work on one seed."""

    gradients: Floats  # [threads, size]
    target_weights: Floats  # [size], where a k-loop keeps a copy of the target network
    next_values: Floats  # [threads, rows]: by the row's number, or for critics by its place
    valued_for: Ints  # [threads, rows], the target network that each of those came from
    totals: Floats  # [threads, columns of `Statistics.of_table`]
    arrivals: Ints
    start: int  # of the weights that these threads update
    end: int


@inlined
def bellman_target(
    rule: UpdateRule, params: Params, reward: f32, discount: f32, next_value: f32
) -> f32:
    next_value = rule.lowest if next_value < rule.lowest else next_value
    next_value = rule.highest if next_value > rule.highest else next_value
    per_unit = f32(1) / params.value_scale
    scaled_reward = (reward - (f32(1) - discount) * params.value_offset) * per_unit
    return scaled_reward + discount * next_value


@inlined
def my_part(whole: np.ndarray, shared: Shared, thread: int) -> np.ndarray:
    size, threads = len(whole), len(shared.gradients)
    return whole[size * thread // threads : size * (thread + 1) // threads]


@kernel
def freeze(followed: Floats, shared: Shared, thread: int) -> None:
    """Copy this thread's part of the target network. It is whole after the next step."""
    frozen = my_part(shared.target_weights, shared, thread)
    source = my_part(followed, shared, thread)
    for i in range(len(frozen)):
        frozen[i] = source[i]


@kernel
def take_step(
    rule: UpdateRule,
    step: int,
    all_weights: Floats,
    average: Floats,
    moments: Floats,
    shared: Shared,
    thread: int,
) -> None:
    """Once all have their gradients, each thread updates its part of the weights."""
    threads, size = len(shared.gradients), shared.end - shared.start
    start = shared.start + size * thread // threads
    end = shared.start + size * (thread + 1) // threads
    weights, averaged = all_weights[start:end], average[start:end]
    first, second = moments[0][start:end], moments[1][start:end]
    summed = shared.gradients[0][start:end]
    wait_for_all(shared.arrivals, threads)
    for other in range(1, threads):
        theirs = shared.gradients[other][start:end]
        for i in range(len(summed)):
            summed[i] += theirs[i]
    number = rule.steps_before + step + 1
    slowed_end = min(max(rule.slowed_size - start, 0), len(weights))
    slowed = slice(0, slowed_end), rule.slowed_rate
    others = slice(slowed_end, len(weights)), f32(1)
    for part, rate in slowed, others:
        mine = weights[part]
        keep = rule.keep + (f32(1) - rate) * (f32(1) - rule.keep)  # a shorter step decays less
        if keep < 1:
            for i in range(len(mine)):
                mine[i] *= keep
        descend(
            rule.optimizer, rule.lr, rate, number, mine, summed[part], first[part], second[part]
        )
    for i in range(len(weights)):
        averaged[i] = weights[i] + (f32(1) - rule.ema_rate) * (averaged[i] - weights[i])
    wait_for_all(shared.arrivals, threads)
