"""The compiled engine for continuous actions."""

import functools
import time
from collections.abc import Callable
from typing import cast

import numpy as np
from numpy import float32 as f32

from nfq.config import Config
from nfq.engines.compiled import acting, actor_critic_loop
from nfq.engines.compiled.actor_critic_loop import PHASES, Duty
from nfq.engines.compiled.engine import CompiledEngine, combine, threads_for_one_seed
from nfq.engines.compiled.layers import Scratch, Shape
from nfq.engines.job import Job, Setup
from nfq.methods.actor_critic import ActorCritic, Extras
from nfq.methods.method import Method
from nfq.networks.network import Greedy, Network, Params

WORK_FOR_TWO_TEAMS = 800_000  # multiply-adds in a forward pass. Less is not worth their meetings.

Work = Callable[[int, int, int, int], None]  # threads, the first step, the end, and which thread


def _pays_for_two_teams(network: Network, batch_size: int) -> bool:
    return batch_size * network.size >= WORK_FOR_TWO_TEAMS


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
    def useful_threads(config: Config, network: Network, batch_size: int) -> int:
        threads = CompiledEngine.useful_threads(config, network, batch_size)
        has_two_teams = _pays_for_two_teams(network, batch_size)
        return max(threads, 2 * config.num_seeds) if has_two_teams else threads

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

    def _team_size(self, job: Job) -> int:
        """It decides the order of the sums, and so depends on the config alone."""
        useful = threads_for_one_seed(self.network, job.batch_size)
        threads = min(len(self.scratch) // self.config.num_seeds, useful)
        return max(threads // 2, 1)

    def _group_size(self, job: Job) -> int:
        team_size = self._team_size(job)
        has_threads = len(self.scratch) >= 2 * team_size * len(job.positions)
        has_two_teams = has_threads and _pays_for_two_teams(self.network, job.batch_size)
        return 2 * team_size if has_two_teams else team_size

    def _fit_seed(self, job: Job, position: int, members: range) -> list[float]:
        extras = Extras(*(extra[position] for extra in job.extras))
        nets = self.nets._replace(
            sensitivity=extras.sensitivity[0], is_pessimistic=bool(extras.is_pessimistic[0])
        )
        noises = extras.target_noise, extras.actor_noise
        rule = self._rule(job, position, range(job.steps))
        params = self.learner.params.take(position)
        average, moments = self.learner.average[position], self.learner.moments[position]
        rows, batches = self.buffer.of_seed(position), job.minibatches(position)
        team_size, border = self._team_size(job), nets.actor_size + nets.critic_size
        teams = (
            self._shared(job, team_size)._replace(end=border),
            self._shared(job, team_size)._replace(start=border),
        )
        arrivals = np.zeros(1, np.int64)

        def work(threads: int, first: int, end: int, member: int) -> None:
            team, thread = divmod(member, team_size)
            last_team = 1 if threads == team_size else team
            duty = Duty(team, last_team, thread, arrivals, threads)
            common = nets, rule, params, average, moments, rows, batches, *noises, teams
            actor_critic_loop.fit(*common, first, end, duty, self.memory[members[member]])

        self._share_out(job, work, team_size, len(members))
        return combine(*teams)

    def _share_out(self, job: Job, work: Work, team_size: int, threads: int) -> None:
        """One team begins alone while the simulator has the other's core."""

        def take(steps: range, threads: int) -> None:
            self._in_parts(functools.partial(work, threads), steps, job.batch_size, threads)

        steps, at_once = range(job.steps), self.config.fit.steps_per_target
        takes_all_cores = threads * len(job.positions) == len(self.scratch)
        if threads > team_size and takes_all_cores:
            while steps and job.simulating.is_set():
                take(steps[:at_once], team_size)
                steps = steps[at_once:]
        take(steps, threads)
