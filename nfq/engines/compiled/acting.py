"""Greedy actions from the compiled forward pass."""

from typing import NamedTuple

import numpy as np

from nfq.base.jit import Bools, Floats, Ints, entry, kernel
from nfq.engines.compiled.layers import SPARE, Shape, best, forward, load, new_panels, tanh
from nfq.engines.compiled.vectors import LANES
from nfq.networks.dense import Dense
from nfq.networks.network import Params


class Stack(NamedTuple):
    """An actor's weights come first, so its critics' are never read."""

    weights: Floats
    mean: Floats
    gain: Floats
    is_actor: bool


class CompiledGreedy:
    """A `Greedy`, with the parts that compiled episodes need."""

    def __init__(self, network: Dense, params: Params, width: int, is_actor: bool) -> None:
        self.network, self.width, self.shape = network, width, Shape.of(network)
        self.stack = Stack(params.weights, params.obs_mean, params.obs_gain, is_actor)
        self.fixed = *self.shape, *self.stack, width, self.new_panel(), np.zeros(LANES, np.int32)

    def new_panel(self) -> Floats:
        return new_panels(self.network, 1)[0]

    def new_actions(self, count: int) -> Floats:
        return np.zeros((count, self.network.outputs if self.stack.is_actor else 1), np.float32)

    def __call__(self, slots: np.ndarray, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        actions = self.new_actions(len(slots))
        _act(*self.fixed, slots, np.ascontiguousarray(obs), np.ascontiguousarray(mask), actions)
        return actions if self.stack.is_actor else actions[:, 0].astype(np.int64)


@kernel
def choose(
    shape: Shape,
    stack: Stack,
    net: int,
    obs: Floats,
    mask: Bools,
    rows: Ints,
    panel: Floats,
    actions: Floats,
) -> None:
    """actions[lane] = the actuators for obs[rows[lane]], or the number of the best action."""
    q, top, outputs = panel[shape.outputs :], panel[SPARE:], shape.widths[-1]
    load(panel, obs, rows, stack.mean[net], stack.gain[net])
    forward(shape, stack.weights[net], panel)
    if stack.is_actor:
        for lane in range(len(rows)):
            for actuator in range(outputs):
                actions[lane, actuator] = tanh(q[actuator * LANES + lane])
        return
    best(top, q, outputs, mask, rows)
    for lane in range(len(rows)):
        choice = 0
        for action in range(outputs - 1, -1, -1):  # a tie goes to the first
            allowed = not mask.shape[1] or mask[rows[lane], action]
            is_best = allowed & (q[action * LANES + lane] == top[lane])
            choice = action if is_best else choice
        actions[lane, 0] = choice


@entry
def _act(
    widths: Ints,
    activation: int,
    shrink: np.float32,
    outputs: int,
    sigmoid_output: bool,
    layer_norm: bool,
    weights: Floats,
    mean: Floats,
    gain: Floats,
    is_actor: bool,
    width: int,
    panel: Floats,
    rows: Ints,
    slots: Ints,
    obs: Floats,
    mask: Bools,
    actions: Floats,
) -> None:
    """The arguments are flat, since tuples take Numba longer to unpack than this takes to run."""
    shape = Shape(widths, activation, shrink, outputs, sigmoid_output, layer_norm)
    stack = Stack(weights, mean, gain, is_actor)
    end = 0
    while end < len(obs):
        first, net = end, slots[end] // width
        while end < min(first + LANES, len(obs)) and slots[end] // width == net:
            rows[end - first] = end
            end += 1
        choose(shape, stack, net, obs, mask, rows[: end - first], panel, actions[first:])
