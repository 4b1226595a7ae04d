"""The loop: collect if there is a collector, fit on the buffer, evaluate when due.

A seed's value is `settings.seed` plus its position on the first axis of every array.
"""

import contextlib
import statistics
import time
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from nfq.base.errors import InputError
from nfq.config import Settings
from nfq.engines.fitter import Fitter
from nfq.engines.job import ACTOR_LOSS, LOSS, Q_MAX, Q_MEAN, Q_MIN
from nfq.methods.actor_critic import ActorCritic
from nfq.networks.build import acting_part, is_dense, is_module, make_network
from nfq.networks.network import Network, Params, unbounded
from nfq.policy.flat_policy import FlatPolicy
from nfq.policy.plant.policy import PlantPolicy
from nfq.policy.policy import Policy
from nfq.rollout.collector import Collector
from nfq.rollout.exploration import Exploration
from nfq.spaces.actions import Greedy
from nfq.training import warm_start
from nfq.training.arena import Arena
from nfq.training.assessment import Assessor, Metrics
from nfq.training.closing import Closing, close
from nfq.training.problem import Problem
from nfq.training.progress import Progress
from nfq.training.stage import Stage

# In the network's units, as a multiple of the largest value that the rewards allow.
DIVERGED_FROM = 1e4

Record = dict[str, Any]  # one seed's metrics for one iteration


