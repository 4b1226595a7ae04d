"""Forward and backward passes on panels of LANES rows.

A panel holds the inputs, then each layer's outputs, a spare unit, and ones for the biases.
The inner loops run along a unit's lanes, which lets LLVM turn them into vector instructions.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32 as f32
from numpy import uint64 as u64  # as an index, it spares the check for a negative one

from nfq.network import TANH_FIT, TANH_LIMIT, Layout
from nfq.update.compiled.jit import entry, kernel
from nfq.update.compiled.simd import LANES, add_outer, multiply

ACTIVATIONS = ("relu", "tanh", "sigmoid")
RELU, TANH, SIGMOID = range(3)


class Shape(NamedTuple):
    widths: np.ndarray
    activation: int
    shrink: np.float32
    outputs: int  # where a panel's Q-values begin
    squashed: bool  # whether they pass through a sigmoid

    @classmethod
    def of(cls, layout: Layout) -> "Shape":
        widths, activation = np.array(layout.widths), ACTIVATIONS.index(layout.activation)
        outputs = int(widths[:-1].sum()) * LANES
        return cls(widths, activation, f32(layout.shrink), outputs, layout.paper)


def new_panels(layout: Layout, count: int) -> np.ndarray:
    size = (sum(layout.widths) + 2) * LANES
    memory = np.zeros(count * size + 16, f32)
    start = -memory.ctypes.data % 64 // 4  # no vector then straddles two cache lines
    panels = memory[start : start + count * size].reshape(count, size)
    panels[:, -LANES:] = 1
    return panels


@kernel
def tanh(x: f32) -> f32:
    x = f32(TANH_LIMIT) if x > f32(TANH_LIMIT) else x
    x = f32(-TANH_LIMIT) if x < f32(-TANH_LIMIT) else x
    s, (p, q) = x * x, TANH_FIT
    above = (((f32(p[0]) * s + f32(p[1])) * s + f32(p[2])) * s + f32(p[3])) * s + f32(p[4])
    below = (((f32(q[0]) * s + f32(q[1])) * s + f32(q[2])) * s + f32(q[3])) * s + f32(q[4])
    return x * above / below


@kernel
def _activate(h: Any, activation: int) -> None:
    if activation == RELU:
        for at in range(len(h)):
            h[at] = f32(0) if h[at] < 0 else h[at]
    elif activation == TANH:
        for at in range(len(h)):
            h[at] = tanh(h[at])
    else:
        for at in range(len(h)):
            h[at] = f32(0.5) + f32(0.5) * tanh(f32(0.5) * h[at])


@kernel
def _times_slope(d: Any, h: Any, activation: int) -> None:
    if activation == RELU:
        for at in range(len(d)):
            d[at] *= f32(h[at] > 0)
    elif activation == TANH:
        for at in range(len(d)):
            d[at] *= f32(1) - h[at] * h[at]
    else:
        for at in range(len(d)):
            d[at] *= h[at] * (f32(1) - h[at])


@kernel
def _shrink(q: Any, actions: int, shrink: f32) -> None:
    """Pull the actions towards their mean. The map is symmetric, so it is its own backward."""
    if shrink == 1:
        return
    base, share = q[actions * LANES :], (f32(1) - shrink) / f32(actions)
    for lane in range(LANES):
        base[lane] = 0
    for action in range(actions):
        values = q[action * LANES :]
        for lane in range(LANES):
            base[lane] += share * values[lane]
    for action in range(actions):
        values = q[action * LANES :]
        for lane in range(LANES):
            values[lane] = base[lane] + shrink * values[lane]


@kernel
def load(panel: Any, table: Any, rows: Any, mean: Any, gain: Any) -> None:
    """Scale up to LANES rows of table into the panel. Spare lanes repeat the last one."""
    last = len(rows) - 1
    for lane in range(LANES):
        row = u64(rows[u64(min(lane, last))])
        for feature in range(len(mean)):
            panel[u64(feature * LANES + lane)] = table[row, u64(feature)]
    for feature in range(len(mean)):
        x, shift, factor = panel[feature * LANES :], mean[feature], gain[feature]
        for lane in range(LANES):
            x[lane] = (x[lane] - shift) * factor


@kernel
def forward(shape: Shape, weights: Any, panel: Any) -> None:
    widths, w, x = shape.widths, weights, panel
    for layer in range(1, len(widths)):
        fan_in, fan_out = widths[layer - 1], widths[layer]
        out = x[fan_in * LANES : (fan_in + fan_out) * LANES]
        multiply(out, fan_out, w, w[fan_in * fan_out :], np.int64(1), fan_in, x, fan_in)
        is_hidden = layer < len(widths) - 1
        if is_hidden or shape.squashed:
            _activate(out, shape.activation if is_hidden else SIGMOID)
        w, x = w[(fan_in + 1) * fan_out :], x[fan_in * LANES :]
    _shrink(x, widths[-1], shape.shrink)


@kernel
def backward(
    shape: Shape, weights: Any, grad: Any, h: Any, d: Any, zeros: Any, panels: int
) -> None:
    """Add to grad, given activations h and the loss's slope at the outputs of d."""
    widths, stride, one = shape.widths, h.shape[1], np.int64(1)
    out, end = shape.outputs, len(weights)
    for p in range(panels):
        _shrink(d[p, out:], widths[-1], shape.shrink)
        if shape.squashed:
            _times_slope(d[p, out : -2 * LANES], h[p, out:], np.int64(SIGMOID))
    for layer in range(len(widths) - 1, 0, -1):
        fan_in, fan_out = widths[layer - 1], widths[layer]
        start, x = end - (fan_in + 1) * fan_out, out - fan_in * LANES
        add_outer(grad[start:], d[0, out:], fan_out, h[0, x:], fan_in, stride, panels)
        add_outer(grad[end - fan_out :], h[0, -LANES:], one, d[0, out:], fan_out, stride, panels)
        for p in range(panels if layer > 1 else 0):
            multiply(d[p, x:], fan_in, weights[start:], zeros, fan_in, one, d[p, out:], fan_out)
            _times_slope(d[p, x:out], h[p, x:out], shape.activation)
        out, end = x, start


