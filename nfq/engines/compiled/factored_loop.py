"""`methods/factored_q.py` as kernels: the k-loop for one seed, and the best actions."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from nfq.base.jit import Bools, Floats, Ints, entry, kernel
from nfq.engines.compiled.layers import ZERO, Scratch, Shape, backward, clear, forward, load
from nfq.engines.compiled.parts import (
    Parts,
    add_features,
    back_to_sums,
    begin,
    best,
    embed,
    score,
)
from nfq.engines.compiled.step import (
    LOSS,
    Q_MAX,
    Q_MEAN,
    Q_MIN,
    Shared,
    UpdateRule,
    bellman_target,
    freeze,
    my_part,
    take_step,
)
from nfq.engines.compiled.vectors import LANES
from nfq.methods.factored_q import BARRED_WEIGHT
from nfq.networks.network import Params
from nfq.replay.rows import Rows


class Net(NamedTuple):
    trunk: Shape
    trunk_size: int
    parts: Parts


class Memory(NamedTuple):
    """One thread's."""

    trunk: Scratch
    parts: Scratch
    advantages: Floats  # [LANES], summed over the parts


@kernel
def _sums(
    net: Net,
    mean: Floats,
    gain: Floats,
    weights: Floats,
    obs: Floats,
    rows: Ints,
    p: int,
    memory: Memory,
) -> None:
    """The trunk's pass for up to LANES rows, in panel p."""
    trunk = memory.trunk.activations[p]
    load(trunk, obs, rows, mean, gain)
    forward(net.trunk, weights, trunk)
    begin(net.parts, memory.parts.activations[p], trunk[net.trunk.outputs :])


@kernel
def _value_next_states(
    net: Net, params: Params, weights: Floats, obs: Floats, rows: Ints, out: Floats, memory: Memory
) -> None:
    value, panel = net.parts.blocks[0], memory.parts.activations[0]
    for start in range(0, len(rows), LANES):
        part = rows[start : start + LANES]
        _sums(net, params.obs_mean, params.obs_gain, weights, obs, part, ZERO, memory)
        score(net.parts, value, weights, panel)
        for lane in range(len(part)):
            out[start + lane] = panel[value.scores + lane]


@kernel
def _add_advantages(
    parts: Parts, weights: Floats, data: Rows[np.ndarray], rows: Ints, p: int, memory: Memory
) -> None:
    """It leaves each advantage's gradient in the deltas of its scores."""
    panel, deltas = memory.parts.activations[p], memory.parts.deltas[p]
    clear(memory.advantages)
    for at in range(1, len(parts.blocks)):
        block = parts.blocks[at]
        score(parts, block, weights, panel)
        features = panel[block.features : block.highest]
        slopes = deltas[block.scores : block.features]
        clear(features)
        clear(slopes)
        for lane in range(len(rows)):
            taken = data.action[rows[lane], at - 1]
            greedy = best(block, panel, lane, data.mask, rows[lane])
            add_features(block, features, lane, taken, f32(1))
            add_features(block, slopes, lane, taken, parts.shrink)
            add_features(block, slopes, lane, greedy, -parts.shrink)
        for unit in range(block.count):
            scores, factors = panel[block.scores + unit * LANES :], slopes[unit * LANES :]
            for lane in range(LANES):
                memory.advantages[lane] += factors[lane] * scores[lane]
        embed(parts, block, weights, panel)


@kernel
def _add_barred_deltas(
    parts: Parts, mask: Bools, rows: Ints, panel: Floats, deltas: Floats, share: f32
) -> f32:
    """Returns their loss. Only a barred score can lie above the highest allowed one."""
    loss, weight = f32(0), share * f32(BARRED_WEIGHT)
    if not mask.shape[1]:
        return loss
    for block in parts.blocks[1:]:
        if block.is_amount:
            continue
        for unit in range(block.count):
            first = block.scores + unit * LANES
            for lane in range(len(rows)):
                excess = parts.shrink * max(
                    panel[first + lane] - panel[block.highest + lane], f32(0)
                )
                deltas[first + lane] += weight * parts.shrink * excess
                loss += weight * excess * excess / f32(2)
    return loss


