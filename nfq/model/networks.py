"""Which network a run gets."""

import numpy as np

from nfq.base.errors import InputError
from nfq.config.settings import NetSettings
from nfq.model.actions import Head
from nfq.model.actor_critic import ActorCritic
from nfq.model.continuous import Continuous
from nfq.model.dense import ActionAsInput, Dense
from nfq.model.network import Network


def dense_part(network: Network) -> Dense:
    """For code that works on the layers themselves."""
    if isinstance(network, ActionAsInput):
        return network.body
    if isinstance(network, ActorCritic):
        return network.actor
    if isinstance(network, Dense):
        return network
    raise InputError(f"This takes dense networks only, and not a {type(network).__name__}.")


def dense_parts(network: Network, weights: np.ndarray) -> list[list[tuple[np.ndarray, np.ndarray]]]:
    """Views of the layers of each network in the weights. An actor comes before its critics."""
    if not isinstance(network, ActorCritic):
        return [dense_part(network).layers(weights)]
    actor, *critics = network.parts(weights)
    return [network.actor.layers(actor), *map(network.critic.layers, critics)]


def make_network(net: NetSettings, features: int, head: Head) -> Network:
    def dense(inputs: int, outputs: int, shrink: float) -> Dense:
        return Dense(
            inputs,
            net.hidden,
            outputs,
            net.activation,
            shrink,
            net.sigmoid_output,
            net.layer_norm,
            net.initialisation,
        )

    if isinstance(head, Continuous):
        return ActorCritic(dense(features, head.width, shrink=1))
    if net.action_is_input:
        return ActionAsInput(dense(features + 1, 1, shrink=1), head.width, net.shrink)
    return dense(features, head.width, net.shrink)
