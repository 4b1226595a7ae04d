"""The loop: collect if there is a collector, fit on the buffer, evaluate when due.

It writes no files and prints nothing. For a hook, write a `for` loop around `Trainer.iterate`.
"""

import functools
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from nfq.collector import Collector, episode_seeds
from nfq.config import Config
from nfq.config.resolve import resolve
from nfq.errors import InputError
from nfq.evaluation import Evaluator
from nfq.fitter import Fitter
from nfq.network import Actor, Layout, Nets, unbounded
from nfq.policy import Policy
from nfq.problem import Problem
from nfq.progress import Progress
from nfq.seeding import Purpose
from nfq.warm_start import start_from

SOLVE_EPISODES = 100
# Of many policies just below the threshold, one soon passes by luck. So a pass by less than two
# standard errors must be repeated, up to this many tests in all.
SOLVE_TESTS = 4
# In the network's units, as a multiple of the largest value that the rewards allow.
DIVERGED_FROM = 1e4

Record = dict[str, Any]  # one seed's metrics for one iteration


class Trainer:
    def __init__(
        self,
        config: Config,
        env_fn: Callable[[], Any] | None = None,
        dataset: Any = None,
        *,
        _restoring: bool = False,  # a checkpoint will follow, so init_from need not exist
    ) -> None:
        self.config = config = resolve(config, env_fn is not None, dataset is not None)
        self.problem = problem = Problem(config, env_fn, dataset)
        if problem.has_env_mask:
            # Undoing it takes the best allowed value, and `Policy.q_values` is given no mask.
            config.fit.advantage = 0.0
        self.layout = Layout.of(config.net, problem.spaces.features, len(problem.spaces.actions))
        shape = problem.capacity, problem.mask_width, problem.kept_rows
        self.fitter = Fitter(config, self.layout, problem.spaces.is_amount(), *shape)
        self.watch = self.fitter.watch
        if config.init_from and not _restoring:
            start_from(config.init_from, problem.spaces, self.layout, self.fitter.learner)
        problem.prepare(self.fitter)
        self.progress = Progress(config.num_seeds, self.fitter.averaged)
        self.collector: Collector | None = None
        self.evaluator: Evaluator | None = None
        if opened := problem.open_envs():
            envs, free = opened
            self.evaluator = Evaluator(problem.spaces, envs, free, problem.max_steps)
            if config.collect.steps:
                self.collector = Collector(config, problem.spaces, problem.mask_width, envs)

    def __enter__(self) -> "Trainer":
        return self

    def __exit__(self, *_: object) -> None:
        if self.evaluator:
            self.evaluator.envs.close()

    def steps(self, seed: Any) -> Any:
        """Transitions collected so far, by position on the seed axis."""
        return self.progress.iterations[seed] * (self.config.collect.steps or 0)

    @property
    def planned_iterations(self) -> int | None:
        """What the budget allows, unless it is in minutes alone."""
        stop, steps = self.config.stop, self.config.collect.steps
        budgets = stop.iterations, stop.steps and steps and -(-stop.steps // steps)
        return min(filter(None, budgets), default=None)

    def _next_seeds(self) -> np.ndarray:
        """The unfinished seeds that are furthest behind. They differ only after a resume."""
        stop, progress = self.config.stop, self.progress
        going = ~progress.diverged & (progress.iterations < (self.planned_iterations or np.inf))
        going &= self.watch.seconds["total"] < 60 * (stop.minutes or np.inf)
        going &= ~(progress.solved & stop.solved)
        behind = progress.iterations == progress.iterations[going].min(initial=2**62)
        return np.flatnonzero(going & behind)

    @property
    def finished(self) -> bool:
        return not len(self._next_seeds())

    def iterate(self) -> list[Record]:
        """One iteration. Returns a record of metrics for each seed that took part."""
        seeds, progress = self._next_seeds(), self.progress
        if not len(seeds):
            return []
        before, start = dict(self.watch.seconds), time.perf_counter()
        iteration = int(progress.iterations[seeds[0]])
        records: dict[int, Record] = {seed: {} for seed in seeds.tolist()}
        with self.watch("total"), np.errstate(all="ignore"):  # divergence is caught below
            with self.watch("collect"):
                self._collect(seeds, records)
            with self.watch("fit"):
                self._fit(seeds, iteration, records)
            progress.iterations[seeds] += 1
            if self.config.eval.every and (iteration + 1) % self.config.eval.every == 0:
                self._evaluate(seeds[~progress.diverged[seeds]], records)
        times = {f"time/{name}": t - before.get(name, 0) for name, t in self.watch.seconds.items()}
        if self.collector:
            times["time/fps"] = (self.config.collect.steps or 0) / (time.perf_counter() - start)
        return [self._stamped(seed, record | times) for seed, record in records.items()]

    def finish(self) -> list[Record]:
        """Evaluate the last policies that the schedule has passed over."""
        progress = self.progress
        seeds = np.flatnonzero(progress.evaluated < progress.iterations)
        records: dict[int, Record] = {seed: {} for seed in seeds.tolist()}
        with self.watch("total"), np.errstate(all="ignore"):
            self._evaluate(seeds, records)
        return [self._stamped(seed, record) for seed, record in records.items()]

    def _stamped(self, seed: int, record: Record) -> Record:
        iteration, fit = int(self.progress.iterations[seed]), self.config.fit
        # With nothing to collect, curves run over gradient steps.
        step = iteration * (self.config.collect.steps or fit.k * fit.steps_per_target)
        stamp = {"seed": self.config.seed + seed, "iteration": iteration, "step": step}
        return {**stamp, "seconds": self.watch.seconds["total"], **record}

    def _actor(self, nets: Nets, width: int) -> Actor:
        actor = self.fitter.choice.make_actor(self.layout, nets, width)
        return self.problem.guard.restrict(actor) if self.problem.guard else actor

    def _collect(self, seeds: np.ndarray, records: dict[int, Record]) -> None:
        if not self.collector:
            return
        steps = int(self.steps(seeds[0]))
        actor = self._actor(self.progress.last, self.collector.width)
        blind = self.fitter.scaler.all_alike(seeds)
        rows, follows, episodes = self.collector.collect(seeds, actor, steps, blind)
        self.fitter.add(seeds, rows, follows)
        for is_blind, (seed, record) in zip(blind, records.items(), strict=True):
            record["rollout/exploration_rate"] = self.collector.exploration(steps, is_blind)[0]
            if seed in episodes:
                returns, lengths = zip(*episodes[seed], strict=True)
                record["rollout/ep_rew_mean"] = sum(returns) / len(returns)
                record["rollout/ep_len_mean"] = sum(lengths) / len(lengths)

    def _fit(self, seeds: np.ndarray, iteration: int, records: dict[int, Record]) -> None:
        statistics, nets = self.fitter.fit(seeds, iteration), self.fitter.averaged
        allowed = self.fitter.in_outputs(self.fitter.scaler.value_bounds())[seeds]
        limit = DIVERGED_FROM * np.abs(allowed).max(1, initial=1)
        sound = np.isfinite(statistics).all(1) & np.isfinite(nets.weights[seeds]).all(1)
        sound &= np.abs(statistics[:, 1]) < limit
        self.progress.diverged[seeds] = ~sound
        self.progress.last.put(seeds[sound], nets)  # a diverged seed keeps its last sound policy
        values = nets.value_offset[seeds, None] + nets.value_scale[seeds, None] * statistics[:, 1:]
        for at, record in enumerate(records.values()):
            if sound[at]:
                record["train/loss"] = float(statistics[at, 0])
                tags = "train/q_mean", "train/q_min", "train/q_max"
                record |= zip(tags, values[at].tolist(), strict=True)
            else:
                record["train/diverged"] = 1

    def _evaluate(self, seeds: np.ndarray, records: dict[int, Record]) -> None:
        if not len(seeds):
            return
        progress, episodes = self.progress, self.config.eval.episodes
        with self.watch("eval"):
            if not self.evaluator:
                for seed in seeds.tolist():
                    policy = self.policy(self.config.seed + seed, "last")
                    records[seed] |= self.problem.judge(policy, self.config.seed + seed)
            else:
                returns = self._play(seeds, Purpose.CHECK_EPISODE, range(episodes), records)
                hopeful = (returns.mean(1) >= self.problem.threshold) & ~progress.solved[seeds]
                self._confirm(seeds[hopeful], records)
            tag = "eval/mean_reward" if self.evaluator else "eval/estimated_return"
            progress.record(seeds, np.array([records[seed][tag] for seed in seeds.tolist()]))

    def _confirm(self, seeds: np.ndarray, records: dict[int, Record]) -> None:
        for test in range(SOLVE_TESTS):
            if not len(seeds):
                return
            episodes = range(test * SOLVE_EPISODES, (test + 1) * SOLVE_EPISODES)
            returns = self._play(seeds, Purpose.CONFIRM_EPISODE, episodes, records)
            lead = returns.mean(1) - self.problem.threshold
            sure = lead >= 2 * returns.std(1) / SOLVE_EPISODES**0.5 * (test < SOLVE_TESTS - 1)
            self.progress.solved_at[seeds[sure]] = self.steps(seeds[sure])
            seeds = seeds[(lead >= 0) & ~sure]

    def _play(
        self, seeds: np.ndarray, purpose: Purpose, episodes: range, records: dict[int, Record]
    ) -> np.ndarray:
        """The returns, [seeds, episodes]. Their means go into the records."""
        assert self.evaluator
        column = seeds[:, None]
        counters = self.progress.iterations[column], np.array(episodes)
        keys = episode_seeds(self.config.seed + column, purpose, *counters)
        actor = functools.partial(self._actor, self.progress.last.take(seeds))
        played = self.evaluator.play(actor, keys)
        returns, lengths, capped = (x.mean(1) for x in played)
        for at, seed in enumerate(seeds.tolist()):
            records[seed]["eval/mean_reward"] = float(returns[at])
            records[seed]["eval/mean_ep_length"] = float(lengths[at])
            if capped[at]:
                records[seed]["eval/capped"] = float(capped[at])
        return played.returns

    def policy(self, seed: int | None = None, which: str = "best") -> Policy:
        """A copy of the "best" or "last" policy of a seed, by its value; by default the first."""
        first, count = self.config.seed, self.config.num_seeds
        at = 0 if seed is None else seed - first
        if not 0 <= at < count:
            raise InputError(f"This run has the seeds {first} to {first + count - 1}, not {seed}.")
        nets = self.progress.nets(at, which)
        fit, problem = self.config.fit, self.problem
        if problem.has_env_mask:
            nets = nets._replace(value_bounds=unbounded(1))
        return Policy(problem.spaces, self.layout, nets, fit.gamma, fit.advantage, problem.guard)

    def _arrays(self) -> dict[str, np.ndarray]:
        """Everything that changes, but for the buffer's rows."""
        learner = self.fitter.learner
        groups = {
            "learner": {"average": learner.average, "moments": learner.moments},
            "nets": learner.nets._asdict(),
            "scaler": self.fitter.scaler.arrays(),
            "buffer": {"added": self.fitter.buffer.added},
            "progress": self.progress.arrays(),
            "collector": self.collector.arrays() if self.collector else {},
        }
        return {
            f"{group}/{name}": x for group, named in groups.items() for name, x in named.items()
        }

    def state(self) -> dict[str, Any]:
        """A snapshot, which stays good to save while the next iteration runs or fails.

        The rows are views. That iteration may overwrite some, but a run resumed from the
        snapshot overwrites the same ones before it reads them.
        """
        state: dict[str, Any] = {name: array.copy() for name, array in self._arrays().items()}
        buffer = self.fitter.buffer
        filled = slice(buffer.kept, buffer.size(int(buffer.added.argmax())))
        state |= {f"rows/{name}": x[:, filled] for name, x in buffer.rows._asdict().items()}
        if self.collector:
            state["replay/actions"] = np.concatenate(self.collector.actions)
            state["replay/ends"] = np.cumsum([len(past) for past in self.collector.actions])
        return state

    def load_state(self, state: Mapping[str, np.ndarray]) -> int:
        """Returns how many running episodes could not be restored."""
        buffer = self.fitter.buffer
        for name, array in self._arrays().items():
            if state[name].shape != array.shape:
                raise ValueError(f"{name} is {state[name].shape}, not {array.shape}")
            array[...] = state[name]
        for name, column in buffer.rows._asdict().items():
            rows = state[f"rows/{name}"]
            column[:, buffer.kept : buffer.kept + rows.shape[1]] = rows
        if not self.collector:
            return 0
        return self.collector.replay(np.split(state["replay/actions"], state["replay/ends"][:-1]))
