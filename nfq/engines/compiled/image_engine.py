"""The compiled engine for a network that begins with convolutions."""

import functools
from typing import cast

import numpy as np

from nfq.base.jit import Floats, Ints, entry
from nfq.engines.compiled.convolutions import Encoder, encode
from nfq.engines.compiled.engine import CompiledEngine
from nfq.engines.compiled.layers import ZERO, Shape, forward, new_panels
from nfq.engines.compiled.vectors import LANES
from nfq.engines.job import Setup
from nfq.methods.method import Method
from nfq.networks.convolutional import Convolutional
from nfq.networks.dense import Dense
from nfq.networks.network import Greedy, Network, Params
from nfq.replay.frames import FrameBuffer


class ImageEngine(CompiledEngine):
    buffer: FrameBuffer

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        network, dtype = cast(Convolutional, self.network), self.buffer.frames.dtype
        self.encoders = [Encoder.of(network, dtype) for _ in range(setup.threads)]

    @staticmethod
    def dense_layers(network: Network) -> Dense:
        return cast(Convolutional, network).dense

    def encoder(self, position: int, thread: int) -> Encoder:
        packing, frames = self.buffer.packing, self.buffer.frames[position]
        return self.encoders[thread].reading(frames, packing.pixels, packing.readings)

    @staticmethod
    def greedy(method: Method, params: Params, width: int) -> Greedy:
        network = cast(Convolutional, method.network)
        dense = network.dense
        shape, panel = Shape.of(dense), new_panels(dense, 1)[0]
        seeds_params = [Params(*arrays) for arrays in zip(*params, strict=True)]

        @functools.cache
        def encoder_for(dtype: np.dtype) -> Encoder:
            return Encoder.of(network, dtype, panels=1)

        def greedy(slots: np.ndarray, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
            states = np.ascontiguousarray(obs)
            encoder = encoder_for(obs.dtype).reading(
                states, network.frames.pixels, network.readings
            )
            outputs = np.zeros((len(obs), dense.outputs), np.float32)
            owners, stacks = slots // width, np.arange(len(obs))[:, None]  # a state as one frame
            for owner in set(owners.tolist()):
                rows = np.flatnonzero(owners == owner).astype(np.int32)
                _apply(shape, encoder, seeds_params[owner], stacks, rows, panel, outputs)
            return method.best(params.weights, outputs[None], mask[None])[0]

        return greedy


@entry
def _apply(
    shape: Shape,
    encoder: Encoder,
    params: Params,
    stacks: Ints,
    rows: Ints,
    panel: Floats,
    outputs: Floats,
) -> None:
    for first in range(0, len(rows), LANES):
        part = rows[first : first + LANES]
        encode(encoder, params, params.weights, stacks, part, ZERO, panel)
        forward(shape, params.weights[encoder.size :], panel)
        for lane in range(len(part)):
            for action in range(outputs.shape[1]):
                outputs[part[lane], action] = panel[shape.outputs + action * LANES + lane]
