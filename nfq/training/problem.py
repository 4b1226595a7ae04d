"""What a run learns from: an environment, a log, or both."""

from typing import NamedTuple

import numpy as np

from nfq.base import seeding
from nfq.base.errors import InputError
from nfq.config import Settings
from nfq.data import Log
from nfq.envs.base import ActionSubset, Envs
from nfq.envs.dynamics import GoalDynamics
from nfq.envs.task import Task
from nfq.model.guard import Guard
from nfq.model.rows import Rows, empty_rows
from nfq.offline.dataset import Dataset
from nfq.update.fitter import Fitter

RING_ROWS = 100_000
# Evaluation episodes that run at once: enough to fill a batch, few enough to stay in cache or,
# where each needs an environment of its own, in memory.
NATIVE_EVAL_SLOTS = 4000
GYM_EVAL_SLOTS = 20


class Opened(NamedTuple):
    envs: Envs
    eval_slots: range  # those that collecting does not use
    stepping: str  # how they are run, for the user to read


class Problem:
    def __init__(self, settings: Settings, task: Task | None, log: Log | None) -> None:
        self.settings, self.task = settings, task
        self.dataset = Dataset(settings, log, task) if log else None
        source = self.dataset or task
        if source is None:
            raise InputError("A run needs an environment or a log.")
        self.spaces, self.mask_width = source.spaces, source.mask_width
        self.guard: Guard | None = None
        self.kept_rows = settings.fit.hint_rows + (self.dataset.count if self.dataset else 0)
        self.capacity = self._capacity()

    def _capacity(self) -> int:
        steps, capacity = self.settings.collect.steps, self.settings.capacity
        if capacity == "auto":
            ring = max(steps, RING_ROWS) if steps else 0
            return self.kept_rows + ring
        if capacity < self.kept_rows + steps:
            kept = f" and the {self.kept_rows:,} rows that stay" if self.kept_rows else ""
            raise InputError(
                f"buffer.capacity={capacity} must hold collect.steps={steps}{kept}. "
                f"Set it to at least {self.kept_rows + steps}."
            )
        return capacity

    def add_first_rows(self, fitter: Fitter) -> None:
        """Those that are there before the first iteration: a log, and hints."""
        everyone = np.arange(self.settings.num_seeds)
        if self.dataset:
            self.guard = self.dataset.fit_guard()
            fitter.add(everyone, *self.dataset.training_rows(self.guard))
        if self.settings.fit.hint_rows:
            fitter.add(everyone, self._hints())

    def _hints(self) -> Rows[np.ndarray]:
        """The paper's hint-to-goal: made-up rows in the goal that end at once, at no cost."""
        dynamics = self.task.dynamics if self.task else None
        if not isinstance(dynamics, GoalDynamics):
            raise InputError(
                "fit.hint_rows needs a task with a goal region: nfq/HillCar-v0 or "
                "nfq/CartPoleRegulator-v0. Set fit.hint_rows=0."
            )
        num_seeds, count = self.settings.num_seeds, self.settings.fit.hint_rows
        rows = empty_rows((num_seeds, count), self.spaces.features, self.mask_width)
        rows.action[:] = np.arange(count) % self.spaces.head.width
        for position in range(num_seeds):
            rng = seeding.generator(self.settings.seed + position, seeding.Purpose.HINTS)
            states = dynamics.goal_states(rng.random((dynamics.size, count)))
            rows.obs[position] = self.spaces.first_state(dynamics.observe(states))
        rows.next_obs[:] = rows.obs
        return rows

    def open_envs(self, task: Task) -> Opened:
        collect = self.settings.collect
        collecting = self.settings.num_seeds * collect.num_envs if collect.steps else 0
        is_batched = task.is_batched(collect.workers)
        slots = collecting + (NATIVE_EVAL_SLOTS if is_batched else GYM_EVAL_SLOTS)
        busy = collecting or self.settings.eval.episodes
        envs, stepping = task.open(slots, busy, collect.workers, collect.timeout)
        if self.dataset and self.spaces.head != task.spaces.head:
            envs = ActionSubset(envs, self.dataset.env_actions)
        return Opened(envs, range(collecting, slots), stepping)
