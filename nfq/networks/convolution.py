"""One convolution, in NumPy and in torch. Maps are [N, height, width, channels]."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nfq.networks.arrays import Array

if TYPE_CHECKING:
    from torch import Tensor


class Convolution(NamedTuple):
    inputs: tuple[int, int, int]  # height, width, channels
    filters: int
    kernel: int
    stride: int

    @property
    def kernels(self) -> tuple[int, int, int, int]:
        """The shape of their weights, which is torch's."""
        return self.filters, self.inputs[2], self.kernel, self.kernel

    @property
    def outputs(self) -> tuple[int, int, int]:
        """The windows cover every pixel, so the last ones may hang over the edge."""
        moves = [math.ceil(max(side - self.kernel, 0) / self.stride) for side in self.inputs[:2]]
        return moves[0] + 1, moves[1] + 1, self.filters

    @property
    def padding(self) -> tuple[int, int]:
        """The zeros below the maps, and to their right."""
        covered = [(count - 1) * self.stride + self.kernel for count in self.outputs[:2]]
        return covered[0] - self.inputs[0], covered[1] - self.inputs[1]

    def apply(self, kernels: Array, bias: Array, maps: Array) -> Array:
        if isinstance(maps, np.ndarray):
            return np.tensordot(self.windows(maps), kernels, ((3, 4, 5), (1, 2, 3))) + bias
        return self._in_torch(kernels, bias, maps)

    def windows(self, maps: np.ndarray) -> np.ndarray:
        """[N, rows, columns, channels, kernel, kernel]: what the kernels meet in each place."""
        below, right = self.padding
        padded = np.pad(maps, ((0, 0), (0, below), (0, right), (0, 0)))
        windows = np.lib.stride_tricks.sliding_window_view(padded, self.kernels[2:], (1, 2))
        return windows[:, :: self.stride, :: self.stride]

    def _in_torch(self, kernels: "Tensor", bias: "Tensor", maps: "Tensor") -> "Tensor":
        from torch.nn import functional

        x = maps.permute(0, 3, 1, 2)  # a view: torch finds how the channels lie in memory
        if any(self.padding):
            x = functional.pad(x, (0, self.padding[1], 0, self.padding[0]))
        if not (self.stride == self.kernel > 1 and x.is_contiguous() and x.is_cpu):
            return functional.conv2d(x, kernels, bias, self.stride).permute(0, 2, 3, 1)
        # On the CPU, torch is twice as fast where channels lie last in memory. For patches that
        # takes no copy: the pixels in a patch's row serve as channels, and the channels as depth.
        rows = x.unflatten(3, (-1, self.kernel)).movedim(4, 1)
        sums = functional.conv3d(rows, kernels.movedim(3, 1)[..., None], bias, (1, self.stride, 1))
        return sums.squeeze(2).permute(0, 2, 3, 1)
