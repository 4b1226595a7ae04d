"""Tunes a plant's linear law in its model, and calms it until it holds in every case."""

from dataclasses import replace

import numpy as np

from nfq.policy.plant.regulator import Regulator
from nfq.sources.plant.calibration import with_alarm
from nfq.sources.plant.design import Design
from nfq.sources.plant.margin import SLOWEST
from nfq.sources.plant.simulator import Control
from nfq.sources.plant.stress import CLEARLY_WORSE, Stress
from nfq.sources.plant.study import Study

FIRST_BOLDNESS = 0.5  # where the search for the largest move begins, from 0 to 1
CALMER_TRIES = 4
CALMER_MOVES, CALMER_BOLDNESS = 0.35, -0.25  # what each try adds to those knobs


def tuned_regulator(study: Study) -> Regulator:
    laws = Laws(study)
    knobs = _calmed(laws, study.trials.search(laws.candidates, laws.first_tries()))
    return with_alarm(laws.regulator(knobs), laws.design, study.trials, study.dead_time)


def _calmed(laws: "Laws", knobs: np.ndarray) -> np.ndarray:
    """The search's runs are short and few, and miss an oscillation that is slow or rare."""
    step = np.zeros_like(knobs)
    step[: laws.design.width] = CALMER_MOVES
    step[-1] = CALMER_BOLDNESS
    tries = [knobs + count * step for count in range(1 + CALMER_TRIES)]

    stress = Stress(laws.study, laws.study.trials.simulator)
    worst_gains = []
    for tried in tries:
        gains = stress.gains(under(laws.regulator(tried)), quantile=0)
        worst_gains.append(min(gains.values(), default=0))
        if worst_gains[-1] >= CLEARLY_WORSE:
            break
    return tries[int(np.argmax(worst_gains))]


class Laws:
    """The knobs are those of `Design`, and then the *boldness*.

    That sets the largest move: at 0 it is what the slowest actuator that the log allows would
    follow, and at 1 what the user allows. A command that runs ahead of its valve only winds up.
    """

    def __init__(self, study: Study) -> None:
        self.study, self.design = study, Design(study.model, study.horizon)
        allowed = study.recording.objective.max_move
        slowest = study.rivals[SLOWEST.rival - 1] if study.rivals else study.model
        self.safe_move = np.minimum([valve.fastest for valve in slowest.valves], allowed)
        has_limit = [valve.rate < np.inf for valve in study.model.valves]
        self.blank = _blank(study, self.design, np.where(has_limit, self.safe_move, allowed))
        if self.blank.is_free:  # the largest move is then the network's unit, and not the law's
            self.safe_move = self.blank.max_move

    def first_tries(self) -> np.ndarray:
        tries = np.zeros((18, self.design.knobs + 1))
        tries[:, : self.design.width] = np.tile(np.linspace(-3, 3, 9), 2)[:, None]
        tries[9:, :-1] += self.design.cautious
        return tries

    def candidates(self, knobs: np.ndarray, lanes: int) -> Control:
        limited = replace(self.blank, max_move=self._max_move(knobs).repeat(lanes, 0))
        return under(self.design.regulators(limited, knobs[:, :-1]))

    def regulator(self, knobs: np.ndarray) -> Regulator:
        limited = replace(self.blank, max_move=self._max_move(knobs))
        return self.design.regulator(limited, knobs[:-1])

    def _max_move(self, knobs: np.ndarray) -> np.ndarray:
        boldness = (FIRST_BOLDNESS + knobs[..., -1:]).clip(0, 1)
        most = self.blank.max_move
        between = self.safe_move ** (1 - boldness) * most**boldness  # geometrically
        return np.minimum(between, most)  # which rounding could pass


def under(regulator: Regulator) -> Control:
    """The law alone, on rows that hold only the columns that it reads."""
    memory = None

    def control(rows: np.ndarray, _: np.ndarray) -> np.ndarray:
        nonlocal memory
        readings, positions = np.hsplit(rows.copy(), [len(regulator.used)])
        memory = regulator.follow(memory, readings, positions)
        return regulator.move(memory, np.zeros(1))

    return control


def _blank(study: Study, design: Design, max_move: np.ndarray) -> Regulator:
    """With no law yet."""
    whole, recording = study.whole, study.recording
    typical = recording.costs.moves.mean(0)
    return Regulator(
        columns=whole.objective.columns,
        period=whole.period,
        actuators=recording.objective.actuators,
        max_move=max_move,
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
