"""A replay buffer, its scaling, each seed's network, and the engine that fits one to the other."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator

import numpy as np

from nfq.base import machine
from nfq.base.archive import Arrays
from nfq.base.errors import InputError
from nfq.base.stopwatch import Stopwatch
from nfq.base.threads import in_background
from nfq.config import Config
from nfq.engines.choice import Choice, choose, choose_acting
from nfq.engines.job import Engine, Job, Learner, Setup, Statistics
from nfq.methods.method import FitContext, Method
from nfq.networks.network import Greedy, Network, Params
from nfq.replay import frames
from nfq.replay.buffer import Buffer
from nfq.replay.frames import FrameBuffer, Packing
from nfq.replay.rows import Rows, empty_rows, join_steps
from nfq.replay.scaling import Scaler, has_horizon
from nfq.spaces.images import ImageSpaces
from nfq.spaces.observations import Spaces

EPISODE_BYTES = 100  # for an evaluation episode's seed and results


class Fitter:
    def __init__(
        self,
        config: Config,
        method: Method,
        spaces: Spaces,
        capacity: int,
        mask_width: int = 0,
        kept: int = 0,
    ) -> None:
        self.config, self.method, self.spaces = config, method, spaces
        self.network = method.network
        self.choice = choose(config, method, min(capacity, config.fit.largest_batch))
        self.acting = choose_acting(config, self.network, self.choice)
        one_row = empty_rows((), spaces.features, mask_width, spaces.head, spaces.dtype)
        row_bytes = sum(column.nbytes for column in one_row)
        check_memory(config, self.network, spaces, self.choice, capacity, row_bytes)
        if isinstance(spaces, ImageSpaces):
            packing = Packing.of(spaces)
            self.buffer: Buffer = FrameBuffer(config.num_seeds, capacity, one_row, packing)
        else:
            self.buffer = Buffer(config.num_seeds, capacity, one_row, kept)
        self.learner = Learner.initial(config, method, spaces)
        self.scaler = Scaler(config.num_seeds, spaces, config.fit)
        # Only a dense network's weights can be restated for other scales.
        self.rescales = config.fit.scale and not (
            config.init_from and not self.network.dense_parts()
        )
        self.watch = Stopwatch()

    @functools.cached_property
    def engine(self) -> Engine:
        """Made at the first fit, when a resumed run's state is in place to go to the device."""
        threads = self.choice.threads
        setup = Setup(self.config, self.method, self.learner, self.buffer, threads, self.watch)
        return self.choice.engine(setup)

    @property
    def averaged(self) -> Params:
        return self.learner.params._replace(weights=self.learner.average)

    def state(self) -> Arrays:
        """All that changes, but for the buffer's rows."""
        own = self.learner.state() | self.scaler.state() | self.buffer.state()
        return own | self.network.constants

    def greedy(self, params: Params, width: int) -> Greedy:
        return self.acting.greedy(self.method, params, width)

    def add(
        self, positions: np.ndarray, rows: Rows[np.ndarray], follows: np.ndarray | None = None
    ) -> None:
        """Rows are [seeds, N], or [1, N] for all. `follows` says which ones join into episodes."""
        self.scaler.add(positions, rows)
        rows = self.buffer.as_stored(positions, rows)
        fit = self.config.fit
        if follows is not None and self.buffer.added[positions[0]] >= fit.n_step_from:
            rows = join_steps(rows, follows, fit.n_step)
        self.buffer.add(positions, rows)

    def fit(self, positions: np.ndarray, iteration: int) -> Statistics:
        """One iteration's gradient steps, for the seeds at those positions."""
        self.rescale(positions)
        return self._do(self.job(positions, iteration))

    def _do(self, job: Job) -> Statistics:
        return Statistics.of_table(self.engine.fit(job), self.method)

    @contextlib.contextmanager
    def fitting(self, positions: np.ndarray, iteration: int) -> Iterator[Callable[[], Statistics]]:
        """`fit`, beside a `with` block that leaves the buffer and the learner alone.

        It gives a function that returns the result afterwards. With one thread, or with an engine
        that holds the interpreter's lock, that function does the work.
        """
        with self.watch("fit"):
            self.rescale(positions)
            job, engine = self.job(positions, iteration), self.engine

        def work() -> Statistics:
            with self.watch("fit"):
                return self._do(job)

        if self.choice.threads == 1 or engine.stopping is None:
            yield work
            return
        job.simulating.set()
        with in_background(work, engine.stopping) as running:
            yield running.result
            job.simulating.clear()

    def rescale(self, positions: np.ndarray) -> None:
        """Bring the scales and the bounds up to date with the rows."""
        fit, params = self.config.fit, self.learner.params
        if self.rescales:
            self.scaler.obs.scale(positions, params)
        if self.rescales and self.method.fixed_value_offset is None:
            self.scaler.scale_values(positions, params, fit.value_range)
        if has_horizon(fit.gamma) and fit.slack is not None:
            params.value_bounds[positions] = self.scaler.value_bounds()[positions]

    def job(self, positions: np.ndarray, iteration: int) -> Job:
        params, buffer, slack = self.learner.params, self.buffer, self.config.fit.slack
        bounds = params.to_outputs(params.value_bounds)
        if slack:
            margin = float(slack) * (bounds[:, 1] - bounds[:, 0])
            bounds[:, 0] -= margin
            bounds[:, 1] += margin
        added = int(buffer.added[positions[0]])
        newest = int(buffer.slots(added - 1, added)[0])
        size = buffer.size(positions[0])
        job = Job(self.config, positions, size, iteration, bounds, newest, buffer.kept)

        seeds = self.config.seed + positions
        context = FitContext(params, buffer, positions, seeds, iteration, job.batch_size)
        extras = []
        for extra in self.method.extras(context):
            extras.append(np.zeros((self.config.num_seeds, *extra.shape[1:]), extra.dtype))
            extras[-1][positions] = extra
        return dataclasses.replace(job, extras=tuple(extras))


