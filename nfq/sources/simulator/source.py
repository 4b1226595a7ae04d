"""A simulator as a `Source`. A log with an environment, and a plant's model, are kinds of it."""

import math
import statistics
from collections.abc import Mapping

import numpy as np

from nfq.base import archive, seeding
from nfq.base.archive import Arrays, Json
from nfq.base.errors import InputError
from nfq.base.seeding import Purpose
from nfq.config import Config
from nfq.config.resolve import resolve
from nfq.engines.fitter import Fitter
from nfq.envs.base import EnvFn
from nfq.envs.describe import Images
from nfq.envs.dynamics import Dynamics, GoalDynamics
from nfq.networks.network import Params
from nfq.policy.listed import needs_listing
from nfq.policy.policy import Policy
from nfq.replay.rows import empty_rows
from nfq.rollout.collect import Episode
from nfq.rollout.exploration import Exploration
from nfq.sources.simulator.environments import Environments
from nfq.sources.simulator.evaluator import EpisodeEvaluator
from nfq.sources.simulator.hindsight import Hindsight
from nfq.sources.simulator.survey import Survey
from nfq.sources.simulator.tasks import Tasks, load_tasks
from nfq.training.progress import Progress
from nfq.training.records import Metrics, Record
from nfq.training.source import Experience, Source


class SimulatorSource(Source):
    rounding = 0.0  # the share of a state's size by which an episode may differ at a resume

    def __init__(self, config: Config, tasks: Tasks, start: Policy | None) -> None:
        """The config is resolved."""
        self.config, self.tasks, self.start = config, tasks, start
        self.spaces, self.mask_width = tasks.training.spaces, tasks.training.mask_width
        self.kept_rows = config.fit.hint_rows
        threshold = tasks.evaluation.threshold if config.stop.reward is None else config.stop.reward
        self.threshold = math.inf if threshold is None else threshold
        self.notes, self.doubts = list(tasks.training.notes), []
        goals = tasks.training.goals
        self.hindsight = Hindsight(config, goals) if goals and config.fit.hindsight else None

    @classmethod
    def load(cls, config: Config, env_fn: EnvFn | None, start: Policy | None) -> "SimulatorSource":
        images: Images = "always" if config.net.conv else "never"
        images = "if_it_is_one" if config.net.module else images
        actions = asked_actions(config, start)
        tasks = load_tasks(config, env_fn, actions, images, _needs_list(config, start))
        if tasks and start and needs_listing(start, tasks.training.spaces.head):
            tasks = load_tasks(config, env_fn, actions, images, needs_list=True)
        if tasks is None:
            raise InputError("A run needs an environment or a log.")
        return cls(resolve(config, tasks.facts()), tasks, start)

    @property
    def description(self) -> str:
        return f"{self.config.env.id or self.config.eval.env.id or 'env_fn'}, {self.envs.stepping}"

    def open(self, fitter: Fitter, progress: Progress) -> EpisodeEvaluator:
        self.fitter, self.progress = fitter, progress
        self.survey = Survey(fitter) if self.config.collect.novelty else None
        self.envs = self.prepare(fitter)
        self.evaluator = self.make_evaluator()
        return self.evaluator

    def make_evaluator(self) -> EpisodeEvaluator:
        return EpisodeEvaluator(self.config, self.progress, self.envs, self.threshold)

    def prepare(self, fitter: Fitter) -> Environments:
        add_hints(fitter, self.tasks.training.dynamics)
        return Environments(fitter, self.tasks)

    def close(self) -> None:
        self.envs.close()

    def collect(self, positions: np.ndarray) -> Experience | None:
        if self.envs.collector is None:
            return None
        steps = int(self.progress.steps[positions[0]])
        explorations = [
            Exploration.after(steps, self.config.collect, is_blind)
            for is_blind in self.fitter.scaler.is_blind(positions)
        ]
        greedy = self.fitter.greedy(self.progress.last, self.config.collect.num_envs)
        lead = self.survey.lead(positions, steps) if self.survey else None
        collected = self.envs.collector.collect(positions, greedy, steps, explorations, lead)
        if self.hindsight:
            collected = self.hindsight.extend(positions, steps, collected)
            self.hindsight.warn(self.evaluator.warnings)

        metrics: Metrics = {}
        for position, exploration in zip(positions.tolist(), explorations, strict=True):
            found = metrics[position] = _episode_metrics(collected.episodes.get(position, []))
            found["rollout/exploration_rate"] = exploration.epsilon
            if lead and position in lead.counts:
                found["rollout/novelty_share"] = lead.counts[position] / lead.num_envs
                found["train/gamma"] = self.gamma(position)
        return Experience(collected.rows, collected.follows, metrics)

    def review(self, positions: np.ndarray, experience: Experience) -> None:
        if self.survey:
            self.survey.add(positions, experience)

    def policy(self, params: Params) -> Policy:
        if self.tasks.training.mask_width:
            params = params.unbounded()
        return Policy(self.spaces, self.fitter.method, params, self.config.fit.gamma)

    def gamma(self, position: int) -> float:
        return float(self.survey.gamma[position]) if self.survey else self.config.fit.gamma

    def _state(self) -> Arrays:
        arrays = self.hindsight.state() if self.hindsight else {}
        return arrays | ({} if self.config.overlap == "none" else self.evaluator.deferred.state())

    def save(self) -> tuple[Json, Arrays]:
        arrays = self.envs.collector.save() if self.envs.collector else {}
        arrays |= {name: array.copy() for name, array in self._state().items()}
        return {}, arrays | (self.survey.save() if self.survey else {})

    def restore(self, saved: Mapping[str, np.ndarray]) -> int:
        if self.survey:
            self.survey.restore(saved)
        archive.copy_into(self._state(), saved)
        return self.envs.collector.restore(saved, self.rounding) if self.envs.collector else 0


