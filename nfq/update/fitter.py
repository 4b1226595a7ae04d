"""A buffer, its scaling, a stack of networks and the engine that fits one to the other."""

import functools
import math

import numpy as np

from nfq.base import machine
from nfq.base.errors import InputError
from nfq.base.stopwatch import Stopwatch
from nfq.config import Settings
from nfq.model.actions import Greedy
from nfq.model.actor_critic import ActorCritic
from nfq.model.network import Network, Params
from nfq.model.rows import Rows, empty_rows, join_steps
from nfq.model.spaces import Spaces
from nfq.update import engines
from nfq.update.buffer import Buffer
from nfq.update.job import Engine, Job, Learner, Setup
from nfq.update.scaling import Scaler, has_horizon

SLOPE_ROWS = 64


class Fitter:
    def __init__(
        self,
        settings: Settings,
        network: Network,
        spaces: Spaces,
        capacity: int,
        mask_width: int = 0,
        kept: int = 0,
    ) -> None:
        self.settings, self.network, self.spaces = settings, network, spaces
        batch_size = min(capacity, settings.fit.batch_size)
        self.choice = engines.choose(settings, network, batch_size)
        one_row = empty_rows((), spaces.features, mask_width, spaces.head)
        self._check_memory(capacity, batch_size, sum(column.nbytes for column in one_row))
        self.buffer = Buffer(settings.num_seeds, capacity, one_row, kept)
        self.learner = Learner.initial(settings, network, spaces)
        self.scaler = Scaler(settings.num_seeds, spaces, settings.fit.gamma)
        self.watch = Stopwatch()

    @functools.cached_property
    def engine(self) -> Engine:
        """Made at the first fit, when a resumed run's state is in place to go to the device."""
        setup = Setup(
            self.settings,
            self.network,
            self.spaces.head,
            self.learner,
            self.buffer,
            self.choice.threads,
            self.watch,
        )
        return self.choice.engine(setup)

    @property
    def averaged(self) -> Params:
        return self.learner.params._replace(weights=self.learner.average)

    def greedy(self, params: Params, width: int) -> Greedy:
        return self.choice.engine.greedy(self.spaces.head, self.network, params, width)

    def add(
        self, positions: np.ndarray, rows: Rows[np.ndarray], follows: np.ndarray | None = None
    ) -> None:
        """Rows are [seeds, N], or [1, N] for all. `follows` says which ones join into episodes."""
        self.scaler.add(positions, rows)
        fit = self.settings.fit
        if follows is not None and self.buffer.added[positions[0]] >= fit.n_step_from:
            rows = join_steps(rows, follows, fit.n_step)
        self.buffer.add(positions, rows)

    def rescale(self, positions: np.ndarray) -> None:
        """Bring the scales and the bounds up to date with the rows."""
        fit, params = self.settings.fit, self.learner.params
        if fit.scale_inputs:
            self.scaler.scale_inputs(positions, params)
        if fit.scale_values:
            self.scaler.scale_values(positions, params, fit.value_range)
        if has_horizon(fit.gamma) and fit.slack < math.inf:
            params.value_bounds[positions] = self.scaler.value_bounds()[positions]

    def fit(self, positions: np.ndarray, iteration: int) -> np.ndarray:
        """Returns [seeds, STATISTICS], in the networks' units."""
        self.rescale(positions)
        params, slack = self.learner.params, self.settings.fit.slack
        bounds = params.to_outputs(params.value_bounds)
        if slack:
            margin = slack * (bounds[:, 1] - bounds[:, 0])
            bounds[:, 0] -= margin
            bounds[:, 1] += margin
        size = self.buffer.size(positions[0])
        slopes = np.zeros(self.settings.num_seeds, np.float32)
        if isinstance(self.network, ActorCritic):
            slopes[positions] = self._critics_slopes(self.network, positions, size)
        added = int(self.buffer.added[positions[0]])
        newest = int(self.buffer.slots(added - 1, added)[0])
        job = Job(self.settings, positions, size, iteration, bounds, slopes, newest)
        return self.engine.fit(job)

    def _critics_slopes(self, network: ActorCritic, positions: np.ndarray, size: int) -> np.ndarray:
        numbers = np.linspace(0, size - 1, SLOPE_ROWS).astype(int)
        rows = self.buffer.rows.at(positions[:, None], numbers)
        params = self.learner.params.take(positions)
        with machine.one_blas_thread():
            return network.slope(params.weights, params.scale(rows.obs), rows.action)

    def _check_memory(self, capacity: int, batch_size: int, row: int) -> None:
        settings, engine = self.settings, self.choice.name
        num_seeds = settings.num_seeds
        seeds_at_once = num_seeds if engine == "fused" else min(self.choice.threads, num_seeds)
        row_numbers = settings.fit.steps * batch_size if batch_size < capacity else 0
        # The other engines take a large batch in parts.
        units = self.spaces.features + sum(settings.net.hidden) + self.spaces.head.width
        activations = batch_size * units if engine == "reference" else 0
        bytes_by_key = {
            "buffer.capacity": num_seeds * capacity * row,
            "net.hidden": 4 * (12 * num_seeds * self.network.size + 3 * activations),
            "collect.steps": 3 * num_seeds * settings.collect.steps * row,
            "fit.k": 4 * seeds_at_once * row_numbers,
        }
        need, have = sum(bytes_by_key.values()), machine.memory_bytes()
        if need > have:
            largest = max(bytes_by_key, key=bytes_by_key.__getitem__)
            raise InputError(
                f"This run needs about {need / 1e9:,.1f} GB, and the machine has "
                f"{have / 1e9:,.1f}. Lower {largest} or num_seeds."
            )
