"""Forward and backward by hand, for all seeds at once, in memory that is allocated once.

Activations are [P, units, rows], so that picking among actions is a reduction over whole rows.
"""

import itertools
import math
from typing import Any

import torch
from torch import Tensor

from nfq.network import Layout

_ACTIVATE = {"relu": Tensor.relu_, "tanh": Tensor.tanh_, "sigmoid": Tensor.sigmoid_}
# Multiply-adds from which oneDNN's set-up for a product pays.
ONEDNN_FROM = 8_000_000
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
)
_WANTS_ONEDNN = _HAS_ONEDNN and torch.backends.cpu.get_cpu_capability() == "AVX512"


def _product(a: Tensor, b: Tensor, out: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.bmm(a, b, out=out) if bias is None else torch.baddbmm(bias, a, b, out=out)


def _onednn_product(a: Tensor, b: Tensor, _: Tensor, bias: Tensor | None = None) -> Tensor:
    """For one seed. On AMD's AVX-512, torch's usual BLAS has half the rate of oneDNN."""
    # With gaps between rows, oneDNN falls back on a kernel that is a thousand times slower.
    right = b[0].T if b[0].is_contiguous() else b[0].T.contiguous()
    result = torch.ops.mkldnn._linear_pointwise(a[0], right, None, "none", [], "")[None]
    return result if bias is None else result.add_(bias)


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
        fits_onednn = _WANTS_ONEDNN and seeds == 1 and device.type == "cpu"
        self.products = [
            _onednn_product
            if fits_onednn and min(shape) >= 16 and math.prod(shape) >= ONEDNN_FROM
            else _product
            for shape in ((*pair, rows) for pair in itertools.pairwise(layout.widths))
        ]
        if _onednn_product in self.products:
            # Its results are new tensors. Once glibc has freed a block this large, it keeps
            # smaller ones for reuse, and they no longer cost a page fault for every 4 KB.
            torch.empty(30 * 2**20, dtype=torch.uint8)
        self.grad = torch.empty(seeds, layout.size, device=device)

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
            outputs[depth + 1] = self.products[depth](
                matrix, outputs[depth], outputs[depth + 1], bias
            )
        self._shrink(outputs[-1])
        return outputs

    def backward(self, layers: list[Any], outputs: list[Tensor], slope: Tensor) -> Tensor:
        """The flat gradient, from the loss's slope [P, actions, N] at the first N rows.

        It lasts until the next backward pass.
        """
        rows, parts = slope.shape[2], self.parts.copy()
        delta, deltas = self._shrink(slope), self._scratch(rows, True)
        for depth in reversed(range(len(layers))):
            h, product = outputs[depth].narrow(2, 0, rows), self.products[depth]
            parts[2 * depth] = product(delta, h.mT, parts[2 * depth]).flatten(1)
            torch.sum(delta, 2, out=parts[2 * depth + 1])
            if depth:
                delta = product(layers[depth][1], delta, deltas[depth - 1])
                _times_slope(self.layout.activation, delta, h)
        return torch.cat(parts, 1, out=self.grad)
