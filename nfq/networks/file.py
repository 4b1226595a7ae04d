"""A network's shape, as a policy's file describes it."""

from typing import Any

from nfq.base.errors import NfqError
from nfq.methods.actor_critic import ActorCritic
from nfq.networks import build
from nfq.networks.convolutional import Convolutional, Frames
from nfq.networks.dense import ActionAsInput, Dense
from nfq.networks.module_source import Trust
from nfq.networks.network import Network

Json = dict[str, Any]

_FRAMES = "stack", "height", "width", "channels", "channels_first"


def write_network(network: Network) -> Json:
    if type(network) is ActorCritic:
        saved = {"actor": write_network(network.actor)}
        if network.encoder:
            saved["critic"] = write_network(network.critic)
            saved["encoder"] = write_network(network.encoder)
        return saved
    if type(network) is Convolutional:
        frames = dict(zip(_FRAMES, network.frames, strict=True))
        return {"frames": frames, "conv": network.layers, "dense": write_network(network.dense)}
    if build.is_module(network):
        return {
            "module": network.source.name,
            "obs_shape": network.obs_shape,
            "outputs": network.outputs,
            "shrink": network.shrink,
            "parameters": list(network.shapes.items()),
        }
    if type(network) is Dense:
        dense, features = network, network.inputs
    elif type(network) is ActionAsInput:
        dense, features = network.body, network.body.inputs - 1
    else:
        raise NfqError(f"A policy file cannot describe a {type(network).__name__} network.")
    return {
        "features": features,
        "hidden": dense.hidden,
        "actions": network.outputs,
        "activation": dense.activation,
        "shrink": network.shrink,
        "paper": type(network) is ActionAsInput,
        "layer_norm": dense.layer_norm,
    }


def read_network(saved: Json, trust: Trust) -> Network:
    if "encoder" in saved:
        actor, encoder = read_network(saved["actor"], trust), read_network(saved["encoder"], trust)
        return ActorCritic(actor, _read_dense(saved["critic"]), encoder)
    if "actor" in saved:
        return ActorCritic.of_dense(_read_dense(saved["actor"]))
    if "conv" in saved:
        frames = Frames(*(saved["frames"][name] for name in _FRAMES))
        layers = tuple((filters, kernel, stride) for filters, kernel, stride in saved["conv"])
        return Convolutional(frames, layers, _read_dense(saved["dense"]))
    if "module" in saved:
        return _read_module(saved, trust)
    if saved["paper"]:
        body = _read_dense(saved | {"features": saved["features"] + 1, "actions": 1, "shrink": 1})
        return ActionAsInput(body, saved["actions"], saved["shrink"])
    return _read_dense(saved)


def _read_dense(saved: Json) -> Dense:
    return Dense(
        inputs=saved["features"],
        hidden=tuple(saved["hidden"]),
        outputs=saved["actions"],
        activation=saved["activation"],
        shrink=saved["shrink"],
        sigmoid_output=saved["paper"],
        layer_norm=saved["layer_norm"],
    )


def _read_module(saved: Json, trust: Trust) -> Network:
    source, obs_shape = trust.source(saved["module"]), tuple(saved["obs_shape"])
    network = build.user_module(source, obs_shape, saved["outputs"], saved["shrink"])
    network.check_shapes([(name, tuple(shape)) for name, shape in saved["parameters"]])
    return network
