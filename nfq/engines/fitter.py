"""A buffer, its scaling, a stack of networks and the engine that fits one to the other."""

import functools
import math

import numpy as np

from nfq.base import machine
from nfq.base.stopwatch import Stopwatch
from nfq.config import Settings
from nfq.engines import choice
from nfq.engines.job import Engine, Job, Learner, Setup
from nfq.engines.memory import check_memory
from nfq.methods.actor_critic import ActorCritic
from nfq.networks.network import Network, Params
from nfq.replay.buffer import Buffer
from nfq.replay.frames import FrameBuffer
from nfq.replay.rows import Rows, empty_rows, join_steps
from nfq.replay.scaling import Scaler, has_horizon
from nfq.spaces.actions import Greedy
from nfq.spaces.images import ImageSpaces
from nfq.spaces.observations import Spaces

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
        self.choice = choice.choose(settings, network, batch_size)
        self.acting = choice.choose_acting(settings, network, self.choice)
        one_row = empty_rows((), spaces.features, mask_width, spaces.head, spaces.dtype)
        row_bytes = sum(column.nbytes for column in one_row)
        check_memory(settings, network, spaces, self.choice, capacity, row_bytes)
        if isinstance(spaces, ImageSpaces):
            stack = spaces.history + 1
            self.buffer: Buffer = FrameBuffer(settings.num_seeds, capacity, one_row, stack)
        else:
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
        return self.acting.greedy(self.spaces.head, self.network, params, width)

    def add(
        self, positions: np.ndarray, rows: Rows[np.ndarray], follows: np.ndarray | None = None
    ) -> None:
        """Rows are [seeds, N], or [1, N] for all. `follows` says which ones join into episodes."""
        self.scaler.add(positions, rows)
        rows = self.buffer.as_stored(positions, rows)
        fit = self.settings.fit
        if follows is not None and self.buffer.added[positions[0]] >= fit.n_step_from:
            rows = join_steps(rows, follows, fit.n_step)
        self.buffer.add(positions, rows)

    def rescale(self, positions: np.ndarray) -> None:
        """Bring the scales and the bounds up to date with the rows."""
        fit, params = self.settings.fit, self.learner.params
        if fit.scale_inputs:
            self.scaler.obs.scale(positions, params)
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
        job = Job(
            self.settings, positions, size, iteration, bounds, slopes, newest, self.buffer.kept
        )
        return self.engine.fit(job)

    def _critics_slopes(self, network: ActorCritic, positions: np.ndarray, size: int) -> np.ndarray:
        numbers = np.linspace(0, size - 1, SLOPE_ROWS).astype(int)
        rows = self.buffer.take(positions, numbers)
        params = self.learner.params.take(positions)
        with machine.one_blas_thread():
            return network.slope(params.weights, params.scale(rows.obs), rows.action)
