"""A plant as a `Source`: a simulator that is fitted to its log, with a verdict at the end."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nfq.base import archive, machine
from nfq.base.archive import Arrays, Json
from nfq.base.seeding import Purpose
from nfq.config import Config
from nfq.config.resolve import resolve
from nfq.config.schema import EvalConfig
from nfq.envs.base import Task
from nfq.networks.network import Params
from nfq.policy.plant.file import read_controller, write_controller
from nfq.policy.plant.policy import PlantPolicy
from nfq.policy.plant.regulator import Regulator
from nfq.policy.policy import Policy
from nfq.sources.plant.envs import CheckEnvs, TrainingEnvs
from nfq.sources.plant.law import tuned_regulator
from nfq.sources.plant.recording import Recording, read_recording
from nfq.sources.plant.score import Judge, score
from nfq.sources.plant.study import Study
from nfq.sources.simulator.budget import exactly
from nfq.sources.simulator.closing import Closing
from nfq.sources.simulator.evaluator import EpisodeEvaluator
from nfq.sources.simulator.source import SimulatorSource
from nfq.sources.simulator.tasks import Tasks
from nfq.spaces.observations import Spaces
from nfq.training.progress import FinalReturns
from nfq.training.records import Score

if TYPE_CHECKING:
    from nfq.sources.plant.format_2.plant import OldPlant

CHECK_EPISODES = 64
# The share of the cost that a network must save beside the law alone. Less may be the luck of the
# best of many checks.
WORTH_A_NETWORK = 0.02

EPISODE_HORIZONS = 4


def load_plant(
    config: Config,
    logs: object,
    start: Policy | None,
    checkpoint: Path | None,
    verbose: bool,
) -> "PlantModel":
    if isinstance(start, PlantPolicy):  # or its inputs would change their meaning
        config.plant.horizon = config.plant.horizon or start.controller.horizon
    recording = read_recording(logs, config)
    if config.plant.margin is None:
        from nfq.sources.plant.format_2.plant import OldPlant

        return PlantModel(config, OldPlant(recording), start)

    if config.eval.episodes == EvalConfig().episodes:
        config.eval.episodes = CHECK_EPISODES
    saved = _saved_regulator(checkpoint) if checkpoint else None
    plant = Plant(recording, config.eval.episodes, saved, verbose)
    inputs = set(plant.controller.feature_names())
    if isinstance(start, PlantPolicy) and set(start.spaces.columns) != inputs:
        plant.notes.append("The network of init_from has other inputs, so a new one is trained.")
        start = None
    return PlantModel(config, plant, start)


def _saved_regulator(checkpoint: Path) -> Regulator | None:
    with archive.opened(checkpoint, "checkpoint") as (meta, arrays):
        saved = read_controller(meta["plant"], arrays) if "plant" in meta else None
    return saved if isinstance(saved, Regulator) else None


class PlantModel(SimulatorSource):
    rounding = 1e-5  # a resume fits the model again, perhaps on another processor

    def __init__(self, config: Config, plant: "Plant | OldPlant", start: Policy | None) -> None:
        tasks = Tasks(plant.task(is_training=True), plant.task(is_training=False))
        facts = dataclasses.replace(tasks.facts(), horizon=plant.horizon)
        super().__init__(resolve(config, facts), tasks, start)
        self.plant, self.notes, self.doubts = plant, plant.notes, plant.doubts
        self.fingerprint = plant.recording.fingerprint

    @property
    def description(self) -> str:
        return self.plant.description

    def make_evaluator(self) -> EpisodeEvaluator:
        evaluator = _PlantEvaluator(self.config, self.progress, self.envs, self.threshold)
        evaluator.has_law = isinstance(self.plant.controller, Regulator)
        return evaluator

    def policy(self, params: Params) -> PlantPolicy:
        learned = self.spaces, self.fitter.method, params, self.config.fit.gamma
        return PlantPolicy(*learned, controller=self.plant.controller)

    def verdicts(self, say: Callable[[str], None]) -> Mapping[int, Score]:
        say("Judging it in other models ...")
        judge, positions = Judge(self.plant.study), range(self.config.num_seeds)
        policies = (self.policy(self.progress.params(at, "best")) for at in positions)
        return {self.config.seed + at: score(judge, x) for at, x in enumerate(policies)}

    def save(self) -> tuple[Json, Arrays]:
        """With the controller, since on another processor its tuning would give another."""
        meta, arrays = write_controller(self.plant.controller)
        return {"plant": meta}, super().save()[1] | arrays


class _PlantEvaluator(EpisodeEvaluator):
    has_law = True

    def compare(self, closing: Closing, final: FinalReturns) -> None:
        """Only for the summary: a plant's policy is judged against the logged controller."""
        played = closing.measure(None, closing.everyone, Purpose.REPORT_EPISODE)
        final.random[:] = played.mean(played.returns)

    def finish(self) -> None:
        """An actor whose last layer is 0 leaves the law's moves alone. That wins unless beaten."""
        super().finish()
        progress, parts = self.progress, self.envs.fitter.network.dense_parts()
        if not (self.has_law and parts and progress.final):
            return
        everyone, actor = np.arange(self.config.num_seeds), parts[0].shape
        alone = progress.last.take(everyone)
        for view in actor.layers(alone.weights[:, : actor.size])[-1]:
            view[:] = 0
        plan = exactly(self.config.eval.episodes)
        played = [
            self.arena.play(x, everyone, Purpose.REPORT_EPISODE, plan)
            for x in (alone, progress.best)
        ]
        laws, bests = (x.mean(x.returns) for x in played)
        unbeaten = np.flatnonzero(~(bests > laws + WORTH_A_NETWORK * np.abs(laws)))
        progress.best.put(unbeaten, alone)
        progress.final.best[unbeaten] = laws[unbeaten]


class Plant:
    """All that is learned before the network. `saved` is the regulator of a resumed run."""

    def __init__(
        self,
        recording: Recording,
        episodes: int,
        saved: Regulator | None,
        verbose: bool,
    ) -> None:
        self.recording, self.episodes = recording, episodes
        say = functools.partial(print, flush=True) if verbose else lambda _: None
        with machine.one_blas_thread():  # so that a resumed run finds the same model
            say(f"Fitting a model to {len(recording.steps):,} logged transitions ...")
            self.study = Study(recording, saved.used if saved else ())
            self.horizon = self.study.horizon
            say("Tuning a linear law in it ...")
            self.controller = saved or tuned_regulator(self.study)
        self.doubts, self.notes = self.study.doubts, self.study.notes
        self.description = self.study.description

    def task(self, is_training: bool) -> Task:
        trials, regulator = self.study.trials, self.controller
        length = max(EPISODE_HORIZONS * self.horizon, 64) if is_training else trials.length

        def make_batch(slots: int) -> TrainingEnvs | CheckEnvs:
            if is_training:
                return TrainingEnvs(trials, regulator, slots, length)
            return CheckEnvs(trials, regulator, slots, length, self.episodes)

        spaces = Spaces(regulator.feature_names(), {}, regulator.moves)
        return Task.of_batches(make_batch, spaces, length)
