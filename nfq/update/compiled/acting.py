"""Greedy actions from the compiled forward pass."""

import functools
from collections.abc import Callable

import numpy as np

from nfq.model.actions import Greedy
from nfq.model.dense import Dense
from nfq.model.network import Params
from nfq.update.compiled.jit import Bools, Floats, Ints, entry
from nfq.update.compiled.layers import SPARE, Shape, best, forward, load, new_panels, tanh
from nfq.update.compiled.vectors import LANES


def compiled_greedy(network: Dense, params: Params, width: int) -> Greedy:
    act = _bind(network, params)
    no_outputs = np.zeros((0, 0), np.float32)

    def greedy(slots: np.ndarray, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        actions = np.zeros(len(slots), np.int64)
        obs, mask = np.ascontiguousarray(obs), np.ascontiguousarray(mask)
        act(slots // width, obs, mask, actions, no_outputs)
        return actions

    return greedy


def compiled_actor(actor: Dense, params: Params, width: int) -> Greedy:
    """The actor's weights come first, so the critics' are never read."""
    act = _bind(actor, params)
    no_choices = np.zeros(0, np.int64)

    def greedy(slots: np.ndarray, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        actions = np.zeros((len(slots), actor.outputs), np.float32)
        act(slots // width, np.ascontiguousarray(obs), mask, no_choices, actions)
        return actions

    return greedy


def _bind(network: Dense, params: Params) -> Callable[..., None]:
    stack = params.weights, params.obs_mean, params.obs_gain
    panel, lanes = new_panels(network, 1)[0], np.arange(LANES, dtype=np.int32)
    return functools.partial(_act, *Shape.of(network), *stack, panel, lanes)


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
    actuators: Floats,
) -> None:
    """actions[n] = the best one for obs[n] under network owner[n]. `lanes` is 0, 1, ... LANES - 1.

    For an actor, `actions` is empty, and actuators[n] gets the tanh of its outputs.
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
        if len(actuators):
            for lane in range(len(rows)):
                for actuator in range(widths[-1]):
                    actuators[first + lane, actuator] = tanh(q[actuator * LANES + lane])
            continue
        best(top, q, widths[-1], mask[first:], rows)
        choice = actions[first:end]
        for action in range(widths[-1] - 1, -1, -1):  # a tie goes to the first
            values = q[action * LANES :]
            for lane in range(len(choice)):
                allowed = not mask.shape[1] or mask[first + lane, action]
                is_best = allowed & (values[lane] == top[lane])
                choice[lane] = action if is_best else choice[lane]
