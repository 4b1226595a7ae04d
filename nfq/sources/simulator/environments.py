"""The environments that a run has open, for collecting and for evaluating."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

import numpy as np

from nfq.engines.fitter import Fitter
from nfq.envs.base import ActionSubset, Envs, Task
from nfq.envs.opening import is_batched, open_envs
from nfq.networks.network import Params
from nfq.rollout.collect import Collector
from nfq.rollout.evaluate import Playing, play_episodes
from nfq.rollout.stepper import Stepper
from nfq.sources.simulator.constants import Constants
from nfq.sources.simulator.tasks import Tasks

if TYPE_CHECKING:
    from nfq.envs.native import NativeEnvs
    from nfq.policy.guard import Guard

# Evaluation episodes that run at once: enough to fill a batch, few enough to stay in cache or,
# where each needs an environment of its own, in memory.
NATIVE_EVAL_SLOTS = 4000
GYM_EVAL_SLOTS = 25

Players = Params | Constants | None  # one for each seed. With None, the actions are random.


class Environments:
    """With a log, `guard` bars some actions, and `kept_actions` may be only some of a task's."""

    def __init__(
        self,
        fitter: Fitter,
        tasks: Tasks,
        guard: "Guard | None" = None,
        kept_actions: np.ndarray | None = None,
    ) -> None:
        self.fitter, self.tasks, self.guard, self.kept_actions = fitter, tasks, guard, kept_actions
        self.config = config = fitter.config
        self.max_steps = tasks.evaluation.time_limit or config.eval.max_steps or 0
        collect_slots = config.num_seeds * config.collect.num_envs if config.collect.steps else 0
        is_batch = is_batched(tasks.evaluation, config.collect)
        eval_count = NATIVE_EVAL_SLOTS if is_batch else GYM_EVAL_SLOTS
        if config.env.single:
            eval_count = 1
        is_shared = tasks.evaluation is tasks.training or not collect_slots
        # In shared environments, the slots for evaluation come after those for collecting.
        first = collect_slots if is_shared and not config.env.single else 0
        eval_slots = range(first, first + eval_count)
        busy = first if first > 0 else config.eval.episodes  # how many usually step together

        with contextlib.ExitStack() as opened:
            eval_envs = envs = self._open(tasks.evaluation, eval_slots.stop, busy)
            opened.callback(eval_envs.close)
            if not is_shared:
                envs = self._open(tasks.training, collect_slots, collect_slots)
                opened.callback(envs.close)
            self.close = opened.pop_all().close
        self.stepper = self._stepper(tasks.evaluation, eval_envs, eval_slots)
        self.collector: Collector | None = None
        if collect_slots:
            stepper = self._stepper(tasks.training, envs, range(collect_slots))
            self.collector = Collector(config, stepper, fitter.buffer.rows.mask.shape[2])

    def _open(self, task: Task, slots: int, busy: int) -> Envs:
        envs, self.stepping = open_envs(task, self.config, slots, busy)
        return envs if self.kept_actions is None else ActionSubset(envs, self.kept_actions)

    def _stepper(self, task: Task, envs: Envs, slots: range) -> Stepper:
        is_native = task.dynamics and is_batched(task, self.config.collect)
        if not is_native or self.kept_actions is not None:
            return Stepper(envs, self.fitter.spaces, task.mask_width > 0, slots)
        from nfq.rollout.compiled_stepper import CompiledStepper

        native, threads = cast("NativeEnvs", envs), self.fitter.choice.threads
        return CompiledStepper(native, self.fitter.spaces, slots, threads)

    def play(
        self, policies: Players, seeds: np.ndarray, counts: np.ndarray, pause_every: int | None
    ) -> Playing:
        """Policy p plays the episodes of seeds[p, :counts[p]]."""
        greedy = None
        if isinstance(policies, Constants):
            greedy = policies.greedy(self.fitter.spaces.head, seeds.shape[1])
        elif policies:
            greedy = self.fitter.greedy(policies, seeds.shape[1])
            greedy = self.guard.restrict(greedy) if self.guard else greedy
        return play_episodes(self.stepper, greedy, seeds, counts, self.max_steps, pause_every)

    def highest_returns(self) -> np.ndarray:
        """[P], the most that the rewards seen in training allow an evaluation episode."""
        training, evaluation = self.tasks
        if training is not evaluation or training.may_reshape_reward:  # then other rewards count
            return np.full(self.config.num_seeds, np.inf)
        return self.fitter.scaler.highest_return(self.max_steps)

    @property
    def is_mid_episode(self) -> bool:
        """Whether evaluating now would cut short the one instance's training episode."""
        return bool(self.collector and self.config.env.single and self.collector.running[0])

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        """With env.single, collecting gives way."""
        if not (self.collector and self.config.env.single):
            yield
            return
        self.collector.abandon_episodes()
        is_shared = self.stepper.envs is self.collector.stepper.envs
        if not is_shared:
            self.collector.stepper.envs.close()
        yield
        if not is_shared:
            self.stepper.envs.close()
