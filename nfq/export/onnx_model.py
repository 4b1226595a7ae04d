"""A policy as one ONNX model, with its scaling and its guard inside."""

import json
from typing import TYPE_CHECKING

import numpy as np

from nfq.export.onnx_factored import FactoredNodes
from nfq.export.onnx_graph import IR_VERSIONS, PLAIN_OPSET, TORCHS_OPSET, Graph
from nfq.export.onnx_networks import add_network
from nfq.methods.q_learning import gap_scale
from nfq.networks.module_source import ModuleLayer
from nfq.policy.plant.controller import Controller
from nfq.policy.plant.policy import PlantPolicy
from nfq.policy.plant.regulator import AUTHORITY, Regulator
from nfq.policy.policy import Policy
from nfq.spaces.continuous import Continuous
from nfq.spaces.enumerated import Enumerated

if TYPE_CHECKING:
    from onnx import ValueInfoProto


def to_onnx(policy: Policy) -> bytes:
    first_layer = policy.network.plain_layers(policy.params.weights[0])[0]
    node = Graph(TORCHS_OPSET if isinstance(first_layer, ModuleLayer) else PLAIN_OPSET)
    helper, kinds = node.onnx.helper, node.onnx.TensorProto
    head, port = policy.spaces.head, helper.make_tensor_value_info
    described: dict[str, object] = {"inputs": policy.spaces.feature_names()}
    inputs = [port("obs", kinds.FLOAT, ["batch", policy.spaces.features])]
    if isinstance(head, Continuous):
        outputs = _actuators(node, policy, head)
        described["actuators"] = (head.form or head).names
        described |= {"verdict": policy.verdict} if isinstance(policy, PlantPolicy) else {}
    elif isinstance(head, Enumerated):
        outputs = _choice(node, policy, head, add_network(node, policy.network, policy.params))
        described["actions"] = head.actions
    elif listing := policy.spaces.listing:
        outputs = _choice(node, policy, listing, FactoredNodes(node, policy, head).every_q())
        described["actions"] = listing.actions
    else:
        action = FactoredNodes(node, policy, head).best_action()
        node("Add", action, node.zero_or_nan(), name="action")
        outputs = [port("action", kinds.FLOAT, ["batch", len(head.places)])]
        described["actuators"] = head.form.names
        if head.has_mask:
            inputs.append(port("mask", kinds.BOOL, ["batch", sum(head.sizes)]))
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
    if isinstance(policy, PlantPolicy):
        head = policy.controller.actuators
        action = add_move(node, policy.controller, action)
    else:
        action = node("Add", node("Mul", action, head.half_range), head.middle)
    low, high = head.float32_bounds()
    action = node("Min", node("Max", action, low), high)
    action = node("Round", action) if head.is_whole else action
    action = node("Add", action, node.zero_or_nan())
    node("Reshape", action, [-1, *head.shape], name="action")
    return [helper.make_tensor_value_info("action", kinds.FLOAT, ["batch", *head.shape])]


def _choice(node: Graph, policy: Policy, head: Enumerated, q: str) -> list["ValueInfoProto"]:
    helper, kinds = node.onnx.helper, node.onnx.TensorProto
    ranked = q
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
    gaps = node("Mul", node("Sub", q, best), gap_scale(params, policy.method.advantage))
    node("Add", value, gaps, name="q_values")
    index = node("ArgMax", ranked, axis=1, keepdims=0)
    node("Where", node("Squeeze", node("IsNaN", signal), [1]), -1, index, name="action_index")
    node("Gather", head.actions, index, name="action")

    table, port = node.constants[-1], helper.make_tensor_value_info
    return [
        port("q_values", kinds.FLOAT, ["batch", head.width]),
        port("action", table.data_type, ["batch", *table.dims[1:]]),
        port("action_index", kinds.INT64, ["batch"]),
    ]


def add_move(node: Graph, controller: Controller, action: str) -> str:
    """The positions, which may still lie beyond their limits."""
    width = controller.actuators.width

    def feature(group: int) -> str:
        places = len(controller.read) + group * width + np.arange(width)
        return node("Gather", "obs", places, axis=1)

    last = feature(0)
    own = node("Mul", node("Mul", action, node("Abs", action)), controller.max_move)
    if not isinstance(controller, Regulator):
        return node("Add", last, own)
    if controller.is_free:
        move = node("Add", feature(1), own)
    else:
        move = node("Mul", feature(1), node("Pow", AUTHORITY, action))
    move = node("Min", node("Max", move, -controller.max_move), controller.max_move)
    wanted = node("Add", last, node("Mul", move, feature(2)))

    # An actuator with a few settings takes the highest whose threshold it has passed.
    positions = wanted
    for actuator, settings in enumerate(controller.settings):
        if settings is not None:
            thresholds = np.append(-np.inf, (settings[1:] + settings[:-1]) / 2)
            for setting, threshold in zip(settings.tolist(), thresholds, strict=True):
                only_this = np.where(np.arange(width) == actuator, threshold, np.inf)
                positions = node("Where", node("Greater", wanted, only_this), setting, positions)
    return positions
