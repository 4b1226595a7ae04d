"""Each kind of layer as ONNX nodes, from `obs` to values in its own units or to actions."""

import copy
import logging
import warnings
from typing import TYPE_CHECKING

import numpy as np

from nfq.base.errors import InputError, explain
from nfq.base.imports import require
from nfq.export.onnx_graph import Graph
from nfq.networks.arrays import NORM_EPSILON
from nfq.networks.convolutional import CELL, ConvLayers, Convolution
from nfq.networks.dense import DenseLayer
from nfq.networks.module_source import ModuleLayer
from nfq.networks.network import Network, Params

if TYPE_CHECKING:
    from onnx import ModelProto

    from nfq.networks.user_module import UserModule


def add_network(node: Graph, network: Network, params: Params) -> str:
    x = node("Mul", node("Sub", "obs", params.obs_mean), params.obs_gain)
    for layer in network.plain_layers(params.weights[0]):
        if isinstance(layer, ConvLayers):
            x = _convolutions(node, layer, x)
            continue
        x = _dense(node, layer, x) if isinstance(layer, DenseLayer) else _module(node, layer, x)
        x = node(layer.activation.capitalize(), x) if layer.activation else x
    return x


def _dense(node: Graph, layer: DenseLayer, x: str) -> str:
    x = node("Gemm", x, layer.matrix, layer.bias, transB=1)
    if layer.norm_groups:
        x = node("Flatten", layer_norm(node, node("Reshape", x, [0, layer.norm_groups, -1]), 2))
    return x


def layer_norm(node: Graph, x: str, *axes: int) -> str:
    """Spelt out, since the operator of that name came with opset 17."""
    deviation = node("Sub", x, node.reduce("Mean", x, *axes))
    variance = node.reduce("Mean", node("Mul", deviation, deviation), *axes)
    return node("Div", deviation, node("Sqrt", node("Add", variance, NORM_EPSILON)))


def _convolutions(node: Graph, layers: ConvLayers, x: str) -> str:
    network = layers.network
    frames, dense = network.frames, network.dense
    features = x
    if network.readings:
        x = node("Slice", features, [0], [frames.pixels], [1])
    if not frames.channels_first:
        x = node("Reshape", x, [0, frames.stack, -1, frames.channels])
        x = node("Transpose", x, perm=[0, 1, 3, 2])
    x = node("Reshape", x, [0, -1, frames.height, frames.width])
    for convolution, (kernels, bias) in zip(network.convolutions, layers.weights, strict=True):
        strides, pads = [convolution.stride] * 2, [0, 0, *convolution.padding]
        x = node("Conv", x, kernels, bias, strides=strides, pads=pads)
        x = layer_norm(node, x, 1, 2, 3) if dense.layer_norm else x
        x = node(dense.activation.capitalize(), x)
    x = _strips(node, x, network.convolutions[-1]) if network.has_strips else _flat(node, x)
    if network.readings:
        readings = node("Slice", features, [frames.pixels], [frames.pixels + network.readings], [1])
        x = node("Concat", x, readings, axis=1)
    return x


def _flat(node: Graph, maps: str) -> str:
    """ONNX has the filters first, and nfq last."""
    return node("Flatten", node("Transpose", maps, perm=[0, 2, 3, 1]))


def _strips(node: Graph, maps: str, last: Convolution) -> str:
    rows, columns, _ = last.outputs
    overhang = [0, 0, -rows % CELL, -columns % CELL]
    pooled = [
        node.reduce("Max", maps, 3),
        node.reduce("Max", maps, 2),
        node("MaxPool", maps, kernel_shape=[CELL] * 2, strides=[CELL] * 2, pads=overhang),
    ]
    return node("Concat", *(_flat(node, part) for part in pooled), axis=1)


def _module(node: Graph, layer: ModuleLayer, x: str) -> str:
    network, weights = layer.network, layer.weights
    x = node("Reshape", x, [-1, *network.obs_shape])
    x = node.include(_traced(network, weights, node.opset), x)
    mean = node.reduce("Mean", x, 1)
    return node("Add", mean, node("Mul", node("Sub", x, mean), float(network.shrink)))


def _traced(network: "UserModule", weights: np.ndarray, opset: int) -> "ModelProto":
    import torch

    require("onnxscript", "export")
    module = copy.deepcopy(network.module)
    tensors = dict(module.named_parameters()) | dict(module.named_buffers())
    for name, values in network.state(torch.from_numpy(weights)).items():
        tensors[name].data = values.clone()
    example = torch.zeros(2, *network.obs_shape, dtype=torch.float32)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the libraries that it lacks
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                module,
                (example,),
                dynamo=True,
                dynamic_shapes=({0: torch.export.Dim("batch")},),
                opset_version=opset,
                optimize=True,
                verbose=False,
            )
    except Exception as error:
        cause = explain(error.__cause__ or error)
        raise InputError(f"torch cannot export {network.source.label}: {cause:.600}") from error
    assert program is not None
    return program.model_proto