class Loop:
    def __init__(self, settings: Settings, problem: Problem, start: FlatPolicy | None) -> None:
        self.settings, self.problem, self.spaces = settings, problem, problem.spaces
        self.network = self.make_network()
        self.fitter = Fitter(
            settings,
            self.network,
            self.spaces,
            capacity=problem.capacity,
            mask_width=problem.mask_width,
            kept=problem.kept_rows,
        )
        self.watch = self.fitter.watch
        self.notes = list(problem.notes)  # for the user
        if is_module(module := acting_part(self.network)) and module.has_dropout:
            self.notes.append("The module runs in eval mode, so its dropout does nothing.")
        if start:
            self.notes += warm_start.start_from(start, self.fitter)
        problem.add_first_rows(self.fitter)
        self.progress = Progress(self.fitter.averaged, settings.collect.steps)

        self.stage: Stage | None = None
        self.collector: Collector | None = None
        self.assessor: Assessor | None = None
        self.closing: Closing | None = None
        if problem.task and problem.eval_task:
            self.stage = Stage(problem, problem.task, problem.eval_task, self.fitter.choice.threads)
            self.collector = self.stage.collector
            arena = Arena(settings, self.progress, self.stage.evaluator, self._greedy)
            self.assessor = Assessor(arena, self._highest_returns)

    def make_network(self) -> Network:
        return make_network(self.settings.net, self.spaces)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.stage:
            self.stage.close()

    @property
    def finished(self) -> bool:
        return not len(self._next_positions())

    def iterate(self) -> list[Record]:
        """One iteration. Returns a record of metrics for each seed that took part."""
        positions, progress = self._next_positions(), self.progress
        if not len(positions):
            return []
        iteration = int(progress.iterations[positions[0]])
        self.closing = None
        seconds_before, start = dict(self.watch.seconds), time.perf_counter()
        with self._at_work():
            with self.watch("collect"):
                collected = self._collect(positions)
            with self.watch("fit"):
                fitted = self._fit(positions, iteration)
            progress.iterations[positions] += 1
            evaluated = self._latest(positions) | self._evaluate(self._due(positions))

        times = {
            f"time/{phase}": seconds - seconds_before.get(phase, 0)
            for phase, seconds in self.watch.seconds.items()
        }
        if self.collector:
            times["time/fps"] = self.settings.collect.steps / (time.perf_counter() - start)
        return [self._record(p, collected, fitted, evaluated) | times for p in positions.tolist()]

    def finish(self) -> list[Record]:
        """Evaluate the last policies that the schedule has passed over, and measure the returns."""
        positions = np.flatnonzero(self.progress.evaluated < self.progress.iterations)
        with self._at_work():
            evaluated = self._evaluate(positions)
            if self.stage and self.assessor:
                with self.watch("eval"), self.stage.evaluating():
                    self.closing = close(self.assessor)
        return [self._record(position, evaluated) for position in positions.tolist()]

    def policy(self, seed: int | None = None, which: str = "best") -> Policy:
        """A copy of the "best" or "last" policy of a seed, by its value; by default the first."""
        first, count = self.settings.seed, self.settings.num_seeds
        position = 0 if seed is None else seed - first
        if not 0 <= position < count:
            raise InputError(f"This run has the seeds {first} to {first + count - 1}, not {seed}.")
        params = self.progress.params(position, which)
        fit = self.settings.fit
        if self.problem.has_action_mask:  # a barred action's value may be the highest, and anything
            params = params._replace(value_bounds=unbounded(1))
        guard = self.problem.guard
        controller = self.problem.plant.controller if self.problem.plant else None
        kind = PlantPolicy if controller else Policy
        return kind(self.spaces, self.network, params, fit.gamma, fit.advantage, guard, controller)

    @contextlib.contextmanager
    def _at_work(self) -> Iterator[None]:
        """Overflow goes unreported, since `_fit` catches divergence."""
        with self.watch("total"), np.errstate(all="ignore"), self.fitter.acting.context():
            yield

    def _next_positions(self) -> np.ndarray:
        """The unfinished seeds that are furthest behind. They differ only after a resume."""
        stop, progress = self.settings.stop, self.progress
        going = (progress.iterations < stop.iterations) & ~progress.diverged
        going &= progress.since_better < stop.patience
        if stop.solved:
            going &= ~progress.solved
        if self.watch.seconds["total"] >= stop.seconds or not going.any():
            return np.zeros(0, int)
        return np.flatnonzero(going & (progress.iterations == progress.iterations[going].min()))

    def _greedy(self, params: Params, width: int) -> Greedy:
        greedy = self.fitter.greedy(params, width)
        return self.problem.guard.restrict(greedy) if self.problem.guard else greedy

    def _highest_returns(self) -> np.ndarray:
        """[P], the most that the rewards seen in training allow an evaluation episode."""
        task, settings = self.problem.task, self.settings
        if task is not self.problem.eval_task or (
            task and task.may_reshape_reward
        ):  # other rewards count
            return np.full(settings.num_seeds, np.inf)
        return self.fitter.scaler.highest_return(settings.eval.max_steps)

    def _collect(self, positions: np.ndarray) -> Metrics:
        if not self.collector:
            return {}
        steps = int(self.progress.steps[positions[0]])
        explorations = [
            Exploration.after(steps, self.settings.collect, is_blind)
            for is_blind in self.fitter.scaler.is_blind(positions)
        ]
        greedy = self._greedy(self.progress.last, self.collector.num_envs)
        rows, follows, episodes = self.collector.collect(positions, greedy, steps, explorations)
        self.fitter.add(positions, rows, follows)

        metrics: Metrics = {}
        for position, exploration in zip(positions.tolist(), explorations, strict=True):
            metrics[position] = found = {"rollout/exploration_rate": exploration.epsilon}
            if ended := episodes.get(position):
                found["rollout/ep_rew_mean"] = statistics.fmean(x.reward for x in ended)
                found["rollout/ep_len_mean"] = statistics.fmean(x.length for x in ended)
        return metrics

    def _fit(self, positions: np.ndarray, iteration: int) -> Metrics:
        if self.settings.warm_start and iteration == 0 and is_dense(self.network):
            warm_start.rescale_keeping_values(self.fitter, positions)
        found = self.fitter.fit(positions, iteration)
        losses = found[:, LOSS]
        outputs = found[:, [Q_MEAN, Q_MIN, Q_MAX]]
        params = self.fitter.averaged.take(positions)

        allowed = params.to_outputs(self.fitter.scaler.value_bounds()[positions])
        limit = DIVERGED_FROM * np.abs(allowed).max(1, initial=1)
        is_finite = np.isfinite(found).all(1) & np.isfinite(params.weights).all(1)
        is_sound = is_finite & (np.abs(outputs[:, 0]) < limit)
        self.progress.diverged[positions] = ~is_sound
        # A diverged seed keeps its last sound policy.
        self.progress.last.put(positions[is_sound], self.fitter.averaged)

        returns = params.to_returns(outputs)
        excess = self.fitter.scaler.excess(positions, returns[:, 1:], self.settings.fit.advantage)
        metrics: Metrics = {}
        for at, (mean, least, most) in enumerate(returns.tolist()):
            values = {"train/q_mean": mean, "train/q_min": least, "train/q_max": most}
            values["train/q_excess"] = float(excess[at])
            if isinstance(self.network, ActorCritic):
                values["train/actor_loss"] = float(found[at, ACTOR_LOSS])
                values["train/critic_loss"] = float(losses[at])
            sound = {"train/loss": float(losses[at]), **values}
            metrics[int(positions[at])] = sound if is_sound[at] else {"train/diverged": 1}
        return metrics

    def _due(self, positions: np.ndarray) -> np.ndarray:
        """Those of the seeds whose policies are to be evaluated now."""
        progress, every = self.progress, self.settings.eval.every
        positions = positions[~progress.diverged[positions]]
        if every == 0:
            return positions[:0]
        if every != "auto":
            return positions[progress.iterations[positions] % every == 0]
        is_due = np.ones(len(positions), bool)
        if self.assessor:
            is_due &= self.assessor.budget.affords_check(positions)
        if self.stage and self.stage.is_mid_episode:  # training must see whole episodes too
            evaluated = progress.evaluated[positions]
            waited = progress.steps[positions] - evaluated * self.settings.collect.steps
            is_due &= (evaluated == 0) | (waited >= self.settings.eval.max_steps)
        return positions[is_due]

    def _latest(self, positions: np.ndarray) -> Metrics:
        """On a budget, a caller cannot know when a check is due. So the latest one is repeated."""
        progress = self.progress
        if self.settings.eval.every != "auto":
            return {}
        return {
            position: {
                "eval/mean_reward": float(progress.last_score[position]),
                "eval/mean_ep_length": float(progress.last_length[position]),
                "eval_from": int(progress.evaluated[position]),
            }
            for position in positions[progress.evaluated[positions] > 0].tolist()
        }

    def _evaluate(self, positions: np.ndarray) -> Metrics:
        metrics: Metrics = {}
        if not len(positions):
            return metrics
        was_solved = self.progress.solved[positions]
        with self.watch("eval"):
            if self.stage and self.assessor:
                with self.stage.evaluating():
                    metrics = self.assessor.assess(positions)
            elif self.problem.dataset:
                for position in positions.tolist():
                    seed = self.settings.seed + position
                    metrics[position] = self.problem.dataset.judge(self.policy(seed, "last"), seed)
        tag = "eval/mean_reward" if self.assessor else "eval/estimated_return"
        scores = np.array([metrics[position][tag] for position in positions.tolist()])
        has_just_solved = self.progress.solved[positions] & ~was_solved
        self.progress.record(positions, scores, has_just_solved)
        return metrics

    def _record(self, position: int, *phases: Metrics) -> Record:
        iteration = int(self.progress.iterations[position])
        record = {
            "seed": self.settings.seed + position,
            "iteration": iteration,
            # With nothing to collect, curves run over gradient steps.
            "step": iteration * (self.settings.collect.steps or self.settings.fit.steps),
            "seconds": self.watch.seconds["total"],
        }
        for metrics in phases:
            record |= metrics.get(position, {})
        return record
