"""The environments that a run has open, for collecting and for evaluating."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from nfq.envs.base import ActionSubset, Envs
from nfq.envs.opening import Opened, is_batched, open_envs
from nfq.envs.task import Task
from nfq.rollout.collector import Collector
from nfq.rollout.evaluation import Evaluator
from nfq.training.problem import Problem

if TYPE_CHECKING:
    from nfq.envs.native import NativeEnvs
    from nfq.rollout.episodes import CompiledEpisodes

# Evaluation episodes that run at once: enough to fill a batch, few enough to stay in cache or,
# where each needs an environment of its own, in memory.
NATIVE_EVAL_SLOTS = 4000
GYM_EVAL_SLOTS = 25


class Stage:
    def __init__(self, problem: Problem, task: Task, eval_task: Task, threads: int) -> None:
        self.problem, self.threads = problem, threads
        self.settings = settings = problem.settings
        collect = settings.collect
        collect_slots = settings.num_seeds * collect.num_envs if collect.steps else 0
        eval_count = NATIVE_EVAL_SLOTS if is_batched(eval_task, collect) else GYM_EVAL_SLOTS
        if collect.single:
            eval_count = 1
        is_shared = eval_task is task or not collect_slots
        # In shared environments, the slots for evaluation come after those for collecting.
        first = collect_slots if is_shared and not collect.single else 0
        eval_slots = range(first, first + eval_count)
        busy = first if first > 0 else settings.eval.episodes  # how many usually step together

        with contextlib.ExitStack() as opened:
            eval_envs, self.stepping = self._open(eval_task, eval_slots.stop, busy)
            opened.callback(eval_envs.close)
            envs = eval_envs
            if not is_shared:
                envs, self.stepping = self._open(task, collect_slots, collect_slots)
                opened.callback(envs.close)
            self.close = opened.pop_all().close

        self.evaluator = Evaluator(
            problem.spaces,
            eval_envs,
            eval_slots,
            settings.eval.max_steps,
            self._compiled(eval_envs),
        )
        self.collector = None
        if collect_slots:
            self.collector = Collector(
                settings, problem.spaces, problem.mask_width, envs, self._compiled(envs)
            )

    def _compiled(self, envs: Envs) -> "CompiledEpisodes | None":
        if not getattr(envs, "plays_whole_episodes", False):
            return None
        from nfq.rollout.episodes import CompiledEpisodes

        native = cast("NativeEnvs", envs)
        return CompiledEpisodes(native, self.problem.spaces, self.settings.fit.gamma, self.threads)

    def _open(self, task: Task, slots: int, busy: int) -> Opened:
        envs, stepping = open_envs(task, self.settings.collect, slots, busy)
        dataset = self.problem.dataset
        if dataset and dataset.env_actions is not None:
            envs = ActionSubset(envs, dataset.env_actions)
        return Opened(envs, stepping)

    @property
    def is_mid_episode(self) -> bool:
        """Whether evaluating now would cut short the one instance's training episode."""
        if not (self.collector and self.settings.collect.single):
            return False
        return bool(self.collector.running[0])

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        """With env.single, collecting gives way."""
        if not (self.collector and self.settings.collect.single):
            yield
            return
        self.collector.abandon_episodes()
        is_shared = self.evaluator.envs is self.collector.envs
        if not is_shared:
            self.collector.envs.close()
        yield
        if not is_shared:
            self.evaluator.envs.close()
