"""What a run learns from: an environment, a log, both, or a model fitted to a plant's log."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nfq.base import seeding
from nfq.base.errors import InputError
from nfq.config import Settings
from nfq.data import Log
from nfq.engines.fitter import Fitter
from nfq.envs.dynamics import GoalDynamics
from nfq.envs.task import Task
from nfq.policy.guard import Guard
from nfq.replay.rows import Rows, empty_rows
from nfq.sources.log.dataset import Dataset
from nfq.spaces.images import ImageSpaces

if TYPE_CHECKING:
    from nfq.sources.plant.format_2.plant import OldPlant
    from nfq.sources.plant.plant import Plant

RING_ROWS = 100_000


class Sources(NamedTuple):
    task: Task | None
    eval_task: Task | None
    log: Log | None
    plant: "Plant | OldPlant | None"  # the tasks are then its model


class Problem:
    def __init__(self, settings: Settings, sources: Sources) -> None:
        task, eval_task, log, self.plant = sources
        self.settings, self.task, self.eval_task = settings, task, eval_task
        if task and eval_task:
            _check_alike(task, eval_task)
        self.dataset = Dataset(settings, log, task) if log else None
        source = self.dataset or task
        if source is None:
            raise InputError("A run needs an environment or a log.")
        self.spaces, self.mask_width = source.spaces, source.mask_width
        self.has_action_mask = bool(task and task.mask_width) or bool(log and log.masks)
        self.guard: Guard | None = None
        self.kept_rows = settings.fit.hint_rows + (self.dataset.count if self.dataset else 0)
        self.capacity = self._capacity()

    @property
    def notes(self) -> list[str]:
        source = self.plant or self.dataset
        return source.notes if source else []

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
            rows.obs[position] = self.spaces.first_state(states.T.astype(np.float32))
        rows.next_obs[:] = rows.obs
        return rows


def _check_alike(task: Task, eval_task: Task) -> None:
    mine, theirs = task.spaces, eval_task.spaces
    is_image = isinstance(mine, ImageSpaces) or isinstance(theirs, ImageSpaces)
    pairs = {
        "observation columns": (mine.columns, theirs.columns),
        "observation labels": (mine.categories, theirs.categories),
        "observation shape": (mine.shape, theirs.shape) if is_image else ((), ()),
        "actions": (mine.head, theirs.head),
    }
    for name, (trained, evaluated) in pairs.items():
        if trained != evaluated:
            raise InputError(
                f"eval.env has the {name} {evaluated!r:.200}, but env has {trained!r:.200}. One "
                "policy acts in both, so they must be the same."
            )
