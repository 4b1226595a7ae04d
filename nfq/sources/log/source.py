"""A log as a `Source`: alone, or with an environment that evaluates and may collect."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self

import numpy as np

from nfq.base import seeding
from nfq.base.archive import Arrays, Json
from nfq.base.errors import InputError
from nfq.config import Config
from nfq.config.resolve import Facts, resolve
from nfq.data import Log, read_log
from nfq.engines.fitter import Fitter
from nfq.envs.base import EnvFn
from nfq.networks.network import Params
from nfq.policy.policy import Policy
from nfq.sources.log.dataset import Dataset
from nfq.sources.log.score import score
from nfq.sources.simulator.environments import Environments
from nfq.sources.simulator.source import SimulatorSource, add_hints, asked_actions
from nfq.sources.simulator.tasks import Tasks, load_tasks
from nfq.spaces.enumerated import MOST_LISTED
from nfq.training.progress import Progress
from nfq.training.records import Metrics, Returns, Score, finite
from nfq.training.source import Evaluator, Source


def load_log(
    config: Config,
    logs: object,
    env_fn: EnvFn | None,
    start: Policy | None,
    checkpoint: Path | None,
) -> "LogAlone | LogAndSimulator":
    actions = asked_actions(config, start)
    log = read_log(logs, config.data, actions)
    actions = "continuous" if log.actuators else actions
    tasks = load_tasks(config, env_fn, actions, "never", needs_list=True)
    facts = tasks.facts() if tasks else Facts()
    if "factored" in (facts.actions, config.actions):
        raise InputError(
            "Factored actions cannot be learned from a log. It needs a list of at most "
            f"{MOST_LISTED:,} actions, or only continuous ones."
        )
    if facts.is_continuous and not log.actuators:
        raise InputError(
            "The log's actions are classes. Set actions=continuous to read them as amounts."
        )
    facts = dataclasses.replace(
        facts,
        has_log=True,
        has_action_mask=facts.has_action_mask or bool(log.masks),
        actions="continuous" if log.actuators else "discrete",
        listed_actions=len(log.actions),
        only_fails=_only_fails(log),
    )
    config = resolve(config, facts)
    dataset = Dataset(config, log, tasks and tasks.training)
    if checkpoint:
        dataset.take_guard(checkpoint)
    if tasks:
        return LogAndSimulator(config, tasks, start, dataset)
    return LogAlone(config, start, dataset, log)


def _only_fails(log: Log) -> bool:
    steps, endings = np.unique(log.reward[~log.terminated]), log.reward[log.terminated]
    if len(steps) != 1 or not len(endings) or steps[0] < 0:
        return False
    return bool(endings.max() <= steps[0] and (steps[0] > 0 or endings.min() < 0))


class LogAndSimulator(SimulatorSource):
    def __init__(
        self, config: Config, tasks: Tasks, start: Policy | None, dataset: Dataset
    ) -> None:
        super().__init__(config, tasks, start)
        self.dataset, self.fingerprint = dataset, dataset.fingerprint
        self.notes = [*dataset.notes, *self.notes]
        self.spaces, self.mask_width = dataset.spaces, dataset.mask_width
        self.kept_rows += dataset.count

    @property
    def description(self) -> str:
        return f"{self.dataset.description}; {super().description}"

    def prepare(self, fitter: Fitter) -> Environments:
        self.dataset.add_to(fitter)
        add_hints(fitter, self.tasks.training.dynamics)
        return Environments(fitter, self.tasks, self.dataset.guard, self.dataset.env_actions)

    def policy(self, params: Params) -> Policy:
        return self.dataset.policy(self.fitter, params)

    def save(self) -> tuple[Json, Arrays]:
        meta, arrays = self.dataset.save()
        return meta, super().save()[1] | arrays


class LogAlone(Source, Evaluator):
    """It is its own `Evaluator`, by estimates on the episodes that are held out."""

    def __init__(self, config: Config, start: Policy | None, dataset: Dataset, log: Log) -> None:
        self.config, self.start, self.dataset, self.log = config, start, dataset, log
        self.spaces, self.mask_width = dataset.spaces, dataset.mask_width
        self.kept_rows = dataset.count
        self.threshold = math.inf if config.stop.reward is None else config.stop.reward
        self.fingerprint, self.notes = dataset.fingerprint, dataset.notes
        self.doubts, self.warnings = [], []
        self.fresh_estimates: dict[int, float] = {}  # of the best policies, by position

    @property
    def description(self) -> str:
        return self.dataset.description

    def open(self, fitter: Fitter, progress: Progress) -> Self:
        self.fitter, self.progress = fitter, progress
        add_hints(fitter, None)  # it refuses any
        self.dataset.add_to(fitter)
        return self

    def policy(self, params: Params) -> Policy:
        return self.dataset.policy(self.fitter, params)

    def save(self) -> tuple[Json, Arrays]:
        return self.dataset.save()

    def check(self, positions: np.ndarray) -> Metrics:
        metrics: Metrics = {}
        self.fresh_estimates = {}
        for position in positions.tolist():
            policy = self.policy(self.progress.params(position, "last"))
            metrics[position] = self.dataset.judge(policy, self.config.seed + position)
        scores = [found["eval/estimated_return"] for found in metrics.values()]
        self.progress.record(positions, np.array(scores))
        return metrics

    def finish(self) -> None:
        """The highest of several estimates is partly luck, so its policy is estimated anew."""
        every = self.config.eval.every
        for position, iterations in enumerate(self.progress.iterations.tolist()):
            if every and iterations > every:
                policy = self.policy(self.progress.params(position, "best"))
                rng = seeding.generator(
                    self.config.seed + position,
                    seeding.Purpose.LOG,
                    seeding.LogStream.FRESH_ESTIMATE,
                )
                record = self.dataset.judge(policy, int(rng.integers(2**31)))
                self.fresh_estimates[position] = record["eval/estimated_return"]

    def returns(self, position: int) -> Returns:
        best, last = self.progress.best_score[position], self.progress.last_score[position]
        best = self.fresh_estimates.get(position, best)
        return {"best_estimate": finite(best), "last_estimate": finite(last)}

    def verdicts(self, say: Callable[[str], None]) -> Mapping[int, Score]:
        """Under one guard, seeds often act alike throughout the log. Those share a score."""
        say("Judging it by the log ...")
        data, by_seed = self.dataset.data, {}
        by_choices: dict[bytes, Score] = {}
        for position in range(self.config.num_seeds):
            policy = self.policy(self.progress.params(position, "best"))
            choices = data.choices(policy).tobytes() + data.choices(policy, after=True).tobytes()
            if choices not in by_choices:
                by_choices[choices] = score(self.config, policy, self.log)
            by_seed[self.config.seed + position] = by_choices[choices]
        return by_seed

    def status(self) -> list[str]:
        return self.progress.median_score("estimated return")