@kernel
def _add_gradient(
    net: Net,
    rule: UpdateRule,
    params: Params,
    data: Rows[np.ndarray],
    rows: Ints,
    next_values: Floats,
    share: f32,
    gradient: Floats,
    totals: Floats,
    memory: Memory,
) -> None:
    """For one tile of rows."""
    parts, weights, value = net.parts, params.weights, net.parts.blocks[0]
    panels = (len(rows) + LANES - 1) // LANES
    for p in range(panels):
        part = rows[p * LANES : (p + 1) * LANES]
        panel, deltas = memory.parts.activations[p], memory.parts.deltas[p]
        _sums(net, params.obs_mean, params.obs_gain, weights, data.obs, part, p, memory)
        score(parts, value, weights, panel)
        _add_advantages(parts, weights, data, part, p, memory)
        errors = deltas[value.scores : value.features]
        clear(errors)
        for lane in range(len(part)):
            row, next_value = part[lane], next_values[p * LANES + lane]
            q = panel[value.scores + lane] + memory.advantages[lane]
            target = bellman_target(rule, params, data.reward[row], data.discount[row], next_value)
            error = q - target - rule.advantage * memory.advantages[lane]
            errors[lane] = share * error
            totals[LOSS] += share * error * error / f32(2)
            totals[Q_MEAN] += share * q
            totals[Q_MIN], totals[Q_MAX] = min(totals[Q_MIN], q), max(totals[Q_MAX], q)
        for block in parts.blocks[1:]:
            for unit in range(block.count):
                slopes = deltas[block.scores + unit * LANES :]
                for lane in range(LANES):
                    slopes[lane] *= errors[lane]
        totals[LOSS] += _add_barred_deltas(parts, data.mask, part, panel, deltas, share)
    back_to_sums(parts, weights, gradient, memory.parts, panels)
    for p in range(panels):
        begin(parts, memory.trunk.deltas[p, net.trunk.outputs :], memory.parts.deltas[p])
    backward(net.trunk, weights[: net.trunk_size], gradient, memory.trunk, panels)


@entry
def fit(
    net: Net,
    rule: UpdateRule,
    params: Params,
    average: Floats,
    moments: Floats,
    data: Rows[np.ndarray],
    batches: Ints,
    shared: Shared,
    first_step: int,
    end: int,
    thread: int,
    memory: Memory,
) -> None:
    next_values = shared.next_values[thread]
    gradient, totals = shared.gradients[thread], shared.totals[thread]
    followed = average if rule.averaged_target else params.weights
    tile, share = len(memory.trunk.activations) * LANES, f32(1 / batches.shape[1])

    for step in range(first_step, end):
        rows = my_part(batches[step % len(batches)], shared, thread)
        is_new_target = step % rule.steps_per_target == 0
        if is_new_target or len(batches) > 1:
            source = followed if is_new_target else shared.target_weights
            _value_next_states(net, params, source, data.next_obs, rows, next_values, memory)
        if is_new_target:
            freeze(followed, shared, thread)
        clear(gradient)
        totals[Q_MEAN], totals[Q_MIN], totals[Q_MAX], totals[LOSS] = 0, np.inf, -np.inf, 0
        for first in range(0, len(rows), tile):
            part, values = rows[first : first + tile], next_values[first:]
            _add_gradient(net, rule, params, data, part, values, share, gradient, totals, memory)
        take_step(rule, step, params.weights, average, moments, shared, thread)


@entry
def act(
    net: Net,
    stack: Params,
    owners: Ints,
    obs: Floats,
    mask: Bools,
    actions: Floats,
    memory: Memory,
) -> None:
    """Row n acts by network owners[n] of the stack."""
    parts, panel, end = net.parts, memory.parts.activations[0], 0
    while end < len(obs):
        first, owner = end, owners[end]
        while end < min(first + LANES, len(obs)) and owners[end] == owner:
            memory.trunk.queue[end - first] = end
            end += 1
        rows, weights = memory.trunk.queue[: end - first], stack.weights[owner]
        _sums(net, stack.obs_mean[owner], stack.obs_gain[owner], weights, obs, rows, ZERO, memory)
        for at in range(1, len(parts.blocks)):
            block = parts.blocks[at]
            score(parts, block, weights, panel)
            features = panel[block.features : block.highest]
            clear(features)
            for lane in range(len(rows)):
                taken = best(block, panel, lane, mask, rows[lane])
                actions[rows[lane], at - 1] = taken
                add_features(block, features, lane, taken, f32(1))
            embed(parts, block, weights, panel)
