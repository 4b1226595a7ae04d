"""`methods/q_learning.py` as a kernel: the k-loop for one seed, a tile of rows at a time."""

import numpy as np
from numpy import float32 as f32
from numpy import uint64 as u64

from nfq.base.jit import Bools, Floats, Ints, entry, kernel
from nfq.engines.compiled.convolutions import Encoder, encode, encode_backward
from nfq.engines.compiled.layers import (
    SPARE,
    ZERO,
    Scratch,
    Shape,
    backward,
    best,
    clear,
    forward,
    input_deltas,
    load,
)
from nfq.engines.compiled.step import (
    LOSS,
    Q_MAX,
    Q_MEAN,
    Q_MIN,
    Shared,
    UpdateRule,
    bellman_target,
    my_part,
    take_step,
)
from nfq.engines.compiled.vectors import LANES
from nfq.networks.network import Params
from nfq.replay.rows import Rows


@kernel
def _evaluate(
    shape: Shape,
    encoder: Encoder | None,
    params: Params,
    weights: Floats,
    states: np.ndarray,
    rows: Ints,
    p: int,
    scratch: Scratch,
) -> None:
    """The forward pass of up to LANES rows, in panel p."""
    panel = scratch.activations[p]
    if encoder is None:
        load(panel, states, rows, params.obs_mean, params.obs_gain)
        forward(shape, weights, panel)
    else:
        encode(encoder, params, weights, states, rows, p, panel)
        forward(shape, weights[encoder.size :], panel)


@kernel
def _value_next_states(
    shape: Shape,
    encoder: Encoder | None,
    params: Params,
    weights: Floats,
    data: Rows[np.ndarray],
    batches: Ints,
    chained: Bools,
    target_number: int,
    shared: Shared,
    thread: int,
    scratch: Scratch,
) -> None:
    """Ahead of all the minibatches of one target network, which therefore needs no copy.

    A row that comes again is valued once.
    """
    next_values, valued_for = shared.next_values[thread], shared.valued_for[thread]
    panel, queue = scratch.activations[0], scratch.queue
    q, top = panel[shape.outputs :], panel[SPARE:]
    queued = 0
    for step in range(len(batches)):
        rows, at = my_part(batches[step], shared, thread), 0
        while at < len(rows):
            while at < len(rows) and queued < LANES:
                row = u64(rows[u64(at)])
                at += 1
                if len(chained) and chained[row]:
                    continue
                queue[u64(queued)] = row
                # An `if` here would often be mispredicted.
                queued += (data.discount[row] != 0) & (valued_for[row] != target_number)
                valued_for[row] = target_number
            if queued == LANES or (queued and step == len(batches) - 1):
                part = queue[:queued]
                _evaluate(shape, encoder, params, weights, data.next_obs, part, ZERO, scratch)
                best(top, q, shape.widths[-1], data.next_mask, part)
                for lane in range(queued):
                    next_values[u64(part[lane])] = top[lane]
                queued = 0


@kernel
def _add_gradient(
    shape: Shape,
    encoder: Encoder | None,
    rule: UpdateRule,
    params: Params,
    data: Rows[np.ndarray],
    rows: Ints,
    chained: Bools,
    next_values: Floats,
    share: f32,
    gradient: Floats,
    totals: Floats,
    scratch: Scratch,
) -> None:
    """Rows are taken last to first: where `chained[i]`, row i + 1 gives row i its next value."""
    actions = shape.widths[-1]
    tile = len(scratch.activations) * LANES
    top = scratch.activations[0, SPARE:]
    squares, total = f32(0), f32(0)
    least, most = f32(np.inf), f32(-np.inf)
    for first in range((len(rows) - 1) // tile * tile, -1, -tile):
        panels = (min(tile, len(rows) - first) + LANES - 1) // LANES
        for p in range(panels - 1, -1, -1):
            start = first + p * LANES
            part = rows[start : start + LANES]
            panel = scratch.activations[p]
            q, deltas = panel[shape.outputs :], scratch.deltas[p, shape.outputs :]
            _evaluate(shape, encoder, params, params.weights, data.obs, part, p, scratch)
            best(top, q, actions, data.mask, part)
            if len(chained):
                before = slice(max(part[0] - 1, 0), part[-1])
                values = next_values[before]
                is_chained = chained[before]
                tops = top[int(part[0] == 0) :]
                for i in range(len(values)):
                    values[i] = tops[i] if is_chained[i] else values[i]
            for i in range(actions * LANES):
                deltas[i] = 0
            for lane in range(len(part)):
                row = u64(part[lane])
                at = u64(data.action[row] * LANES + lane)
                taken, discount = q[at], data.discount[row]
                target = bellman_target(rule, params, data.reward[row], discount, next_values[row])
                target -= rule.advantage * (top[lane] - taken)
                error = taken - target
                deltas[at] = share * error
                squares += error * error
                total += taken
                least = taken if taken < least else least
                most = taken if taken > most else most
        backward(shape, params.weights, gradient, scratch, panels)
        if encoder is not None:
            for p in range(panels):
                deltas = scratch.deltas[p]
                input_deltas(shape, params.weights[encoder.size :], ZERO, deltas)
                encode_backward(encoder, params, gradient, p, scratch.activations[p], deltas)
    totals[Q_MEAN], totals[Q_MIN], totals[Q_MAX] = share * total, least, most
    totals[LOSS] = share * squares / 2


@entry
def fit(
    shape: Shape,
    rule: UpdateRule,
    params: Params,
    average: Floats,
    moments: Floats,
    data: Rows[np.ndarray],
    batches: Ints,
    chained: Bools,
    shared: Shared,
    first_step: int,
    end: int,
    thread: int,
    scratch: Scratch,
    encoder: Encoder | None,
) -> None:
    """Each thread takes its part of the rows, and then its part of the weights.

    `chained` is empty for minibatches. For a full batch it says whose next state is the following
    row's state, so that one forward pass serves both.
    """
    gradient, totals = shared.gradients[thread], shared.totals[thread]
    target_weights = average if rule.averaged_target else params.weights
    share = f32(1 / batches.shape[1])

    for step in range(first_step, end):
        at = step % len(batches)
        is_new_target = step % rule.steps_per_target == 0
        reuse = chained if is_new_target and not rule.averaged_target else chained[:0]
        if is_new_target:
            coming = batches[at : at + rule.steps_per_target]
            _value_next_states(
                shape,
                encoder,
                params,
                target_weights,
                data,
                coming,
                reuse,
                step + 1,
                shared,
                thread,
                scratch,
            )
        clear(gradient)
        rows, next_values = my_part(batches[at], shared, thread), shared.next_values[thread]
        _add_gradient(
            shape,
            encoder,
            rule,
            params,
            data,
            rows,
            reuse,
            next_values,
            share,
            gradient,
            totals,
            scratch,
        )
        take_step(rule, step, params.weights, average, moments, shared, thread)
