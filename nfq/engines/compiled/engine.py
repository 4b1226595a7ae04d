"""Hands seeds and rows to threads, each of which runs the compiled k-loop."""

import functools
import threading
from collections.abc import Callable

import numpy as np
from numpy import float32 as f32

from nfq.base.threads import WORK_PER_CALL, in_threads
from nfq.config import Config
from nfq.engines.chains import is_chained
from nfq.engines.compiled import acting, layers, q_learning_loop
from nfq.engines.compiled.convolutions import Encoder
from nfq.engines.compiled.step import LOSS, Shared, UpdateRule
from nfq.engines.compiled.support import OPTIMIZERS
from nfq.engines.compiled.vectors import LANES
from nfq.engines.job import Job, Setup
from nfq.methods.method import Method
from nfq.networks.dense import Dense
from nfq.networks.network import Greedy, Network, Params
from nfq.replay.rows import Rows

# Multiply-adds in one forward pass, and rows, below which a thread costs more than it saves.
WORK_PER_THREAD = 500_000
ROWS_PER_THREAD = 64
PASSES = 4  # a gradient step costs about as much as this many forward ones


def threads_for_one_seed(network: Network, batch_size: int) -> int:
    by_work = batch_size * network.size // WORK_PER_THREAD
    return max(min(by_work, batch_size // ROWS_PER_THREAD), 1)


class CompiledEngine:
    """For Q-learning on a dense network. Its subclasses are for the other kinds."""

    def __init__(self, setup: Setup) -> None:
        self.config, self.method, self.network = setup.config, setup.method, setup.method.network
        self.has_averaged_target = setup.has_averaged_target
        self.columns = LOSS + len(setup.method.terms)
        self.learner, self.buffer = setup.learner, setup.buffer
        dense = self.dense_layers(self.network)
        self.shape = layers.Shape.of(dense)
        self.scratch = [layers.Scratch.of(dense) for _ in range(setup.threads)]
        self.work_per_row = self.network.size + 50 * self.network.units
        self.stopping = threading.Event()

    @staticmethod
    def dense_layers(network: Network) -> Dense:
        return network.dense_parts()[0].shape

    def encoder(self, position: int, thread: int) -> Encoder | None:
        return None

    @staticmethod
    def useful_threads(config: Config, network: Network, batch_size: int) -> int:
        for_simulator = 0 if config.overlap == "none" else 1
        return config.num_seeds * threads_for_one_seed(network, batch_size) + for_simulator

    @staticmethod
    def greedy(method: Method, params: Params, width: int) -> Greedy:
        return acting.CompiledGreedy(
            CompiledEngine.dense_layers(method.network), params, width, is_actor=False
        )

    def fit(self, job: Job) -> np.ndarray:
        statistics = np.zeros((len(job.positions), self.columns), f32)
        threads, group_size = len(self.scratch), self._group_size(job)
        waiting = enumerate(job.positions.tolist())

        def lead_group(group: int) -> None:
            members = range(group * group_size, (group + 1) * group_size)
            for at, position in waiting:
                if self.stopping.is_set():
                    return
                statistics[at] = self._fit_seed(job, position, members)

        self.stopping.clear()
        in_threads(lead_group, min(threads // group_size, len(job.positions)), self.stopping)
        return statistics

    def _group_size(self, job: Job) -> int:
        """How many threads share a seed's rows, which decides the order of its sums.

        It depends on the config alone, so that a seed's result does not change when others finish.
        """
        threads, useful = len(self.scratch), threads_for_one_seed(self.network, job.batch_size)
        # Two halves of a minibatch gain less from a core than the simulator beside them does.
        if self.config.overlaps_after(job.iteration) and useful <= 2:
            threads -= 1
        return min(max(threads // self.config.num_seeds, 1), useful)

    def _fit_seed(self, job: Job, position: int, members: range) -> list[float]:
        rows = self.buffer.of_seed(position)
        params = self.learner.params.take(position)
        return self._take_steps(job, position, members, rows, params, range(job.steps))

    def _take_steps(
        self,
        job: Job,
        position: int,
        members: range,
        rows: Rows[np.ndarray],
        params: Params,
        steps: range,
    ) -> list[float]:
        threads = len(members)
        rule, shared = self._rule(job, position, steps), self._shared(job, threads)
        average, moments = self.learner.average[position], self.learner.moments[position]
        batches = job.minibatches(position)
        if job.is_full_batch:
            chained = is_chained(rows)
            chained[job.size * np.arange(1, threads) // threads - 1] = False  # each part's last
        else:
            chained, batches = np.zeros(0, bool), batches[steps.start : steps.stop]

        def work(first: int, end: int, thread: int) -> None:
            common = self.shape, rule, params, average, moments, rows, batches, chained, shared
            memory = self.scratch[members[thread]], self.encoder(position, members[thread])
            q_learning_loop.fit(*common, first, end, thread, *memory)

        self._in_parts(work, range(len(steps)), job.batch_size, threads)
        return combine(shared)

    def _in_parts(
        self, work: Callable[[int, int, int], None], steps: range, batch_size: int, threads: int
    ) -> None:
        """work(first step, end, thread). Python comes up between the parts, to take signals."""
        rows = batch_size // threads + LANES
        at_once = WORK_PER_CALL // (PASSES * rows * self.work_per_row) + 1
        for first in steps[::at_once]:
            end = min(first + at_once, steps.stop)
            if not self.stopping.is_set():
                in_threads(functools.partial(work, first, end), threads)

    def _rule(self, job: Job, position: int, steps: range) -> UpdateRule:
        slowed_size, slowed_rate = self.method.slowed
        return UpdateRule(
            steps_per_target=self.config.fit.steps_per_target,
            steps_before=job.steps_before + steps.start,
            optimizer=OPTIMIZERS.index(self.config.optimizer.name),
            lr=job.lr,
            keep=f32(job.keep),
            ema_rate=f32(job.ema_rate),
            advantage=f32(self.method.advantage),
            averaged_target=self.has_averaged_target,
            lowest=job.bounds[position, 0],
            highest=job.bounds[position, 1],
            slowed_size=slowed_size,
            slowed_rate=f32(slowed_rate),
        )

    def _shared(self, job: Job, threads: int) -> Shared:
        return Shared(
            gradients=np.zeros((threads, self.network.size), f32),
            target_weights=np.zeros(self.network.size, f32),
            next_values=np.zeros((threads, job.size), f32),
            valued_for=np.zeros((threads, job.size), np.int32),
            totals=np.zeros((threads, self.columns), f32),
            arrivals=np.zeros(1, np.int64),
            start=0,
            end=self.network.size,
        )


def combine(*teams: Shared) -> list[float]:
    """The threads' statistics as one."""
    mean, least, most, *losses = np.concatenate([shared.totals for shared in teams]).T
    return [mean.sum(), least.min(), most.max(), *(loss.sum() for loss in losses)]
