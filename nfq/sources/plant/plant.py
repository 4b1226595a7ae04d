"""All that is learned about a plant from its log, before the network is trained."""

from collections.abc import Callable

import numpy as np

from nfq.base import machine
from nfq.envs.task import Task
from nfq.policy.plant.regulator import Regulator
from nfq.sources.plant.calibration import with_alarm
from nfq.sources.plant.design import Design
from nfq.sources.plant.envs import CheckEnvs, TrainingEnvs
from nfq.sources.plant.recording import Recording
from nfq.sources.plant.study import Study
from nfq.sources.plant.tuning import tune_law
from nfq.spaces.observations import Spaces

EPISODE_HORIZONS = 4


class Plant:
    """`saved` is the regulator of a run that is resumed."""

    def __init__(
        self,
        recording: Recording,
        episodes: int,
        saved: Regulator | None,
        say: Callable[[str], None],
    ) -> None:
        self.recording, self.episodes = recording, episodes
        with machine.one_blas_thread():  # so that a resumed run finds the same model
            say(f"Fitting a model to {len(recording.steps):,} logged transitions ...")
            self.study = Study(recording, saved.used if saved else ())
            self.horizon = self.study.horizon
            say("Tuning a linear law in it ...")
            self.controller = saved or _regulator(self.study)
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


def _regulator(study: Study) -> Regulator:
    whole, recording = study.whole, study.recording
    objective = recording.objective
    # A command that runs ahead of a slow valve only winds up.
    fastest = [valve.rate + valve.backlash + valve.stiction for valve in study.model.valves]
    typical = recording.costs.moves.mean(0)
    design = Design(study.model, study.horizon)
    blank = Regulator(
        columns=whole.objective.columns,
        period=whole.period,
        actuators=objective.actuators,
        max_move=np.minimum(objective.max_move, fastest),
        horizon=study.horizon,
        covered=whole.covered,
        used=study.used,
        signals=design.signals,
        curves=design.curves,
        transition=design.transition.astype(np.float32),
        law=np.zeros(0),
        retreats=np.zeros(0),
        gap_names=[],
        typical_moves=np.where(typical > 0, typical, 1),
        settings=recording.settings,
        min_dwell=recording.min_dwell,
        is_free=recording.function is not None,
    )
    regulator = tune_law(study.trials, design, blank)
    return with_alarm(regulator, design, study.trials, study.dead_time)
