"""An action of several parts as ONNX nodes. `networks/autoregressive.py` is the original.

Sums and scores are [batch, 1, any], or [batch, combinations, any] where each one is valued.
"""

from typing import cast

import numpy as np

from nfq.export.onnx_graph import Graph
from nfq.export.onnx_networks import add_network, layer_norm
from nfq.networks import spline
from nfq.networks.autoregressive import Autoregressive
from nfq.networks.dense import DenseLayer
from nfq.policy.policy import Policy
from nfq.spaces.factored import Factored


class FactoredNodes:
    def __init__(self, node: Graph, policy: Policy, head: Factored) -> None:
        self.node, self.head = node, head
        self.network = cast(Autoregressive, policy.network)
        layers = self.network.later_layers(policy.params.weights[0])
        self.value_layer, self.scorers, self.embeddings = layers
        self.sums = node("Unsqueeze", add_network(node, self.network, policy.params), [1])

    def every_q(self) -> str:
        """[batch, combinations], in the network's units."""
        node, sums = self.node, self.sums
        q = node("Squeeze", self._scores(self.value_layer, sums), [2])
        for at, part in enumerate(self.network.parts):
            scores = node("Mul", self._scores(self.scorers[at], sums), float(self.network.shrink))
            gaps = node("Sub", scores, node.reduce("Max", scores, 2))
            taken = node("Identity", part.features(self.head.every_action()[:, at]))
            q = node("Add", q, node("ReduceSum", node("Mul", gaps, taken), [2], keepdims=0))
            sums = self._with_part(sums, at, taken)
        return q

    def best_action(self) -> str:
        """[batch, parts], in the user's units and order. With masks, it reads the input `mask`."""
        node, sums, head = self.node, self.sums, self.head
        numbers = []
        for at, part in enumerate(self.network.parts):
            scores = self._scores(self.scorers[at], sums)
            if part.is_amount:
                amount = self._peak(scores)
                numbers.append(self._in_units(amount, at))
                sums = self._with_part(sums, at, self._basis(amount))
                continue
            if head.has_mask:
                allowed = node("Slice", "mask", [part.start], [part.start + part.size], [1])
                scores = node("Where", node("Unsqueeze", allowed, [1]), scores, -np.inf)
            index = node("ArgMax", scores, axis=2, keepdims=0)
            numbers.append(node("Gather", np.array(head.choices[at], float), index))
            one_hot = node("OneHot", index, part.size, [0.0, 1.0])
            sums = self._with_part(sums, at, one_hot)
        return node("Gather", node("Concat", *numbers, axis=1), np.argsort(head.places), axis=1)

    def _linear(self, layer: DenseLayer, x: str) -> str:
        return self.node("Add", self.node("MatMul", x, layer.matrix.T), layer.bias)

    def _scores(self, layer: DenseLayer, sums: str) -> str:
        last = self.network.value_layer
        normalised = layer_norm(self.node, sums, 2) if last.layer_norm else sums
        return self._linear(layer, self.node(last.activation.capitalize(), normalised))

    def _with_part(self, sums: str, at: int, features: str) -> str:
        if at == len(self.embeddings):
            return sums
        return self.node("Add", sums, self._linear(self.embeddings[at], features))

    def _peak(self, coefficients: str) -> str:
        """[batch, 1, 1], as `spline.best_amount`."""
        node, count = self.node, spline.SEGMENTS
        left, middle, right = (node("Slice", coefficients, [x], [x + count], [2]) for x in range(3))
        slope = node("Mul", node("Sub", right, left), 0.5)
        bend = node("Sub", node("Mul", middle, 2.0), node("Add", left, right))
        shift = node("Clip", node("Div", slope, node("Max", bend, spline.LEAST_BEND)), -0.5, 0.5)
        drop = node("Mul", node("Mul", bend, 0.5), node("Add", node("Mul", shift, shift), 0.25))
        values = node("Sub", node("Add", middle, node("Mul", slope, shift)), drop)
        amounts = node("Add", node("Mul", shift, 2 / count), (2 * np.arange(count) + 1) / count - 1)
        return node("GatherElements", amounts, node("ArgMax", values, axis=2), axis=2)

    def _basis(self, amount: str) -> str:
        node = self.node
        place = node("Mul", node("Add", amount, 1.0), spline.SEGMENTS / 2)
        distance = node("Abs", node("Sub", place, np.arange(spline.COEFFICIENTS) - 0.5))
        wide, narrow = (
            node("Pow", node("Relu", node("Sub", x, distance)), 2.0) for x in (1.5, 0.5)
        )
        return node("Sub", node("Mul", wide, 0.5), node("Mul", narrow, 1.5))

    def _in_units(self, amount: str, part: int) -> str:
        """[batch, 1]."""
        node, amounts, at = self.node, self.head.amounts, part - len(self.head.choices)
        low, high = amounts.float32_bounds()
        value = node("Add", node("Mul", amount, amounts.half_range[at]), amounts.middle[at])
        value = node("Flatten", node("Clip", value, low[at], high[at]))
        return node("Round", value) if self.head.form.is_whole[self.head.places[part]] else value
