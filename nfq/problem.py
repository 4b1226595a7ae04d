"""What a run learns from: an environment, a log, or both."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from nfq import seeding
from nfq.buffer import empty_rows
from nfq.config import Config
from nfq.config.resolve import RING_ROWS
from nfq.envs.base import ActionSubset, Envs
from nfq.envs.task import Task, load_task
from nfq.errors import InputError
from nfq.fitter import Fitter
from nfq.guard import Guard
from nfq.policy import Policy

if TYPE_CHECKING:
    from nfq.offline import Offline

# Evaluation episodes that run at once: enough to fill a batch, few enough to stay in cache or,
# where each needs an environment of its own, in memory.
NATIVE_EVAL_SLOTS = 4000
GYM_EVAL_SLOTS = 20


class Problem:
    def __init__(self, config: Config, env_fn: Callable[[], Any] | None, dataset: Any) -> None:
        self.config = config
        self.task: Task | None = None
        self.offline: Offline | None = None
        self.guard: Guard | None = None
        self.stepping = ""  # how the environments are run
        if env_fn or config.env.id:
            self.task = load_task(config.env, env_fn)
            self.spaces, self.mask_width = self.task.spaces, self.task.mask_width
        if dataset is not None or config.data.path is not None:
            from nfq import offline

            self.offline = offline.Offline(config, dataset, self.task)
            self.spaces, self.mask_width = self.offline.spaces, self.offline.mask_width
        self.has_env_mask = bool(self.task and self.task.mask_width)
        limits = config.stop.reward, self.task and self.task.threshold
        self.threshold = next((limit for limit in limits if isinstance(limit, float | int)), np.inf)
        self.max_steps = (self.task and self.task.time_limit) or config.eval.max_steps
        self.kept_rows = config.fit.hint_rows + (self.offline.count if self.offline else 0)
        self.capacity = self._capacity()
        if config.fit.hint_rows and not hasattr(self.task and self.task.dynamics, "goal_states"):
            raise InputError(
                "fit.hint_rows needs a task with a goal region: nfq/HillCar-v0 or "
                "nfq/CartPoleRegulator-v0. Set fit.hint_rows=0."
            )

    def _capacity(self) -> int:
        steps, capacity = self.config.collect.steps or 0, self.config.buffer.capacity
        if capacity and capacity < self.kept_rows + steps:
            kept = f" and the {self.kept_rows:,} rows that stay" if self.kept_rows else ""
            raise InputError(
                f"buffer.capacity={capacity} must hold collect.steps={steps}{kept}. "
                f"Set it to at least {self.kept_rows + steps}."
            )
        return capacity or self.kept_rows + (steps and max(steps, RING_ROWS))

    def prepare(self, fitter: Fitter) -> None:
        """Put in the rows that are there before the first iteration: a log, and hints."""
        seeds = np.arange(self.config.num_seeds)
        if self.offline:
            self.guard = self.offline.fit_guard()
            fitter.add(seeds, *self.offline.training_rows(self.guard))
        if count := self.config.fit.hint_rows:
            # The paper's hint-to-goal: made-up rows in the goal that end at once, at no cost.
            dynamics: Any = self.task and self.task.dynamics
            rows = empty_rows((len(seeds), count), self.spaces.features, self.mask_width)
            rows.action[:] = np.arange(count) % len(self.spaces.actions)
            for seed in seeds.tolist():
                rng = seeding.generator(self.config.seed + seed, seeding.Purpose.HINTS)
                raw = dynamics.observe(dynamics.goal_states(rng.random((dynamics.size, count))))
                rows.obs[seed] = rows.next_obs[seed] = self.spaces.first_state(raw)
            fitter.add(seeds, rows)

    def open_envs(self) -> tuple[Envs, range] | None:
        """The environments, and those of their slots that evaluation may use."""
        if not self.task:
            return None
        collect = self.config.collect
        used = self.config.num_seeds * collect.num_envs * bool(collect.steps)
        native = self.task.dynamics and collect.workers in ("auto", 0)
        free = range(used, used + (NATIVE_EVAL_SLOTS if native else GYM_EVAL_SLOTS))
        busy = used or self.config.eval.episodes
        envs, self.stepping = self.task.open(free.stop, busy, collect.workers, collect.timeout)
        if self.offline and len(self.offline.env_actions) < len(self.task.spaces.actions):
            envs = ActionSubset(envs, self.offline.env_actions)
        return envs, free

    def judge(self, policy: Policy, seed: int) -> dict[str, float]:
        """Metrics for a policy that has no environment to be tried in."""
        assert self.offline
        return self.offline.judge(policy, seed)
