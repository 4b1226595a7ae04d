"""The compiled engine for continuous actions."""

import time
from typing import cast

import numpy as np
from numpy import float32 as f32

from nfq.engines.compiled import acting, actor_critic_loop
from nfq.engines.compiled.engine import CompiledEngine, combine
from nfq.engines.compiled.layers import Scratch, Shape
from nfq.engines.job import Job, Setup
from nfq.methods.actor_critic import ActorCritic, Extras
from nfq.methods.method import Method
from nfq.networks.network import Greedy, Params

PHASES = "critics", "actor", "optimizer"


class ActorCriticEngine(CompiledEngine):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.watch = setup.watch
        method = cast(ActorCritic, setup.method)
        network = method.network
        self.nets = actor_critic_loop.Nets(
            actor=self.shape,
            critic=Shape.of(network.critic),
            actor_size=network.actor.size,
            critic_size=network.critic_size,
            sensitivity=f32(0),
            is_pessimistic=True,
            saturation_cost=f32(method.saturation_cost),
            cloning_weight=f32(method.cloning_weight),
            huber_threshold=f32(method.huber_threshold),
        )
        self.ticks = np.zeros((setup.threads, len(PHASES) if self.config.profile else 0), np.int64)
        self.memory = [
            actor_critic_loop.Memory(scratch, Scratch.of(network.critic), ticks)
            for scratch, ticks in zip(self.scratch, self.ticks, strict=True)
        ]

    @staticmethod
    def greedy(method: Method, params: Params, width: int) -> Greedy:
        return acting.CompiledGreedy(
            CompiledEngine.dense_layers(method.network), params, width, is_actor=True
        )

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
        extras = Extras(*(extra[position] for extra in job.extras))
        nets = self.nets._replace(
            sensitivity=extras.sensitivity[0], is_pessimistic=bool(extras.is_pessimistic[0])
        )
        noises = extras.target_noise, extras.actor_noise
        rule, shared = self._rule(job, position, range(job.steps)), self._shared(job, len(members))
        params = self.learner.params.take(position)
        average, moments = self.learner.average[position], self.learner.moments[position]
        rows, batches = self.buffer.of_seed(position), job.minibatches(position)

        def work(first: int, end: int, thread: int) -> None:
            memory = self.memory[members[thread]]
            common = nets, rule, params, average, moments, rows, batches, *noises, shared
            actor_critic_loop.fit(*common, first, end, thread, memory)

        self._in_parts(work, job.steps, job.batch_size, len(members))
        return combine(shared)
