"""A log as a `Source`: alone, or with an environment that evaluates and may collect."""

import dataclasses
import math
from typing import Self

import numpy as np

from nfq.base.errors import InputError
from nfq.config import Config
from nfq.config.resolve import Facts, resolve
from nfq.data import read_log
from nfq.engines.fitter import Fitter
from nfq.envs.base import EnvFn
from nfq.networks.network import Params
from nfq.policy.policy import Policy
from nfq.sources.log.dataset import Dataset
from nfq.sources.simulator.environments import Environments
from nfq.sources.simulator.source import SimulatorSource, add_hints, asked_actions
from nfq.sources.simulator.tasks import Tasks, load_tasks
from nfq.training.progress import Progress
from nfq.training.records import Metrics, Returns, finite
from nfq.training.source import Evaluator, Source


def load_log(
    config: Config, logs: object, env_fn: EnvFn | None, start: Policy | None
) -> "LogAlone | LogAndSimulator":
    actions = asked_actions(config, start)
    log = read_log(logs, config.data, actions)
    tasks = load_tasks(config, env_fn, "continuous" if log.actuators else actions, "never")
    facts = tasks.facts() if tasks else Facts()
    if facts.is_continuous and not log.actuators:
        raise InputError(
            "The log's actions are classes. Set actions=continuous to read them as amounts."
        )
    facts = dataclasses.replace(
        facts,
        has_log=True,
        has_action_mask=facts.has_action_mask or bool(log.masks),
        is_continuous=bool(log.actuators),
        is_sparse=len(np.unique(log.reward[~log.terminated])) <= 1,
    )
    config = resolve(config, facts)
    dataset = Dataset(config, log, tasks and tasks.training)
    if tasks:
        return LogAndSimulator(config, tasks, start, dataset)
    return LogAlone(config, start, dataset)


class LogAndSimulator(SimulatorSource):
    def __init__(
        self, config: Config, tasks: Tasks, start: Policy | None, dataset: Dataset
    ) -> None:
        super().__init__(config, tasks, start)
        self.dataset, self.notes, self.fingerprint = dataset, dataset.notes, dataset.fingerprint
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


class LogAlone(Source, Evaluator):
    """It is its own `Evaluator`, by estimates on the episodes that are held out."""

    def __init__(self, config: Config, start: Policy | None, dataset: Dataset) -> None:
        self.config, self.start, self.dataset = config, start, dataset
        self.spaces, self.mask_width = dataset.spaces, dataset.mask_width
        self.kept_rows = dataset.count
        self.threshold = math.inf if config.stop.reward is None else config.stop.reward
        self.fingerprint, self.notes = dataset.fingerprint, dataset.notes
        self.doubts, self.warnings = [], []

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

    def check(self, positions: np.ndarray) -> Metrics:
        metrics: Metrics = {}
        for position in positions.tolist():
            policy = self.policy(self.progress.params(position, "last"))
            metrics[position] = self.dataset.judge(policy, self.config.seed + position)
        scores = [found["eval/estimated_return"] for found in metrics.values()]
        self.progress.record(positions, np.array(scores))
        return metrics

    def returns(self, position: int) -> Returns:
        best, last = self.progress.best_score[position], self.progress.last_score[position]
        return {"best_estimate": finite(best), "last_estimate": finite(last)}

    def status(self) -> list[str]:
        return self.progress.median_score("estimated return")
