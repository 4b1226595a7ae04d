"""The compiled engine for continuous actions."""

import time
from typing import cast

import numpy as np
from numpy import float32 as f32

from nfq.engines.compiled import acting
from nfq.engines.compiled import actor_critic_loop as loop
from nfq.engines.compiled.engine import CompiledEngine, combine
from nfq.engines.compiled.layers import Scratch, Shape
from nfq.engines.job import STATISTICS, Job, Setup
from nfq.methods.actor_critic import ActorCritic
from nfq.networks.build import dense_part
from nfq.networks.network import Network, Params
from nfq.spaces.actions import Greedy, Head

PHASES = "critics", "actor", "optimizer"


class ActorCriticEngine(CompiledEngine):
    columns = STATISTICS + 1

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.watch = setup.watch
        network = cast(ActorCritic, setup.network)
        self.actor_size, self.actuators = network.actor.size, setup.head.width
        self.nets = loop.Nets(
            actor=self.shape,
            critic=Shape.of(network.critic),
            actor_size=network.actor.size,
            critic_size=network.critic_size,
            slope=f32(0),
            pull=f32(self.settings.fit.pull),
            largest_slope=f32(self.settings.fit.largest_slope),
        )
        self.ticks = np.zeros(
            (setup.threads, len(PHASES) if self.settings.profile else 0), np.int64
        )
        self.memory = [
            loop.Memory(scratch, Scratch.of(network.critic), ticks)
            for scratch, ticks in zip(self.scratch, self.ticks, strict=True)
        ]

    @staticmethod
    def greedy(head: Head, network: Network, params: Params, width: int) -> Greedy:
        return acting.CompiledGreedy(dense_part(network), params, width, is_actor=True)

    def fit(self, job: Job) -> np.ndarray:
        self.ticks[:] = 0
        start = time.perf_counter()
        statistics = super().fit(job)
        if total := self.ticks.sum():  # the phases alternate, so each is logged as one span
            shares = self.ticks.sum(0) / total
            for phase, seconds in zip(PHASES, (time.perf_counter() - start) * shares, strict=True):
                self.watch.add(phase, start, float(seconds))
                start += float(seconds)
        return statistics

    def _fit_seed(self, job: Job, position: int, members: range) -> list[float]:
        nets = self.nets._replace(slope=job.slopes[position])
        rule, team = self._rule(job, position, range(job.steps)), self._team(job, len(members))
        params = self.learner.params.take(position)
        average, moments = self.learner.average[position], self.learner.moments[position]
        rows, batches = self.buffer.of_seed(position), job.minibatches(position)
        noise = job.target_noise(position, self.actuators)

        def work(first: int, end: int, thread: int) -> None:
            memory = self.memory[members[thread]]
            shared = nets, rule, params, average, moments, rows, batches, noise, team
            loop.fit(*shared, first, end, thread, memory)

        self._in_parts(work, job.steps, job.batch_size, len(members))
        return combine(team)
