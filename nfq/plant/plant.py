"""All that is learned about a plant from its log, before any controller is trained."""

import functools

import numpy as np

from nfq.base import machine
from nfq.envs.task import Task
from nfq.model.spaces import Spaces
from nfq.plant.excitation import find_excitation
from nfq.plant.forecast import make_controller
from nfq.plant.identification import identify
from nfq.plant.model import Ensemble, advanced
from nfq.plant.recording import Recording

HORIZONS = 8, 100  # steps
RESPONSE_STEPS, RESPONSE_STARTS = 150, 16
NUDGE = 0.05  # of an actuator's range
EPISODE_HORIZONS = 3
EVALUATION_STEPS = 250
# A model must predict better than no change does, and owe that to the actuators.
USEFUL_ERROR = 0.9
SURE_EFFECT = 3  # standard deviations of the members


class Plant:
    def __init__(self, recording: Recording, horizon: int | None, stream: int = 0) -> None:
        self.recording, self.objective = recording, recording.objective
        with machine.one_blas_thread():  # so that a resumed run finds the same model
            self.identified = identify(recording, stream)
            self.ensemble = self.identified.ensemble
            self.residuals = self.ensemble.residuals()
            self.responses = _step_responses(self.ensemble)
            self.horizon = horizon or _horizon(self.responses)
            self.controller = make_controller(recording, self.ensemble.terms.lags, self.horizon)
            self.doubts = self._doubts()

    @property
    def description(self) -> str:
        terms = self.ensemble.terms
        kind = "nonlinear" if terms.is_nonlinear else "linear"
        return (
            f"{len(self.recording.steps):,} logged transitions; {kind} models of {terms.lags + 1} "
            f"past rows, with a held-out error of {self.identified.error:.0%}"
        )

    @property
    def notes(self) -> list[str]:
        doubts = [f"The log supports no model. {doubt}" for doubt in self.doubts]
        return self.recording.log.report.notes + doubts

    def task(self, is_training: bool) -> Task:
        from nfq.plant.envs import ModelEnvs, TrainingEnvs  # they import Numba

        length = EPISODE_HORIZONS * self.horizon if is_training else EVALUATION_STEPS
        parts = self.ensemble, self.residuals, self.controller
        batched = functools.partial(
            TrainingEnvs if is_training else ModelEnvs, *parts, length=length
        )
        spaces = Spaces(self.controller.feature_names(), {}, self.controller.moves)
        return Task.of_batches(batched, spaces, length)

    def _doubts(self) -> list[str]:
        """Why the log supports no model, if it does not."""
        found = self.identified
        doubts = [x.advice() for x in find_excitation(self.recording) if not x.is_enough]
        if found.error > USEFUL_ERROR * min(found.error_without_actuators, 1):
            doubts.append(
                "On held-out blocks, the model predicts hardly better than one that leaves out the "
                "actuators. Check data.action, data.time, data.period and plant.given, and leave "
                "out the hours with the plant off (data.where)."
            )
        effects = self.responses[:, :, : self.horizon].mean(2)
        is_sure = np.abs(effects.mean(1)) > SURE_EFFECT * effects.std(1)
        for name, sure in zip(self.controller.actuators.names, is_sure.any(1), strict=True):
            if not sure:
                doubts.append(f"The models disagree on what a step in {name!r} does.")
        return doubts


def _step_responses(ensemble: Ensemble) -> np.ndarray:
    """[actuators, members, steps, tracked], in standard deviations of the log."""
    recording, objective = ensemble.recording, ensemble.recording.objective
    tracked = [target.column for target in objective.tracked]
    starts = np.linspace(0, len(recording.steps) - 1, RESPONSE_STARTS + 2).astype(int)[1:-1]
    steps, members = (
        np.tile(starts, ensemble.members),
        np.arange(ensemble.members).repeat(len(starts)),
    )

    def run(nudge: np.ndarray) -> np.ndarray:
        windows, found = recording.windows(steps, ensemble.terms.lags), []
        windows[:, 0, objective.positions] += nudge
        for _ in range(RESPONSE_STEPS):
            change = ensemble.changes(windows)[np.arange(len(steps)), members]
            windows = advanced(windows, ensemble.following(windows, steps, change))
            found.append(windows[:, 0, tracked])
        return np.stack(found, 1).reshape(ensemble.members, len(starts), RESPONSE_STEPS, -1)

    nudges = np.diag(NUDGE * objective.actuators.half_range)
    responses = np.array([np.median(run(nudge) - run(-nudge), 1) for nudge in nudges])
    spread = recording.rows[:, tracked].std(0)
    return responses / np.where(spread > 0, spread, 1)


def _horizon(responses: np.ndarray) -> int:
    """The time in which the slowest tracked column makes two thirds of its largest response."""
    sizes = np.abs(responses.mean(1)).sum(0)  # [steps, tracked]
    times = (sizes >= 2 / 3 * sizes.max(0)).argmax(0) + 1
    return int(np.clip(times.max(), *HORIZONS))
