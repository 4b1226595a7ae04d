"""Convolutions on panels of LANES rows, ahead of the dense layers.

Each window of a map is copied out, and then meets the kernels as if they were a dense layer.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32
from numpy.typing import NDArray

from nfq.base.jit import Floats, Ints, inlined, kernel
from nfq.engines.compiled.gradients import add_dots
from nfq.engines.compiled.layer_norm import normalise, normalise_backward
from nfq.engines.compiled.layers import NO, ONE, TILE_PANELS, ZERO, aligned_zeros
from nfq.engines.compiled.products import multiply, multiply_back
from nfq.engines.compiled.strips import pool, pool_backward, strips_of_units
from nfq.engines.compiled.units import add_unit, copy_relu, copy_scaled, transpose
from nfq.engines.compiled.vectors import LANES
from nfq.networks.convolutional import Convolutional
from nfq.networks.network import Params

WINDOWS_AT_ONCE = 8  # whose gradients are summed in one product

# `depth` is the number of inputs in a window. The last four say where the layer's part begins in
# the weights, in `Encoder.taps`, and in a panel of `Encoder.maps` for its inputs and its outputs.
FIELDS = "filters", "depth", "windows", "weights", "taps", "inputs", "outputs"
Layer = np.record


class Encoder(NamedTuple):
    """The convolutions' plan, and one thread's memory for them."""

    layers: np.ndarray  # records of FIELDS
    taps: Ints  # for each window of each layer, the input that each weight meets; -1 off the edge
    size: int  # the weights that come before the dense layers'
    layer_norm: bool
    strips: Ints  # `strips_of_units` for the last layer, or empty if it is not pooled
    encoded: int  # the dense layers' inputs that come from it
    frames: NDArray  # [length, width], which the rows' numbers refer to
    frame_pixels: int  # with which each of them begins
    readings: Floats  # [length, any], whose last columns are each frame's other readings
    frame_readings: int
    pixels: NDArray  # [panels, features * LANES], unscaled
    maps: Floats  # [panels, units * LANES], each layer's before its ReLU, and a spare unit
    deltas: Floats  # the loss's gradient at one panel's maps
    windows: Floats  # [WINDOWS_AT_ONCE * depth * LANES]
    starts: Ints  # [LANES], where each row's frame begins
    ones: Floats

    @classmethod
    def of(cls, network: Convolutional, dtype: np.dtype, panels: int = TILE_PANELS) -> "Encoder":
        features = math.prod(network.convolutions[0].inputs)
        numbers = network.frames.as_maps(1 + np.arange(features, dtype=np.int32)[None])
        layers, taps = [], np.zeros(0, np.int32)
        weights = inputs = outputs = 0
        for convolution in network.convolutions:
            filters, depth = convolution.filters, math.prod(convolution.kernels[1:])
            units = math.prod(convolution.outputs)
            layers.append((filters, depth, units // filters, weights, len(taps), inputs, outputs))
            taps = np.append(taps, convolution.windows(numbers) - 1)
            numbers = 1 + np.arange(units, dtype=np.int32).reshape(1, *convolution.outputs)
            weights += filters * (depth + 1)
            inputs, outputs = outputs, outputs + (units + 1) * LANES
        table = np.array(layers, [(name, np.int64) for name in FIELDS])
        strips: Ints = np.zeros((0, 3), np.int32)
        if network.has_strips:
            strips = strips_of_units(*network.convolutions[-1].outputs)
        return cls(
            layers=table,
            taps=taps,
            size=weights,
            layer_norm=network.dense.layer_norm,
            strips=strips,
            encoded=network.dense.inputs - network.readings,
            frames=np.zeros((0, 0), dtype),
            frame_pixels=0,
            readings=np.zeros((0, 0), f32),
            frame_readings=0,
            pixels=np.zeros((panels, features * LANES), dtype),
            maps=aligned_zeros(panels * outputs).reshape(panels, outputs),
            deltas=aligned_zeros(outputs),
            windows=aligned_zeros(WINDOWS_AT_ONCE * table["depth"].max() * LANES),
            starts=np.zeros(LANES, np.int64),
            ones=np.ones(LANES, f32),
        )

    def reading(self, frames: np.ndarray, pixels: int, readings: int) -> "Encoder":
        """From frames that each hold so many of those."""
        floats = frames.view(f32) if readings else self.readings
        return self._replace(
            frames=frames, frame_pixels=pixels, readings=floats, frame_readings=readings
        )


@kernel
def _load(encoder: Encoder, pixels: NDArray, stacks: Ints, rows: Ints) -> None:
    """The frames that `stacks[row]` numbers, into a panel. Spare lanes repeat the last row."""
    frames, starts, count = encoder.frames, encoder.starts, encoder.frame_pixels
    length, width = frames.shape
    whole = count - count % LANES
    for at in range(stacks.shape[1]):
        for lane in range(LANES):
            number = stacks[rows[min(lane, len(rows) - 1)], at] % length
            starts[lane] = number * width
            for pixel in range(whole, count):
                pixels[(at * count + pixel) * LANES + lane] = frames[number, pixel]
        for pixel in range(0, whole, LANES):
            transpose(pixels, at * count + pixel, frames, starts, pixel)


@kernel
def _load_readings(encoder: Encoder, params: Params, stacks: Ints, rows: Ints, out: Floats) -> None:
    count, pixels = encoder.frame_readings, stacks.shape[1] * encoder.frame_pixels
    mean, gain = params.obs_mean[pixels:], params.obs_gain[pixels:]
    for unit in range(stacks.shape[1] * count):
        at, column = unit // count, encoder.readings.shape[1] - count + unit % count
        for lane in range(LANES):
            number = stacks[rows[min(lane, len(rows) - 1)], at] % len(encoder.frames)
            out[unit * LANES + lane] = (encoder.readings[number, column] - mean[unit]) * gain[unit]


@inlined
def _taps(encoder: Encoder, layer: Layer, window: int) -> Ints:
    start = layer.taps + window * layer.depth
    return encoder.taps[start : start + layer.depth]


@inlined
def _copy_window(
    encoder: Encoder, params: Params, p: int, layer: Layer, window: int, out: Floats
) -> None:
    """The first layer's pixels are scaled on the way, and the others' inputs pass their ReLU."""
    taps, pixels = _taps(encoder, layer, window), encoder.pixels[p]
    maps = encoder.maps[p, layer.inputs :]
    for at in range(len(taps)):
        tap = taps[at]
        if tap < 0:
            for lane in range(LANES):
                out[at * LANES + lane] = 0
        elif layer.outputs == 0:
            copy_scaled(out, at, pixels, tap, params.obs_mean, params.obs_gain)
        else:
            copy_relu(out, at, maps, tap)


@kernel
def encode(
    encoder: Encoder, params: Params, weights: Floats, stacks: Ints, rows: Ints, p: int, out: Floats
) -> None:
    """From up to LANES rows to the dense layers' inputs. Panel p keeps the maps."""
    _load(encoder, encoder.pixels[p], stacks, rows)
    for layer in encoder.layers:
        filters, depth = layer.filters, layer.depth
        kernels, maps = weights[layer.weights :], encoder.maps[p, layer.outputs :]
        bias = kernels[filters * depth :]
        for window in range(layer.windows):
            _copy_window(encoder, params, p, layer, window, encoder.windows)
            sums = maps[window * filters * LANES :]
            multiply(filters, sums, kernels, bias, encoder.windows, depth, NO)
        units = layer.windows * filters
        if encoder.layer_norm:
            normalise(maps, maps, units, NO)
    if len(encoder.strips):
        pool(encoder.strips, maps, out[: encoder.encoded * LANES])
    else:
        for unit in range(units):
            copy_relu(out, unit, maps, unit)
    _load_readings(encoder, params, stacks, rows, out[encoder.encoded * LANES :])


