"""What a log says about its plant: a model, its responses, and the reasons to doubt it."""

import functools
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from nfq.sources.plant import bands, log_checks, margin
from nfq.sources.plant.excitation import find_excitation
from nfq.sources.plant.identification import MOST_LAGS, has_effect, identify
from nfq.sources.plant.model import Model
from nfq.sources.plant.recording import Recording
from nfq.sources.plant.responses import find_responses, horizon_of
from nfq.sources.plant.rivals import find_rivals
from nfq.sources.plant.rules import Logger, Pid
from nfq.sources.plant.simulator import Simulator
from nfq.sources.plant.tuning import Trials, tune_pid

MEMBERS = 12
STRETCH_HORIZONS = 4
MOST_COLUMNS = 30  # in which the logged controller's inputs are looked for
HIDDEN_INPUT = 3  # how much more of its moves they must explain than the model's columns do


class Study:
    """`recording` is a sample of the log. Its columns are `used`: the model's, and `also`."""

    def __init__(self, whole: Recording, also: Iterable[int] = ()) -> None:
        self.whole, sample, objective = whole, whole.sample(), whole.objective
        also = set(range(len(objective.columns)) if whole.function else also)
        model = identify(sample, sorted(also & set(objective.measured)))
        loads = [load for output in model.outputs for load in output.loads]
        self.used = sorted({*objective.watched, *objective.setpoints, *loads, *also})
        self.recording = sample.with_columns(self.used)
        self.model = _narrowed(model, self.recording, self.used)
        self.responses = find_responses(self.model)
        self.horizon = whole.config.plant.horizon or horizon_of(self.responses)

        is_wide = len(objective.columns) > MOST_COLUMNS
        self.excitation = find_excitation(self.recording if is_wide else sample)
        self.doubts = [x.advice() for x in self.excitation if not x.is_enough] or self._doubts()
        self.faults = log_checks.find_faults(self.recording) + self._too_short()

    @property
    def notes(self) -> list[str]:
        doubts = [f"The log supports no model. {doubt}" for doubt in self.doubts]
        idle = log_checks.idle_notes(self.recording)
        return [*self.whole.log.report.notes, *idle, *self.faults, *doubts]

    @property
    def description(self) -> str:
        model, unused = self.model, len(self.whole.objective.columns) - len(self.used)
        parts = {
            "friction": any(valve.backlash or valve.stiction for valve in model.valves),
            "a rate limit": any(valve.rate < np.inf for valve in model.valves),
            "a curve": model.bend > 1,
        }
        found = " and ".join(name for name, has in parts.items() if has)
        text = f"{len(self.whole.steps):,} logged transitions; a linear model"
        text += f" with {found}" if found else ""
        return text + (f", which leaves out {unused} of the columns" if unused else "")

    @property
    def dead_time(self) -> float:
        return max(response.dead_time for row in self.responses for response in row)

    @property
    def margin(self) -> float:
        asked = self.whole.config.plant.margin
        return 1.0 if asked is None else asked

    @functools.cached_property
    def logger(self) -> Logger:
        return Logger(self.recording)

    @functools.cached_property
    def rivals(self) -> list[Model]:
        return find_rivals(self.model) if self.margin else []

    @functools.cached_property
    def trials(self) -> Trials:
        cases = margin.training_cases(self.margin, self.dead_time, self.model.bend)
        factors = bands.draw_factors(self.model, MEMBERS, stream=0)
        most_late = max((case.late for case in cases), default=0)
        simulator = Simulator(self.model, factors, most_late, self.rivals)
        return Trials(simulator, self.logger, cases, self.horizon)

    @functools.cached_property
    def pid(self) -> Pid:
        return tune_pid(self.trials, self.responses, self.horizon)

    def _too_short(self) -> list[str]:
        stretch = int(np.median(self.recording.age + self.recording.left))
        if self.model.lags == MOST_LAGS and stretch >= STRETCH_HORIZONS * self.horizon:
            return []
        return [
            f"The log's unbroken stretches, of about {stretch:,} rows, are too short or too few to "
            "show a long dead time or a growing oscillation. Give a longer log, or one with fewer "
            "breaks (data.missing=hold)."
        ]

    def _doubts(self) -> list[str]:
        doubts = []
        narrow = find_excitation(self.recording)
        for at, (with_all, with_used) in enumerate(zip(self.excitation, narrow, strict=True)):
            name = with_all.actuator
            if not has_effect(self.model, at):
                doubts.append(
                    f"No tracked column answers {name!r}. Check data.action, data.time, "
                    "data.period and plant.given, and leave out the hours with the plant off "
                    "(data.where)."
                )
            elif with_used.share > HIDDEN_INPUT * with_all.share:
                doubts.append(
                    f"{name!r} follows a column that the model leaves out, so it may be credited "
                    "with that column's effect. If no actuator affects that column, name it in "
                    "plant.given. Otherwise give it plant.limits, which makes it part of the model."
                )
        return doubts


def _narrowed(model: Model, recording: Recording, used: list[int]) -> Model:
    outputs = [
        replace(x, column=used.index(x.column), loads=tuple(map(used.index, x.loads)))
        for x in model.outputs
    ]
    return replace(model, recording=recording, outputs=tuple(outputs))
