"""A policy as one ONNX model, with its scaling and its guard inside."""

import json
from typing import TYPE_CHECKING

import numpy as np

from nfq.export.layers import float32_bounds
from nfq.export.onnx_graph import IR_VERSIONS, PLAIN_OPSET, TORCHS_OPSET, Graph
from nfq.export.onnx_networks import add_network
from nfq.export.onnx_plant import add_move
from nfq.networks.build import acting_part, is_module
from nfq.policy.policy import Policy
from nfq.spaces.continuous import Continuous
from nfq.spaces.enumerated import Enumerated

if TYPE_CHECKING:
    from onnx import ValueInfoProto


def to_onnx(policy: Policy) -> bytes:
    node = Graph(TORCHS_OPSET if is_module(acting_part(policy.network)) else PLAIN_OPSET)
    helper, kinds = node.onnx.helper, node.onnx.TensorProto
    head, port = policy.spaces.head, helper.make_tensor_value_info
    described: dict[str, object] = {"inputs": policy.spaces.feature_names()}
    if isinstance(head, Continuous):
        outputs = _actuators(node, policy, head)
        described["actuators"] = head.names
        described |= {"verdict": policy.verdict} if policy.controller else {}
    else:
        outputs = _choice(node, policy, head)
        described["actions"] = head.actions
    inputs = [port("obs", kinds.FLOAT, ["batch", policy.spaces.features])]
    graph = helper.make_graph(node.nodes, "nfq policy", inputs, outputs, node.constants)
    opsets = [helper.make_opsetid("", node.opset)]
    model = helper.make_model(
        graph, producer_name="nfq", opset_imports=opsets, ir_version=IR_VERSIONS[node.opset]
    )
    helper.set_model_props(model, {key: json.dumps(x) for key, x in described.items()})
    node.onnx.checker.check_model(model)
    return bytes(model.SerializeToString())


def _actuators(node: Graph, policy: Policy, head: Continuous) -> list["ValueInfoProto"]:
    helper, kinds = node.onnx.helper, node.onnx.TensorProto
    action = add_network(node, policy.network, policy.params)
    if controller := policy.controller:
        head = controller.actuators
        action = add_move(node, controller, action)
    else:
        action = node("Add", node("Mul", action, head.half_range), head.middle)
    low, high = float32_bounds(head)
    action = node("Min", node("Max", action, low), high)
    action = node("Round", action) if head.is_whole else action
    action = node("Add", action, node.zero_or_nan())
    node("Reshape", action, [-1, *head.shape], name="action")
    return [helper.make_tensor_value_info("action", kinds.FLOAT, ["batch", *head.shape])]


def _choice(node: Graph, policy: Policy, head: Enumerated) -> list["ValueInfoProto"]:
    helper, kinds = node.onnx.helper, node.onnx.TensorProto
    q = ranked = add_network(node, policy.network, policy.params)
    if policy.guard:
        chances = add_network(node, policy.guard.network, policy.guard.params)
        most = node.reduce("Max", chances, 1)
        least = node("Min", most, node("Mul", most, float(policy.guard.support)))
        least = node("Min", least, float(policy.guard.enough))
        ranked = node("Where", node("Less", chances, least), -np.inf, ranked)
    params = policy.params
    best = node.reduce("Max", ranked, 1)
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
