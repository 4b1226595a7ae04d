"""A plant, as a run of format 2 knew it."""

import functools

from nfq.base import machine
from nfq.envs.task import Task
from nfq.sources.plant.format_2.envs import ModelEnvs, TrainingEnvs
from nfq.sources.plant.format_2.forecast import make_controller
from nfq.sources.plant.format_2.identification import identify
from nfq.sources.plant.recording import Recording
from nfq.sources.plant.study import Study
from nfq.spaces.observations import Spaces

EPISODE_HORIZONS = 3
EVALUATION_STEPS = 250


class OldPlant:
    """It is trained as it was then, and judged as any other is."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        with machine.one_blas_thread():  # so that a resumed run finds the same model
            self.study = Study(recording, range(len(recording.objective.columns)))
            self.horizon = self.study.horizon
            self.ensemble = identify(recording)
            self.residuals = self.ensemble.residuals()
            self.controller = make_controller(recording, self.ensemble.terms.lags, self.horizon)
        self.doubts = self.study.doubts
        self.notes = [
            *self.study.notes,
            "With plant.margin=null, as in a run of format 2, the controller is not trained for a "
            "model that is wrong, and has no alarm. Start a new run with plant.margin=1.",
        ]
        self.description = f"{len(recording.steps):,} logged transitions; the model of format 2"

    def task(self, is_training: bool) -> Task:
        length = EPISODE_HORIZONS * self.horizon if is_training else EVALUATION_STEPS
        parts = self.ensemble, self.residuals, self.controller
        kind = TrainingEnvs if is_training else ModelEnvs
        spaces = Spaces(self.controller.feature_names(), {}, self.controller.moves)
        return Task.of_batches(functools.partial(kind, *parts, length=length), spaces, length)
