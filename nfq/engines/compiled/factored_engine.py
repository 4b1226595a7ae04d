"""The compiled engine for an action of several parts."""

from typing import cast

import numpy as np

from nfq.engines.compiled import factored_loop
from nfq.engines.compiled.engine import CompiledEngine, combine
from nfq.engines.compiled.factored_loop import Memory, Net
from nfq.engines.compiled.layers import Scratch, Shape
from nfq.engines.compiled.parts import Parts
from nfq.engines.compiled.vectors import LANES
from nfq.engines.job import Job, Setup
from nfq.methods.method import Method
from nfq.networks.autoregressive import Autoregressive
from nfq.networks.dense import Dense
from nfq.networks.network import Greedy, Network, Params


class FactoredEngine(CompiledEngine):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.net = _net(self.network)
        self.memory = [_memory(self.net, scratch) for scratch in self.scratch]

    @staticmethod
    def dense_layers(network: Network) -> Dense:
        return cast(Dense, cast(Autoregressive, network).trunk)

    @staticmethod
    def greedy(method: Method, params: Params, width: int) -> Greedy:
        net = _net(method.network)
        memory = _memory(net, Scratch.of(FactoredEngine.dense_layers(method.network)))

        def greedy(slots: np.ndarray, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
            actions = np.zeros((len(obs), len(net.parts.blocks) - 1), np.float32)
            obs, mask = np.ascontiguousarray(obs), np.ascontiguousarray(mask)
            factored_loop.act(net, params, slots // width, obs, mask, actions, memory)
            return actions

        return greedy

    def _fit_seed(self, job: Job, position: int, members: range) -> list[float]:
        rule, shared = self._rule(job, position, range(job.steps)), self._shared(job, len(members))
        params = self.learner.params.take(position)
        average, moments = self.learner.average[position], self.learner.moments[position]
        rows, batches = self.buffer.of_seed(position), job.minibatches(position)

        def work(first: int, end: int, thread: int) -> None:
            common = self.net, rule, params, average, moments, rows, batches, shared
            factored_loop.fit(*common, first, end, thread, self.memory[members[thread]])

        self._in_parts(work, range(job.steps), job.batch_size, len(members))
        return combine(shared)


def _net(network: Network) -> Net:
    trunk = FactoredEngine.dense_layers(network)
    return Net(Shape.of(trunk), trunk.size, Parts.of(cast(Autoregressive, network)))


def _memory(net: Net, trunk: Scratch) -> Memory:
    activations, deltas = (net.parts.new_panels(len(trunk.deltas)) for _ in range(2))
    parts = trunk._replace(activations=activations, deltas=deltas)
    return Memory(trunk, parts, advantages=np.zeros(LANES, np.float32))
