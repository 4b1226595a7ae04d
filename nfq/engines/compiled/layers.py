"""Forward and backward passes on panels of LANES rows.

A panel holds the inputs, then each layer's outputs and a spare unit. Then comes what layer
normalisation keeps for the backward pass, another spare unit, and ones for the biases.
The inner loops run along a unit's lanes, which lets LLVM turn them into vector instructions.
"""

from typing import NamedTuple, cast

import numpy as np
from numpy import float32 as f32

from nfq.base.jit import Bools, Floats, Ints, inlined, kernel
from nfq.engines.compiled.gradients import add_dots, add_outer
from nfq.engines.compiled.layer_norm import normalise, normalise_backward
from nfq.engines.compiled.products import multiply, multiply_back
from nfq.engines.compiled.support import ACTIVATIONS
from nfq.engines.compiled.units import gather
from nfq.engines.compiled.vectors import LANES
from nfq.networks.arrays import TANH_FIT, TANH_LIMIT
from nfq.networks.dense import Dense

# Numba compiles a kernel anew for each plain int that it is given as a constant, but not for these.
RELU, TANH, SIGMOID = (cast(int, np.int64(at)) for at in range(len(ACTIVATIONS)))
ZERO, ONE = cast(int, np.int64(0)), cast(int, np.int64(1))
NO = cast(bool, np.False_)
SPARE = -2 * LANES  # where a panel's second spare unit begins
TILE_PANELS = 128 // LANES  # these rows go through forward and backward while they are in cache


class Shape(NamedTuple):
    widths: Ints
    activation: int
    shrink: f32
    outputs: int  # where a panel's outputs begin
    sigmoid_output: bool
    layer_norm: bool

    @classmethod
    def of(cls, network: Dense) -> "Shape":
        return cls(
            widths=np.array(network.widths),
            activation=ACTIVATIONS.index(network.activation),
            shrink=f32(network.shrink),
            outputs=sum(network.widths[:-1]) * LANES,
            sigmoid_output=network.sigmoid_output,
            layer_norm=network.layer_norm,
        )


class Scratch(NamedTuple):
    """One thread's memory."""

    activations: Floats  # [panels, units * LANES], those of a tile
    deltas: Floats  # the same shape, the loss's gradient at each
    turned: Floats  # [rows * LANES], for `add_outer`
    queue: Ints  # [LANES], the rows in a panel

    @classmethod
    def of(cls, network: Dense) -> "Scratch":
        return cls(
            activations=new_panels(network, TILE_PANELS),
            deltas=new_panels(network, TILE_PANELS),
            turned=aligned_zeros(TILE_PANELS * LANES * LANES),
            queue=np.zeros(LANES, np.int32),
        )


def aligned_zeros(size: int) -> Floats:
    """No vector in them straddles two cache lines."""
    memory = np.zeros(size + 16, f32)
    start = -memory.ctypes.data % 64 // 4
    return memory[start : start + size]


def new_panels(network: Dense, count: int) -> Floats:
    kept = sum(width + 1 for width in network.hidden) if network.layer_norm else 0
    return panels_of_size((sum(network.widths) + kept + 3) * LANES, count)


def panels_of_size(size: int, count: int) -> Floats:
    panels = aligned_zeros(count * size).reshape(count, size)
    panels[:, -LANES:] = 1
    return panels


@kernel
def clear(units: Floats) -> None:
    for i in range(len(units)):
        units[i] = 0


@kernel
def tanh(x: f32) -> f32:
    x = f32(TANH_LIMIT) if x > f32(TANH_LIMIT) else x
    x = f32(-TANH_LIMIT) if x < f32(-TANH_LIMIT) else x
    s = x * x
    p, q = TANH_FIT
    above = (((f32(p[0]) * s + f32(p[1])) * s + f32(p[2])) * s + f32(p[3])) * s + f32(p[4])
    below = (((f32(q[0]) * s + f32(q[1])) * s + f32(q[2])) * s + f32(q[3])) * s + f32(q[4])
    return x * above / below


@kernel
def activate(h: Floats, activation: int) -> None:
    """ReLU is applied on the way, by the kernel that gives h. So is its derivative."""
    if activation == TANH:
        for at in range(len(h)):
            h[at] = tanh(h[at])
    else:
        for at in range(len(h)):
            h[at] = f32(0.5) + f32(0.5) * tanh(f32(0.5) * h[at])


@kernel
def times_derivative(d: Floats, h: Floats, activation: int) -> None:
    if activation == TANH:
        for at in range(len(d)):
            d[at] *= f32(1) - h[at] * h[at]
    else:
        for at in range(len(d)):
            d[at] *= h[at] * (f32(1) - h[at])


