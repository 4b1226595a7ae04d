"""An ONNX graph that is built a node at a time."""

from typing import TYPE_CHECKING

import numpy as np

from nfq.base.imports import require

if TYPE_CHECKING:
    from onnx import ModelProto, NodeProto, TensorProto

# The first is old enough for the runtimes on embedded boards. Torch exports none below the second.
PLAIN_OPSET, TORCHS_OPSET = 13, 18
IR_VERSIONS = {PLAIN_OPSET: 7, TORCHS_OPSET: 10}


class Graph:
    def __init__(self, opset: int) -> None:
        self.onnx, self.opset = require("onnx", "export"), opset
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

    def reduce(self, kind: str, x: str, *axes: int) -> str:
        """A Max or a Mean, whose axes became an input in opset 18."""
        if self.opset == PLAIN_OPSET:
            return self(f"Reduce{kind}", x, axes=axes)
        return self(f"Reduce{kind}", x, axes)

    def include(self, model: "ModelProto", x: str) -> str:
        """Add all of a model with one input and one output."""
        graph = self.onnx.compose.add_prefix(model, "module/").graph
        self("Identity", x, name=graph.input[0].name)
        for node in graph.node:
            node.ClearField("metadata_props")  # stack traces, with the paths of this machine
        self.nodes += graph.node
        self.constants += graph.initializer
        return str(graph.output[0].name)

    def zero_or_nan(self) -> str:
        """[batch, 1]: NaN where an input is not a finite number."""
        return self("ReduceSum", self("Sub", "obs", "obs"), [1])
