"""A buffer, its scaling, a stack of networks and the engine that fits one to the other."""

import functools

import numpy as np

from nfq import machine, update
from nfq.buffer import Buffer, Rows, join_steps, row_bytes
from nfq.config import Config, replace
from nfq.errors import InputError
from nfq.network import Layout, Nets
from nfq.scaling import LONGEST_HORIZON, Scaler, carry_over
from nfq.stopwatch import Stopwatch
from nfq.update.job import Engine, Job, Learner, batch_rows


class Fitter:
    def __init__(
        self,
        config: Config,
        layout: Layout,
        is_amount: np.ndarray,
        capacity: int,
        mask_width: int = 0,
        kept: int = 0,
    ) -> None:
        batch = batch_rows(config, capacity)
        self.choice = update.choose(config, layout, batch)
        self.config, self.layout = replace(config, {"threads": self.choice.threads}), layout
        self._check_memory(capacity, batch, mask_width)
        self.buffer = Buffer(config.num_seeds, capacity, layout.features, mask_width, kept)
        self.learner = Learner.initial(config, layout)
        self.scaler = Scaler(config.num_seeds, is_amount, config.fit.gamma)
        self.watch = Stopwatch()

    @functools.cached_property
    def engine(self) -> Engine:
        """Made at the first fit, when a resumed run's state is in place to go to the device."""
        return self.choice.engine(self.config, self.layout, self.learner, self.buffer, self.watch)

    @property
    def averaged(self) -> Nets:
        return self.learner.nets._replace(weights=self.learner.average)

    def add(self, seeds: np.ndarray, rows: Rows, follows: np.ndarray | None = None) -> None:
        """Rows are [seeds, N], or [1, N] for all. `follows` says which ones join into episodes."""
        self.scaler.add(seeds, rows)
        if follows is not None:
            rows = join_steps(rows, follows, self.config.fit.n_step)
        self.buffer.add(seeds, rows)

    def fit(self, seeds: np.ndarray, iteration: int) -> np.ndarray:
        """Returns [seeds, STATISTICS], in the networks' units."""
        fit, nets = self.config.fit, self.learner.nets
        if fit.scale:
            before = nets.take(seeds) if self.config.init_from and not iteration else None
            self.scaler.apply(seeds, nets, None if self.layout.paper else fit.value_range)
            if before:
                weights = carry_over(self.layout, before, nets.take(seeds))
                nets.weights[seeds] = self.learner.average[seeds] = weights
        if fit.slack is not None and 1 - fit.gamma >= 1 / LONGEST_HORIZON:
            nets.value_bounds[seeds] = self.scaler.value_bounds()[seeds]
        limits = self.in_outputs(nets.value_bounds)
        if fit.slack:
            limits += float(fit.slack) * np.diff(limits) * np.array([-1, 1], np.float32)
        size = self.buffer.size(seeds[0])
        return self.engine.fit(Job(self.config, seeds, size, iteration, limits))

    def in_outputs(self, values: np.ndarray) -> np.ndarray:
        """[P, N] returns, in the networks' units."""
        nets = self.learner.nets
        return (values - nets.value_offset[:, None]) / nets.value_scale[:, None]

    def _check_memory(self, capacity: int, batch: int, mask_width: int) -> None:
        config, layout, fit = self.config, self.layout, self.config.fit
        seeds, row = config.num_seeds, row_bytes(layout.features, mask_width)
        at_once = seeds if self.choice.name == "fused" else min(self.choice.threads, seeds)
        draws = fit.k * fit.steps_per_target * batch * (batch < capacity)
        held = batch * sum(layout.widths) * (self.choice.name == "reference")
        parts = {
            "buffer.capacity": seeds * capacity * row,
            "net.hidden": 4 * (12 * seeds * layout.size + 3 * held),
            "collect.steps": 3 * seeds * (config.collect.steps or 0) * row,
            "fit.k": 4 * at_once * draws,
        }
        need, have = sum(parts.values()), machine.memory_bytes()
        if need > have:
            raise InputError(
                f"This run needs about {need / 1e9:,.1f} GB, and the machine has "
                f"{have / 1e9:,.1f}. Lower {max(parts, key=parts.__getitem__)} or num_seeds."
            )
