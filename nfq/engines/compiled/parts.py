"""`networks/autoregressive.py` on panels of LANES rows, from the trunk's sums on.

A panel holds the running sums and as many spare units. Then comes a block for the value and for
each part: its hidden units, what layer normalisation keeps, its scores, the features of what it
took, and its highest score. Last come ones, for the biases. A second panel holds the deltas.
"""

import itertools
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from nfq.base.jit import Bools, Floats, inlined, kernel
from nfq.engines.compiled.layer_norm import normalise, normalise_backward
from nfq.engines.compiled.layers import (
    NO,
    RELU,
    Scratch,
    activate,
    add_layers_gradient,
    clear,
    panels_of_size,
    times_derivative,
)
from nfq.engines.compiled.products import multiply, multiply_back
from nfq.engines.compiled.support import ACTIVATIONS
from nfq.engines.compiled.vectors import LANES
from nfq.networks.autoregressive import Autoregressive, Part
from nfq.networks.spline import LEAST_BEND, SEGMENTS

# After those of a `Part`: where its two layers begin in the weights, and where its
# pieces begin in a panel.
FIELDS = (
    *("count", "start", "is_amount", "scorer", "embedding"),
    *("hidden", "kept", "scores", "features", "highest"),
)
Block = np.record
NO_EMBEDDING = -1


class Parts(NamedTuple):
    blocks: np.ndarray  # records of FIELDS. The first is the value's, with one score.
    width: int  # of the last hidden layer
    activation: int
    layer_norm: bool
    shrink: f32
    panel_size: int

    @classmethod
    def of(cls, network: Autoregressive) -> "Parts":
        last, parts = network.value_layer, [Part(1, 0, is_amount=False), *network.parts]
        sizes = (layer.size for layer in network.layers[:-1])
        starts = list(itertools.accumulate(sizes, initial=network.trunk.size))
        scorers, embeddings = starts[: len(parts)], starts[len(parts) :]
        # Nothing follows from what the value, or the last part, has taken.
        embeddings = [NO_EMBEDDING, *embeddings, NO_EMBEDDING]
        blocks, end = [], 2 * last.inputs * LANES
        for part, scorer, embedding in zip(parts, scorers, embeddings, strict=True):
            units = last.inputs, last.inputs + 1, part.size, part.size, 1
            *places, end = itertools.accumulate((x * LANES for x in units), initial=end)
            blocks.append((*part, scorer, embedding, *places))
        table = np.array(blocks, [(name, np.int64) for name in FIELDS])
        activation = ACTIVATIONS.index(last.activation)
        return cls(
            table, last.inputs, activation, last.layer_norm, f32(network.shrink), end + LANES
        )

    def new_panels(self, count: int) -> Floats:
        return panels_of_size(self.panel_size, count)


@kernel
def begin(parts: Parts, panel: Floats, sums: Floats) -> None:
    for i in range(parts.width * LANES):
        panel[i] = sums[i]


@kernel
def score(parts: Parts, block: Block, weights: Floats, panel: Floats) -> None:
    """From the running sums to the block's scores, which are not yet shrunk."""
    hidden, is_relu = panel[block.hidden : block.kept], parts.activation == RELU
    least = f32(0) if is_relu and not parts.layer_norm else f32(-np.inf)
    for i in range(len(hidden)):
        hidden[i] = least if panel[i] < least else panel[i]
    if parts.layer_norm:
        normalise(hidden, panel[block.kept :], parts.width, is_relu)
    if not is_relu:
        activate(hidden, parts.activation)
    matrix = weights[block.scorer :]
    bias = matrix[block.count * parts.width :]
    multiply(block.count, panel[block.scores :], matrix, bias, hidden, parts.width, NO)


@inlined
def best(block: Block, panel: Floats, lane: int, mask: Bools, row: int) -> f32:
    """What to take in one lane. It also leaves the score of that in the panel."""
    scores = panel[block.scores + lane :]
    taken, highest = f32(0), f32(-np.inf)
    if block.is_amount:
        for segment in range(SEGMENTS):
            left, middle = scores[segment * LANES], scores[(segment + 1) * LANES]
            right = scores[(segment + 2) * LANES]
            slope, bend = (right - left) / f32(2), f32(2) * middle - left - right
            shift = min(max(slope / max(bend, f32(LEAST_BEND)), f32(-0.5)), f32(0.5))
            value = middle + slope * shift - bend * (shift * shift + f32(0.25)) / f32(2)
            if value > highest:
                highest = value
                taken = (f32(segment + 0.5) + shift) * f32(2 / SEGMENTS) - f32(1)
    else:
        for at in range(block.count):
            is_higher = scores[at * LANES] > highest
            if mask.shape[1]:
                is_higher &= mask[row, block.start + at]
            highest = scores[at * LANES] if is_higher else highest
            taken = f32(at) if is_higher else taken
    panel[block.highest + lane] = highest
    return taken


@inlined
def add_features(block: Block, out: Floats, lane: int, taken: f32, factor: f32) -> None:
    """To one lane of `block.count` units."""
    if block.is_amount:
        place = (taken + f32(1)) * f32(SEGMENTS / 2)
        segment = min(max(int(place), 0), SEGMENTS - 1)
        ahead = place - f32(segment)
        behind = f32(1) - ahead
        out[segment * LANES + lane] += factor * behind * behind / f32(2)
        out[(segment + 1) * LANES + lane] += factor * (f32(0.5) + ahead * behind)
        out[(segment + 2) * LANES + lane] += factor * ahead * ahead / f32(2)
    else:
        out[int(taken) * LANES + lane] += factor


@kernel
def embed(parts: Parts, block: Block, weights: Floats, panel: Floats) -> None:
    """Add what the block has taken to the running sums."""
    if block.embedding == NO_EMBEDDING:
        return
    matrix, spare = weights[block.embedding :], panel[parts.width * LANES :]
    bias = matrix[block.count * parts.width :]
    multiply(parts.width, spare, matrix, bias, panel[block.features :], block.count, NO)
    for i in range(parts.width * LANES):
        panel[i] += spare[i]


@kernel
def back_to_sums(
    parts: Parts, weights: Floats, grad: Floats, scratch: Scratch, panels: int
) -> None:
    """Add to grad, from the deltas at the scores. Those at the trunk's sums end up first."""
    h, d, width = scratch.activations, scratch.deltas, parts.width
    is_relu = parts.activation == RELU
    for p in range(panels):
        clear(d[p, : width * LANES])
    for at in range(len(parts.blocks) - 1, -1, -1):
        block = parts.blocks[at]
        if block.embedding != NO_EMBEDDING:  # the sums' deltas are so far the later parts'
            features = h[0, block.features :]
            grads = grad[block.embedding :]
            add_layers_gradient(grads, d[0], width, features, block.count, scratch, panels)
        at_scores, hidden = d[0, block.scores :], h[0, block.hidden :]
        grads = grad[block.scorer :]
        add_layers_gradient(grads, at_scores, block.count, hidden, width, scratch, panels)
        for p in range(panels):
            deltas, hidden = d[p, block.hidden : block.kept], h[p, block.hidden : block.kept]
            matrix, at_scores = weights[block.scorer :], d[p, block.scores :]
            multiply_back(width, deltas, matrix, width, at_scores, block.count, hidden, is_relu)
            if not is_relu:
                times_derivative(deltas, hidden, parts.activation)
            if parts.layer_norm:
                normalise_backward(deltas, h[p, block.kept :], width)
            at_sums = d[p]
            for i in range(len(deltas)):
                at_sums[i] += deltas[i]
