"""The network that the keys under `net` ask for, or that a policy's file describes."""

from typing import TYPE_CHECKING, cast

from nfq.base.archive import Json
from nfq.base.machine import brief_spinning
from nfq.config import Config, NetConfig
from nfq.networks import convolutional
from nfq.networks.convolutional import Convolutional
from nfq.networks.dense import Dense, Initialisation
from nfq.networks.module_source import ModuleSource, Trust
from nfq.networks.network import Network
from nfq.spaces.images import Frames, ImageSpaces
from nfq.spaces.observations import Spaces

if TYPE_CHECKING:
    from nfq.networks.user_module import UserModule


def build_network(
    net: NetConfig, spaces: Spaces, outputs: int, initialisation: Initialisation
) -> Network:
    """From a state to that many outputs."""
    if net.module is not None:
        return _user_module(ModuleSource.of(net.module), spaces.state_shape, outputs, net.shrink)
    if not net.conv:
        return build_dense(net, spaces.features, outputs, initialisation)
    frames = cast(ImageSpaces, spaces).frames
    layers = _layers(net, frames)
    last = convolutional.plan(frames, layers)[-1]
    readings = spaces.features - frames.pixels
    inputs = convolutional.encoded_size(last, net.has_strips) + readings
    dense = build_dense(net, inputs, outputs, initialisation)
    return Convolutional(frames, layers, dense, net.has_strips)


def _layers(net: NetConfig, frames: Frames) -> tuple[convolutional.LayerShape, ...]:
    if isinstance(net.conv, list):
        given = (layer for layer in net.conv if isinstance(layer, list))
        return tuple((filters, kernel, stride) for filters, kernel, stride in given)
    if net.has_strips:
        return convolutional.layers_for_strips(frames)
    return convolutional.layers_for(frames)


def build_dense(net: NetConfig, inputs: int, outputs: int, initialisation: Initialisation) -> Dense:
    return Dense(
        inputs,
        tuple(net.hidden),
        outputs,
        net.activation,
        net.shrink,
        sigmoid_output=net.paper,
        layer_norm=net.layer_norm,
        initialisation=initialisation,
    )


def usual_initialisation(config: Config) -> Initialisation:
    return "small_output" if config.fit.scale else "fan_in"


def read_network(saved: Json, trust: Trust) -> Network:
    if "conv" in saved:
        return Convolutional.read_from(saved)
    if "module" not in saved:
        return Dense.read_from(saved)
    source, obs_shape = trust.source(saved["module"]), tuple(saved["obs_shape"])
    network = _user_module(source, obs_shape, saved["outputs"], saved["shrink"])
    network.check_shapes([(name, tuple(shape)) for name, shape in saved["parameters"]])
    return network


def _user_module(
    source: ModuleSource, obs_shape: tuple[int, ...], outputs: int, shrink: float
) -> "UserModule":
    with brief_spinning():
        from nfq.networks.user_module import UserModule

    return UserModule(source, obs_shape, outputs, shrink)
