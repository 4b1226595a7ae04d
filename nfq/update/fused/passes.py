"""Forward and backward by hand, for all seeds at once, in memory that is allocated once.

Activations are [P, units, rows], so that picking among actions is a reduction over whole rows.
"""

import itertools
from typing import Any

import torch
from torch import Tensor

from nfq.network import Layout

_ACTIVATE = {"relu": Tensor.relu_, "tanh": Tensor.tanh_, "sigmoid": Tensor.sigmoid_}


def _times_slope(activation: str, delta: Tensor, h: Tensor) -> None:
    """autograd's own kernels, which take one pass where the plain formulas take two or three."""
    if activation == "relu":
        torch.ops.aten.threshold_backward.grad_input(delta, h, 0, grad_input=delta)
    else:
        getattr(torch.ops.aten, f"{activation}_backward").grad_input(delta, h, grad_input=delta)


class Passes:
    def __init__(self, layout: Layout, seeds: int, rows: int, device: torch.device) -> None:
        """For up to `rows` rows backward, and twice as many forward."""
        self.layout, self.seeds, self.rows = layout, seeds, rows
        units = layout.widths[1:]
        self.memory = [torch.empty(3 * seeds * width * rows, device=device) for width in units]
        self.views: dict[tuple[int, bool], list[Tensor]] = {}
        self.parts = [
            torch.empty(seeds, *shape, device=device)
            for fan_in, fan_out in itertools.pairwise(layout.widths)
            for shape in ((fan_out, fan_in), (fan_out,))
        ]
        self.flat_parts = [part.view(seeds, -1) for part in self.parts]

    def bind(self, weights: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
        """Each layer's matrix, its transpose and its bias, as views that last."""
        return [(matrix, matrix.mT, bias.mT) for matrix, bias in self.layout.layers(weights)]

    def _scratch(self, rows: int, for_deltas: bool) -> list[Tensor]:
        if (rows, for_deltas) not in self.views:
            if len(self.views) > 64:  # a growing batch keeps bringing new sizes
                self.views.clear()
            self.views[rows, for_deltas] = [
                memory[len(memory) // 3 * 2 * for_deltas :][: self.seeds * width * rows].view(
                    self.seeds, width, rows
                )
                for memory, width in zip(self.memory, self.layout.widths[1:], strict=True)
            ]
        return self.views[rows, for_deltas]

    def _shrink(self, q: Tensor) -> Tensor:
        """The map is symmetric, so it is its own backward."""
        if self.layout.shrink == 1:
            return q
        return q.lerp_(q.mean(1, keepdim=True), 1 - self.layout.shrink)

    def forward(self, layers: list[Any], x: Tensor) -> list[Tensor]:
        """The inputs and each layer's outputs. They last until the next forward pass."""
        outputs = [x, *self._scratch(x.shape[2], False)]
        for depth, (matrix, _, bias) in enumerate(layers):
            if depth:
                _ACTIVATE[self.layout.activation](outputs[depth])
            torch.baddbmm(bias, matrix, outputs[depth], out=outputs[depth + 1])
        self._shrink(outputs[-1])
        return outputs

    def backward(self, layers: list[Any], outputs: list[Tensor], slope: Tensor) -> Tensor:
        """The flat gradient, from the loss's slope [P, actions, N] at the first N rows."""
        rows = slope.shape[2]
        delta, deltas = self._shrink(slope), self._scratch(rows, True)
        for depth in reversed(range(len(layers))):
            h = outputs[depth].narrow(2, 0, rows)
            torch.bmm(delta, h.mT, out=self.parts[2 * depth])
            torch.sum(delta, 2, out=self.parts[2 * depth + 1])
            if depth:
                delta = torch.bmm(layers[depth][1], delta, out=deltas[depth - 1])
                _times_slope(self.layout.activation, delta, h)
        return torch.cat(self.flat_parts, 1)