@kernel
def _add_kernels_gradient(
    encoder: Encoder, params: Params, p: int, layer: Layer, d: Floats, grad: Floats
) -> None:
    filters, depth, x = layer.filters, layer.depth, encoder.windows
    biases = grad[filters * depth :]
    for first in range(0, layer.windows, WINDOWS_AT_ONCE):
        count = min(WINDOWS_AT_ONCE, layer.windows - first)
        for at in range(count):
            _copy_window(encoder, params, p, layer, first + at, x[at * depth * LANES :])
        deltas, stride = d[first * filters * LANES :], filters * LANES
        add_dots(grad, deltas, filters, stride, x, depth, depth * LANES, count, ZERO)
        add_dots(biases, encoder.ones, ONE, ZERO, deltas, filters, stride, count, ZERO)


@kernel
def _deltas_at_inputs(encoder: Encoder, layer: Layer, kernels: Floats, d: Floats) -> None:
    filters, depth, x = layer.filters, layer.depth, encoder.windows
    deltas = encoder.deltas[layer.inputs : layer.outputs]
    for i in range(len(deltas)):
        deltas[i] = 0
    for window in range(layer.windows):
        multiply_back(depth, x, kernels, depth, d[window * filters * LANES :], filters, x, NO)
        taps = _taps(encoder, layer, window)
        for at in range(depth):
            if taps[at] >= 0:
                add_unit(deltas, taps[at], x, at)


@kernel
def encode_backward(
    encoder: Encoder, params: Params, grad: Floats, p: int, outputs: Floats, at_outputs: Floats
) -> None:
    """Add to grad, given what `encode` gave for panel p, and the deltas at it."""
    d = at_outputs
    if len(encoder.strips):
        last = encoder.layers[-1].outputs
        d = encoder.deltas[last:]
        pool_backward(encoder.strips, encoder.maps[p, last:], outputs, at_outputs, d)
    for at in range(len(encoder.layers) - 1, -1, -1):
        layer = encoder.layers[at]
        units, maps = layer.windows * layer.filters, encoder.maps[p, layer.outputs :]
        for i in range(units * LANES):
            d[i] = d[i] if maps[i] > 0 else f32(0)
        if encoder.layer_norm:
            normalise_backward(d, maps, units)
        _add_kernels_gradient(encoder, params, p, layer, d, grad[layer.weights :])
        if at:
            _deltas_at_inputs(encoder, layer, params.weights[layer.weights :], d)
            d = encoder.deltas[layer.inputs :]