def check_memory(
    config: Config, network: Network, spaces: Spaces, choice: Choice, capacity: int, row: int
) -> None:
    """Refuse a run that cannot fit, before any is taken. `row` is the bytes of a transition."""
    num_seeds, batch_size = config.num_seeds, min(capacity, config.fit.largest_batch)
    seeds_at_once = num_seeds if choice.name == "fused" else min(choice.threads, num_seeds)
    row_numbers = config.fit.steps * batch_size if batch_size < capacity else 0
    stored_row: float = row
    if isinstance(spaces, ImageSpaces):
        packing = Packing.of(spaces)
        stored_row = frames.SPARE * packing.width * packing.dtype.itemsize
    # The other engines take a large batch in parts.
    units = spaces.features + network.units + spaces.head.width
    activations = batch_size * units if choice.name == "reference" else 0
    bytes_by_key = {
        "buffer.capacity": num_seeds * capacity * stored_row,
        "net.hidden": 4 * (12 * num_seeds * network.size + 3 * activations),
        "fit.k": 4 * seeds_at_once * row_numbers,
    }
    if choice.name != "compiled":  # torch holds a minibatch's scaled states and next states
        bytes_by_key["fit.batch_size"] = 8 * seeds_at_once * batch_size * spaces.features
    if config.device != "cpu":
        from nfq.engines.device import free_memory

        _check(bytes_by_key, free_memory(config.device), f"{config.device} has free")
    bytes_by_key["collect.steps"] = 3 * num_seeds * config.new_rows * row
    bytes_by_key["eval.episodes"] = EPISODE_BYTES * num_seeds * config.eval.episodes
    _check(bytes_by_key, machine.memory_bytes(), "this process may use")


def _check(bytes_by_key: dict[str, float], have: int, who_has: str) -> None:
    need = sum(bytes_by_key.values())
    if need > have:
        largest = max(bytes_by_key, key=bytes_by_key.__getitem__)
        raise InputError(
            f"This run needs about {need / 1e9:,.1f} GB, and {who_has} {have / 1e9:,.1f}. "
            f"Lower {largest} or num_seeds."
        )