def _episode_metrics(ended: list[Episode]) -> Record:
    found: Record = {}
    if ended:
        found["rollout/ep_rew_mean"] = statistics.fmean(x.reward for x in ended)
        found["rollout/ep_len_mean"] = statistics.fmean(x.length for x in ended)
    if not all(math.isnan(x.success) for x in ended):
        found["rollout/success_rate"] = statistics.fmean(x.success == 1 for x in ended)
    return found


def asked_actions(config: Config, start: Policy | None) -> str:
    """The key `actions`, which follows the policy of init_from unless that could have a list."""
    if config.actions != "auto" or not start or start.spaces.listing:
        return config.actions
    return start.spaces.head.kind


def _needs_list(config: Config, start: Policy | None) -> bool:
    """Whether anything works only with listed actions, or with other inputs if they are not."""
    seeks_novelty = config.collect.novelty != "auto" and config.collect.novelty
    is_own = config.net.paper or config.net.module or config.net.hidden == [] or config.fit.method
    starts_listed = start and start.spaces.head.kind == "discrete"
    return bool(
        starts_listed or seeks_novelty or is_own or config.fit.shorten or config.env.history
    )


def add_hints(fitter: Fitter, dynamics: Dynamics | None) -> None:
    """The paper's hint-to-goal: made-up rows in the goal that end at once, at no cost."""
    config, spaces, count = fitter.config, fitter.spaces, fitter.config.fit.hint_rows
    if not count:
        return
    if not isinstance(dynamics, GoalDynamics):
        raise InputError(
            "fit.hint_rows needs a task with a goal region: nfq/HillCar-v0 or "
            "nfq/CartPoleRegulator-v0. Set fit.hint_rows=0."
        )
    rows = empty_rows((config.num_seeds, count), spaces.features, fitter.buffer.rows.mask.shape[2])
    rows.action[:] = np.arange(count) % spaces.head.width
    for position in range(config.num_seeds):
        rng = seeding.generator(config.seed + position, Purpose.HINTS)
        states = dynamics.goal_states(rng.random((dynamics.size, count)))
        rows.obs[position] = spaces.first_state(states.T.astype(np.float32))
    rows.next_obs[:] = rows.obs
    fitter.add(np.arange(config.num_seeds), rows)
