"""Replays a function of tensors as a CUDA graph."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import torch
from torch import Tensor

Inputs = TypeVar("Inputs", bound=tuple)  # of tensors, or of further such tuples


def capture(run: Callable[[], Tensor], state: list[Tensor]) -> Callable[[], Tensor]:
    """A function that repeats `run`, which reads and writes only tensors that stay in place."""
    saved = [tensor.clone() for tensor in state]
    stream = torch.cuda.Stream(state[0].device)
    # cuBLAS must set itself up before a capture, on a side stream, in a run that we then undo.
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        run()
    torch.cuda.current_stream().wait_stream(stream)
    for tensor, before in zip(state, saved, strict=True):
        tensor.copy_(before)
    graph = torch.cuda.CUDAGraph()
    # Torch's own stream for captures stays on the first GPU that it was used with.
    with torch.cuda.graph(graph, stream=stream):
        result = run()

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay


def _tensors(inputs: tuple) -> Iterator[Tensor]:
    for item in inputs:
        if isinstance(item, Tensor):
            yield item
        else:
            yield from _tensors(item)


class Replayer:
    """Captures once the inputs have had the same shapes twice running. It keeps those tensors."""

    def __init__(self, state: list[Tensor]) -> None:
        self.state = state
        self.shapes: list[torch.Size] = []
        self.moves = 0
        self.fixed: list[Tensor] = []
        self.replay: Callable[[], Tensor] | None = None

    def __call__(self, loop: Callable[[Inputs], Tensor], inputs: Inputs, moves: int) -> Tensor:
        """`moves` changes when another tensor that the loop reads has been replaced."""
        tensors = list(_tensors(inputs))
        shapes = [tensor.shape for tensor in tensors]
        if (shapes, moves) != (self.shapes, self.moves):
            self.shapes, self.moves, self.replay = shapes, moves, None
            return loop(inputs)
        if self.replay is None:
            self.fixed = tensors
            self.replay = capture(lambda: loop(inputs), self.state)
        for fixed, new in zip(self.fixed, tensors, strict=True):
            fixed.copy_(new)
        return self.replay()
