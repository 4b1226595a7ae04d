"""The compiled engine: the reference's arithmetic as Numba kernels, with no torch at all."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy import float32 as f32

from nfq.buffer import Buffer, Rows
from nfq.config import Config
from nfq.network import Actor, Layout, Nets
from nfq.stopwatch import Stopwatch
from nfq.update.compiled import layers, loop
from nfq.update.compiled.optimizers import OPTIMIZERS
from nfq.update.compiled.simd import LANES
from nfq.update.job import STATISTICS, Job, Learner, shared_rows

TILE_PANELS = 128 // LANES  # these rows go through forward and backward while they are in cache
# Multiply-adds in one forward pass below which a thread costs more than it saves.
WORK_PER_THREAD = 500_000


def useful_threads(layout: Layout, rows: int) -> int:
    """For one seed."""
    return max(min(rows * layout.size // WORK_PER_THREAD, rows // 64), 1)


class CompiledEngine:
    def __init__(
        self, config: Config, layout: Layout, learner: Learner, buffer: Buffer, watch: Stopwatch
    ) -> None:
        self.config, self.layout, self.learner, self.buffer = config, layout, learner, buffer
        self.shape = layers.Shape.of(layout)
        self.scratch = [
            loop.Scratch(
                h=layers.new_panels(layout, TILE_PANELS),
                d=layers.new_panels(layout, TILE_PANELS),
                zeros=np.zeros(max(layout.widths), f32),
                queue=np.zeros((2, LANES), np.int32),
            )
            for _ in range(config.threads or 1)
        ]

    def fit(self, job: Job) -> np.ndarray:
        statistics = np.zeros((len(job.seeds), len(STATISTICS)), f32)
        # The split of a seed's rows decides the order of its sums. It depends on the config
        # alone, so that a seed's result does not change when others finish.
        spare = max(len(self.scratch) // self.config.num_seeds, 1)
        team = min(spare, useful_threads(self.layout, job.batch))
        teams = min(len(self.scratch) // team, len(job.seeds))
        waiting = iter(range(len(job.seeds)))

        def work(number: int) -> None:
            scratch = self.scratch[number * team : (number + 1) * team]
            for at in waiting:
                statistics[at] = self._fit_seed(job, job.seeds[at], scratch)

        in_threads(work, teams)
        return statistics

    def _fit_seed(self, job: Job, seed: int, scratch: list[loop.Scratch]) -> list[float]:
        data = Rows(*(column[seed] for column in self.buffer.rows))
        net = Nets(*(array[seed] for array in self.learner.nets))
        return self._take_steps(job, seed, scratch, data, net, range(job.steps))

    def _take_steps(
        self, job: Job, seed: int, scratch: list[loop.Scratch], data: Rows, net: Nets, steps: range
    ) -> list[float]:
        fit, optimizer, threads = self.config.fit, self.config.optimizer, len(scratch)
        recipe = loop.Recipe(
            steps=len(steps),
            steps_per_target=fit.steps_per_target,
            steps_before=job.steps_before + steps.start,
            optimizer=OPTIMIZERS.index(optimizer.name),
            lr=job.lr,
            keep=f32(job.keep),
            blend=f32(job.blend),
            advantage=f32(fit.advantage),
            low=job.bounds[seed, 0],
            high=job.bounds[seed, 1],
        )
        shared = shared_rows(data, job.size) if job.whole else np.zeros(0, bool)
        if job.whole:
            shared[job.size * np.arange(1, threads) // threads - 1] = False
        team = loop.Team(
            grads=np.zeros((threads, self.layout.size), f32),
            frozen=np.zeros(self.layout.size, f32),
            future=np.zeros(job.batch, f32),
            totals=np.zeros((threads, len(STATISTICS)), f32),
            arrivals=np.zeros(1, np.int64),
        )
        state = net, self.learner.average[seed], self.learner.moments[seed]
        batches = job.minibatches(seed)[0 if job.whole else steps.start :]
        arguments = self.shape, recipe, *state, data, batches, shared, team
        in_threads(lambda thread: loop.fit(*arguments, thread, scratch[thread]), threads)
        loss, mean, least, most = team.totals.T
        return [loss.sum(), mean.sum(), least.min(), most.max()]


def in_threads(work: Callable[[int], None], count: int) -> None:
    """Run work(0) to work(count - 1) side by side, and return only when all have ended."""
    if count == 1:
        return work(0)
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(work, range(count)))


def make_actor(layout: Layout, nets: Nets, width: int) -> Actor:
    """`network.make_actor`, compiled."""
    scratch = layers.new_panels(layout, 1)[0], np.arange(LANES, dtype=np.int32)
    fixed = *layers.Shape.of(layout)[:3], *nets[:3], *scratch

    def actor(rows: np.ndarray, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        actions = np.zeros(len(rows), np.int64)
        layers.act(*fixed, rows // width, *map(np.ascontiguousarray, (obs, mask)), actions)
        return actions

    return actor