@kernel
def best(top: Any, q: Any, actions: int, masks: Any, rows: Any) -> None:
    """top[lane] = the highest of the values q that masks[rows[lane]] allows."""
    for lane in range(LANES):
        top[lane] = -np.inf
    for action in range(actions):
        values = q[action * LANES :]
        if masks.shape[1]:
            for lane in range(len(rows)):
                if masks[rows[lane], action] and values[lane] > top[lane]:
                    top[lane] = values[lane]
        else:
            for lane in range(LANES):
                top[lane] = values[lane] if values[lane] > top[lane] else top[lane]


@entry
def act(
    widths: Any,
    activation: int,
    shrink: f32,
    weights: Any,
    mean: Any,
    gain: Any,
    panel: Any,
    count: Any,
    owner: Any,
    obs: Any,
    mask: Any,
    out: Any,
) -> None:
    """out[n] = the best action for obs[n] under network owner[n]. `count` is 0, 1, ... LANES - 1.

    The arguments are flat, since tuples take Numba longer to unpack than this takes to run.
    """
    actions, end = widths[-1], 0
    shape = Shape(widths, activation, shrink, len(panel) - (actions + 2) * LANES, False)
    q, top = panel[shape.outputs :], panel[-2 * LANES :]
    while end < len(obs):
        first, net = end, owner[end]
        while end < min(first + LANES, len(obs)) and owner[end] == net:
            end += 1
        rows = count[: end - first]
        load(panel, obs[first:], rows, mean[net], gain[net])
        forward(shape, weights[net], panel)
        best(top, q, actions, mask[first:], rows)
        choice = out[first:end]
        for action in range(actions - 1, -1, -1):  # a tie goes to the first
            values = q[action * LANES :]
            for lane in range(len(choice)):
                allowed = not mask.shape[1] or mask[first + lane, action]
                choice[lane] = action if allowed & (values[lane] == top[lane]) else choice[lane]
