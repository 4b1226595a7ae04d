"""A policy as one ONNX model, with its scaling and its guard inside."""

import json
from typing import TYPE_CHECKING

import numpy as np

from nfq.base.imports import require
from nfq.export.layers import float32_bounds, plain_layers
from nfq.model.arrays import NORM_EPSILON
from nfq.model.continuous import Continuous
from nfq.model.enumerated import Enumerated
from nfq.model.network import Network, Params
from nfq.model.policy import Policy

if TYPE_CHECKING:
    from onnx import NodeProto, TensorProto, ValueInfoProto

OPSET, IR_VERSION = 13, 7  # old enough for the runtimes on embedded boards


class _Graph:
    def __init__(self) -> None:
        self.onnx = require("onnx", "export")
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def __call__(self, kind: str, *inputs: object, name: str = "", **attributes: object) -> str:
        """Add a node. An input is another node's name, or a constant."""
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        name = name or f"{kind}_{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(kind, names, [name], **attributes))
        return name

    def _constant(self, value: object) -> str:
        array = np.asarray(value)
        array = array.astype({"f": np.float32, "U": object}.get(array.dtype.kind, np.int64))
        self.constants.append(self.onnx.numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def network(self, network: Network, params: Params) -> str:
        x = self("Mul", self("Sub", "obs", params.obs_mean), params.obs_gain)
        for matrix, bias, activation, groups in plain_layers(network, params):
            x = self("Gemm", x, matrix, bias, transB=1)
            x = self._layer_norm(x, groups) if groups else x
            x = self(activation.capitalize(), x) if activation else x
        return x

    def zero_or_nan(self) -> str:
        """[batch, 1]: NaN where an input is not a finite number."""
        return self("ReduceSum", self("Sub", "obs", "obs"), [1])

    def _layer_norm(self, x: str, groups: int) -> str:
        """Spelt out, since the operator of that name came with opset 17."""
        x = self("Reshape", x, [0, groups, -1])
        deviation = self("Sub", x, self("ReduceMean", x, axes=[2]))
        variance = self("ReduceMean", self("Mul", deviation, deviation), axes=[2])
        spread = self("Sqrt", self("Add", variance, NORM_EPSILON))
        return self("Flatten", self("Div", deviation, spread))


def to_onnx(policy: Policy) -> bytes:
    node = _Graph()
    helper, kinds = node.onnx.helper, node.onnx.TensorProto
    head, port = policy.spaces.head, helper.make_tensor_value_info
    described: dict[str, object] = {"inputs": policy.spaces.feature_names()}
    if isinstance(head, Continuous):
        outputs = _actuators(node, policy, head)
        described["actuators"] = head.names
    else:
        outputs = _choice(node, policy, head)
        described["actions"] = head.actions
    inputs = [port("obs", kinds.FLOAT, ["batch", policy.spaces.features])]
    graph = helper.make_graph(node.nodes, "nfq policy", inputs, outputs, node.constants)
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(
        graph, producer_name="nfq", opset_imports=opsets, ir_version=IR_VERSION
    )
    helper.set_model_props(model, {key: json.dumps(x) for key, x in described.items()})
    node.onnx.checker.check_model(model)
    return bytes(model.SerializeToString())


def _actuators(node: _Graph, policy: Policy, head: Continuous) -> list["ValueInfoProto"]:
    helper, kinds = node.onnx.helper, node.onnx.TensorProto
    action = node.network(policy.network, policy.params)
    if controller := policy.controller:
        head = controller.actuators
        last = node(
            "Gather", "obs", np.arange(len(controller.columns), controller.row_size), axis=1
        )
        share = node("Mul", action, node("Abs", action))
        action = node("Add", last, node("Mul", share, controller.max_move))
    else:
        action = node("Add", node("Mul", action, head.half_range), head.middle)
    low, high = float32_bounds(head)
    action = node("Min", node("Max", action, low), high)
    action = node("Round", action) if head.is_whole else action
    action = node("Add", action, node.zero_or_nan())
    node("Reshape", action, [-1, *head.shape], name="action")
    return [helper.make_tensor_value_info("action", kinds.FLOAT, ["batch", *head.shape])]


def _choice(node: _Graph, policy: Policy, head: Enumerated) -> list["ValueInfoProto"]:
    helper, kinds = node.onnx.helper, node.onnx.TensorProto
    q = ranked = node.network(policy.network, policy.params)
    if policy.guard:
        chances = node.network(policy.guard.network, policy.guard.params)
        most = node("ReduceMax", chances, axes=[1])
        least = node("Min", most, node("Mul", most, float(policy.guard.support)))
        least = node("Min", least, float(policy.guard.enough))
        ranked = node("Where", node("Less", chances, least), -np.inf, ranked)
    params = policy.params
    best = node("ReduceMax", ranked, axes=[1])
    value = node("Add", node("Mul", best, params.value_scale), params.value_offset)
    value = node("Min", node("Max", value, params.value_bounds[:, 0]), params.value_bounds[:, 1])
    signal = node.zero_or_nan()
    value = node("Add", value, signal)
    node("Add", value, node("Mul", node("Sub", q, best), policy.gap_scale), name="q_values")
    index = node("ArgMax", ranked, axis=1, keepdims=0)
    node("Where", node("Squeeze", node("IsNaN", signal), [1]), -1, index, name="action_index")
    node("Gather", head.actions, index, name="action")

    table, port = node.constants[-1], helper.make_tensor_value_info
    return [
        port("q_values", kinds.FLOAT, ["batch", head.width]),
        port("action", table.data_type, ["batch", *table.dims[1:]]),
        port("action_index", kinds.INT64, ["batch"]),
    ]
