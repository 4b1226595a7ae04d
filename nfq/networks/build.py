"""Which network a run gets."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from nfq.base.errors import InputError
from nfq.base.machine import brief_spinning
from nfq.config.settings import NetSettings
from nfq.methods.actor_critic import ActorCritic
from nfq.networks import convolutional
from nfq.networks.convolutional import Convolutional, Frames
from nfq.networks.dense import ActionAsInput, Dense
from nfq.networks.module_source import ModuleSource
from nfq.networks.network import Network
from nfq.spaces.continuous import Continuous
from nfq.spaces.observations import Spaces

if TYPE_CHECKING:
    from nfq.networks.user_module import UserModule

ENCODING = 64  # what a critic's convolutions or module make of a state, before the action joins


def acting_part(network: Network) -> Network:
    """What turns a state into values or an action."""
    return network.actor if isinstance(network, ActorCritic) else network


def is_dense(network: Network) -> bool:
    return isinstance(acting_part(network), Dense | ActionAsInput)


def dense_part(network: Network) -> Dense:
    """For code that works on the layers themselves."""
    part = acting_part(network)
    if isinstance(part, ActionAsInput):
        return part.body
    if isinstance(part, Dense):
        return part
    raise InputError(f"This takes dense networks only, and not a {type(part).__name__}.")


def dense_parts(network: Network, weights: np.ndarray) -> list[list[tuple[np.ndarray, np.ndarray]]]:
    """Views of the layers of each network in the weights. An actor comes before its critics."""
    if not isinstance(network, ActorCritic):
        return [dense_part(network).layers(weights)]
    actor, *critics = network.parts(weights)
    return [dense_part(network).layers(actor), *map(network.critic.layers, critics)]


def is_module(network: Network | None) -> "TypeGuard[UserModule]":
    """Without importing torch to find out."""
    return hasattr(network, "source")


def module_constants(network: Network) -> dict[str, np.ndarray]:
    """The arrays beside the weights that a user's modules need."""
    encoder = network.encoder if isinstance(network, ActorCritic) else None
    constants: dict[str, np.ndarray] = {}
    for role, part in ("acting", acting_part(network)), ("encoder", encoder):
        if is_module(part):
            constants |= {f"module/{role}/{name}": x for name, x in part.constants.items()}
    return constants


def user_module(
    source: ModuleSource, obs_shape: tuple[int, ...], outputs: int, shrink: float
) -> "UserModule":
    with brief_spinning():
        from nfq.networks.user_module import UserModule

    return UserModule(source, obs_shape, outputs, shrink)


def make_network(net: NetSettings, spaces: Spaces) -> Network:
    head = spaces.head
    if net.action_is_input:
        return ActionAsInput(_dense(net, spaces.features + 1, 1, shrink=1), head.width, net.shrink)
    if not isinstance(head, Continuous):
        return _of_state(net, spaces, head.width, net.shrink)
    actor = _of_state(net, spaces, head.width, shrink=1)
    if isinstance(actor, Dense):
        return ActorCritic.of_dense(actor)
    encoder = _of_state(replace(net, hidden=(), initialisation="fan_in"), spaces, ENCODING, 1)
    return ActorCritic(actor, _dense(net, ENCODING + head.width, 1, shrink=1), encoder)


def _of_state(net: NetSettings, spaces: Spaces, outputs: int, shrink: float) -> Network:
    if net.module is not None:
        return user_module(ModuleSource.of(net.module), spaces.state_shape, outputs, shrink)
    if not net.conv:
        return _dense(net, spaces.features, outputs, shrink)
    frames = Frames.of(spaces.shape, spaces.history + 1)
    layers = convolutional.layers_for(frames) if net.conv == "auto" else net.conv
    inputs = math.prod(convolutional.plan(frames, layers)[-1].outputs)
    return Convolutional(frames, layers, _dense(net, inputs, outputs, shrink))


def _dense(net: NetSettings, inputs: int, outputs: int, shrink: float) -> Dense:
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
