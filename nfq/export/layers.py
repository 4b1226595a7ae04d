"""Any of our networks as a plain list of dense layers, so that exporters need no special cases."""

from typing import NamedTuple

import numpy as np

from nfq.methods.actor_critic import ActorCritic
from nfq.networks.build import dense_part
from nfq.networks.dense import ActionAsInput
from nfq.networks.network import Network, Params
from nfq.spaces.continuous import Continuous


class Layer(NamedTuple):
    matrix: np.ndarray  # [out, in]
    bias: np.ndarray
    activation: str | None
    norm_groups: int = 0  # equal runs of units, each of which is normalised before the activation


def plain_layers(network: Network, params: Params) -> list[Layer]:
    """From scaled inputs to the values in the network's own units, or to an actor's actions."""
    dense = dense_part(network)
    weights = params.weights[:, : dense.size]
    groups = 1 if dense.layer_norm else 0
    layers = [Layer(w[0], b[0, 0], dense.activation, groups) for w, b in dense.layers(weights)]
    if isinstance(network, ActorCritic):
        return [*layers[:-1], layers[-1]._replace(activation="tanh", norm_groups=0)]
    layers[-1] = layers[-1]._replace(
        activation="sigmoid" if dense.sigmoid_output else None, norm_groups=0
    )
    shrink = dense.shrink
    if isinstance(network, ActionAsInput):
        layers, shrink = _side_by_side(layers, network.outputs), network.shrink
    if layers[-1].activation:  # shrinking needs a linear layer to fold into
        outputs = len(layers[-1].bias)
        layers.append(Layer(np.eye(outputs), np.zeros(outputs), None))

    def shrunk(x: np.ndarray) -> np.ndarray:
        mean = x.mean(0, dtype=float)
        return mean + shrink * (x - mean)

    layers[-1] = Layer(shrunk(layers[-1].matrix), shrunk(layers[-1].bias), None)
    return [
        x._replace(matrix=x.matrix.astype(np.float32), bias=x.bias.astype(np.float32))
        for x in layers
    ]


def _side_by_side(layers: list[Layer], actions: int) -> list[Layer]:
    """A copy of the network for each action, whose input becomes part of the first bias."""
    copies: list[Layer] = []
    for matrix, bias, activation, groups in layers:
        if copies:
            matrix, bias = np.kron(np.eye(actions), matrix), np.tile(bias, actions)
        else:
            biases = bias + np.linspace(-1, 1, actions)[:, None] * matrix[:, -1]
            matrix, bias = np.tile(matrix[:, :-1], (actions, 1)), biases.ravel()
        copies.append(Layer(matrix, bias, activation, groups * actions))
    return copies


def float32_bounds(head: Continuous) -> tuple[np.ndarray, np.ndarray]:
    """Rounded inwards, so that an exported action never passes the true ones."""
    low, high = np.array(head.low, np.float32), np.array(head.high, np.float32)
    inner_low = np.where(low < np.array(head.low), np.nextafter(low, high), low)
    inner_high = np.where(high > np.array(head.high), np.nextafter(high, low), high)
    return inner_low, inner_high