@kernel
def _shrink(q: Floats, actions: int, shrink: f32) -> None:
    """Pull the actions towards their mean. The map is symmetric, so it is its own backward."""
    if shrink == 1:
        return
    base = q[actions * LANES :]  # the unit after the outputs
    share = (f32(1) - shrink) / f32(actions)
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


@inlined
def load(panel: Floats, table: Floats, rows: Ints, mean: Floats, gain: Floats) -> None:
    """Scale up to LANES rows of a contiguous table into the panel."""
    gather(panel, table, table.shape[1], rows, len(rows), mean, gain)


@kernel
def forward(shape: Shape, weights: Floats, panel: Floats) -> None:
    widths = shape.widths
    matrix, x = weights, panel  # both run on to the end, and move ahead with each layer
    kept = panel[shape.outputs + (widths[-1] + 1) * LANES :]
    for layer in range(1, len(widths)):
        fan_in, fan_out = widths[layer - 1], widths[layer]
        bias = matrix[fan_in * fan_out :]
        out = x[fan_in * LANES : (fan_in + fan_out) * LANES]
        is_hidden = layer < len(widths) - 1
        is_relu = is_hidden and shape.activation == RELU
        multiply(fan_out, out, matrix, bias, x, fan_in, is_relu and not shape.layer_norm)
        if is_hidden and shape.layer_norm:
            normalise(out, kept, fan_out, is_relu)
            kept = kept[(fan_out + 1) * LANES :]
        if not is_relu and (is_hidden or shape.sigmoid_output):
            activate(out, shape.activation if is_hidden else SIGMOID)
        matrix, x = bias[fan_out:], x[fan_in * LANES :]
    _shrink(x, widths[-1], shape.shrink)


@kernel
def add_layers_gradient(
    grad: Floats, d: Floats, outs: int, x: Floats, ins: int, scratch: Scratch, panels: int
) -> None:
    """Of its weights and then its biases, from a tile's deltas d and inputs x."""
    stride, ones = scratch.activations.shape[1], scratch.activations[0, -LANES:]
    add_outer(grad, d, outs, x, ins, stride, panels, scratch.turned)
    add_dots(grad[outs * ins :], ones, ONE, ZERO, d, outs, stride, panels, ZERO)


@kernel
def backward(shape: Shape, weights: Floats, grad: Floats, scratch: Scratch, panels: int) -> None:
    """Add to grad, given a tile's activations h and the deltas d at its outputs.

    With an empty grad, it only takes the deltas back to the first layer's outputs.
    """
    widths, h, d = shape.widths, scratch.activations, scratch.deltas
    out = shape.outputs  # where this layer's outputs begin in a panel; its inputs begin at x
    end = len(weights)
    kept, is_relu = h.shape[1] + SPARE, shape.activation == RELU
    for p in range(panels):
        _shrink(d[p, out:], widths[-1], shape.shrink)
        if shape.sigmoid_output:
            times_derivative(d[p, out : out + widths[-1] * LANES], h[p, out:], SIGMOID)
    for layer in range(len(widths) - 1, 0, -1):
        fan_in, fan_out = widths[layer - 1], widths[layer]
        start = end - (fan_in + 1) * fan_out
        x = out - fan_in * LANES
        if len(grad):
            deltas, inputs = d[0, out:], h[0, x:]
            add_layers_gradient(grad[start:], deltas, fan_out, inputs, fan_in, scratch, panels)
        if layer > 1:
            matrix = weights[start:]
            kept -= (fan_in + 1) * LANES
            for p in range(panels):
                before, inputs = d[p, x:out], h[p, x:out]
                multiply_back(fan_in, before, matrix, fan_in, d[p, out:], fan_out, inputs, is_relu)
                if not is_relu:
                    times_derivative(before, inputs, shape.activation)
                if shape.layer_norm:
                    normalise_backward(d[p, x:], h[p, kept:], fan_in)
        out, end = x, start


@kernel
def input_deltas(shape: Shape, weights: Floats, first: int, d: Floats) -> None:
    """After `backward`, take a panel's deltas d on to the inputs from number `first`."""
    fan_in, fan_out = shape.widths[0], shape.widths[1]
    out, deltas = d[first * LANES :], d[fan_in * LANES :]
    multiply_back(fan_in - first, out, weights[first:], fan_in, deltas, fan_out, out, NO)


@kernel
def best(top: Floats, q: Floats, actions: int, masks: Bools, rows: Ints) -> None:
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
