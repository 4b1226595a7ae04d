"""Greedy actions from the compiled forward pass."""

import numpy as np

from nfq.model.actions import Greedy
from nfq.model.dense import Dense
from nfq.model.network import Params
from nfq.update.compiled.jit import Bools, Floats, Ints, entry
from nfq.update.compiled.layers import SPARE, Shape, best, forward, load, new_panels
from nfq.update.compiled.vectors import LANES


def compiled_greedy(network: Dense, params: Params, width: int) -> Greedy:
    shape = Shape.of(network)
    stack = params.weights, params.obs_mean, params.obs_gain
    panel = new_panels(network, 1)[0]
    lanes = np.arange(LANES, dtype=np.int32)

    def greedy(slots: np.ndarray, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        actions = np.zeros(len(slots), np.int64)
        obs, mask = np.ascontiguousarray(obs), np.ascontiguousarray(mask)
        _act(*shape, *stack, panel, lanes, slots // width, obs, mask, actions)
        return actions

    return greedy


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
    panel: Floats,
    lanes: Ints,
    owner: Ints,
    obs: Floats,
    mask: Bools,
    actions: Ints,
) -> None:
    """actions[n] = the best one for obs[n] under network owner[n]. `lanes` is 0, 1, ... LANES - 1.

    The arguments are flat, since tuples take Numba longer to unpack than this takes to run.
    """
    shape = Shape(widths, activation, shrink, outputs, sigmoid_output, layer_norm)
    q, top = panel[outputs:], panel[SPARE:]
    end = 0
    while end < len(obs):
        first, net = end, owner[end]
        while end < min(first + LANES, len(obs)) and owner[end] == net:
            end += 1
        rows = lanes[: end - first]
        load(panel, obs[first:], rows, mean[net], gain[net])
        forward(shape, weights[net], panel)
        best(top, q, widths[-1], mask[first:], rows)
        choice = actions[first:end]
        for action in range(widths[-1] - 1, -1, -1):  # a tie goes to the first
            values = q[action * LANES :]
            for lane in range(len(choice)):
                allowed = not mask.shape[1] or mask[first + lane, action]
                is_best = allowed & (values[lane] == top[lane])
                choice[lane] = action if is_best else choice[lane]
