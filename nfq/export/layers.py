"""Any of our networks as a plain list of dense layers, so that exporters need no special cases."""

from typing import NamedTuple

import numpy as np

from nfq.network import Layout, Nets


class Dense(NamedTuple):
    matrix: np.ndarray  # [out, in]
    bias: np.ndarray
    activation: str | None


def dense_layers(layout: Layout, net: Nets) -> list[Dense]:
    """From scaled inputs to the values in the network's own units."""
    actions = layout.actions
    layers = [Dense(w[0], b[0, 0], layout.activation) for w, b in layout.layers(net.weights)]
    layers[-1] = layers[-1]._replace(activation="sigmoid" if layout.paper else None)
    if layout.paper:  # a copy of the network for each action, side by side
        (matrix, bias, activation), *rest = layers
        biases = bias + np.linspace(-1, 1, actions)[:, None] * matrix[:, -1]
        layers = [Dense(np.tile(matrix[:, :-1], (actions, 1)), biases.ravel(), activation)]
        layers += [Dense(np.kron(np.eye(actions), w), np.tile(b, actions), f) for w, b, f in rest]
        layers.append(Dense(np.eye(actions), np.zeros(actions), None))

    def shrunk(x: np.ndarray) -> np.ndarray:
        mean = x.mean(0, dtype=float)
        return mean + layout.shrink * (x - mean)

    layers[-1] = Dense(shrunk(layers[-1].matrix), shrunk(layers[-1].bias), None)
    return [Dense(w.astype(np.float32), b.astype(np.float32), f) for w, b, f in layers]
