"""Replays a function of tensors as a CUDA graph. Opt-in: it has not yet run on a real GPU."""

from collections.abc import Callable

import torch
from torch import Tensor


def capture(run: Callable[[], Tensor], state: list[Tensor]) -> Callable[[], Tensor]:
    """A function that repeats `run`, which reads and writes only tensors that stay in place."""
    saved, stream = [tensor.clone() for tensor in state], torch.cuda.Stream()
    # cuBLAS must set itself up before a capture, on a side stream, in a run that we then undo.
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        run()
    torch.cuda.current_stream().wait_stream(stream)
    for tensor, before in zip(state, saved, strict=True):
        tensor.copy_(before)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = run()

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay


class Replayer:
    """Captures once the inputs have had the same shapes twice running."""

    def __init__(self, loop: Callable[[list[Tensor]], Tensor], state: list[Tensor]) -> None:
        self.loop, self.state = loop, state
        self.inputs: list[Tensor] = []
        self.replay: Callable[[], Tensor] | None = None

    def __call__(self, inputs: list[Tensor]) -> Tensor:
        if [x.shape for x in inputs] != [x.shape for x in self.inputs]:
            self.inputs, self.replay = [x.clone() for x in inputs], None
            return self.loop(inputs)
        for fixed, new in zip(self.inputs, inputs, strict=True):
            fixed.copy_(new)
        self.replay = self.replay or capture(lambda: self.loop(self.inputs), self.state)
        return self.replay()
