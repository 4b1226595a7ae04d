"""The whole log played again with another controller in charge, in several members and cases."""

from collections.abc import Sequence

import numpy as np

from nfq.policy.plant.policy import PlantPolicy
from nfq.sources.plant.margin import Case
from nfq.sources.plant.simulator import Control, Runs, Simulator
from nfq.sources.plant.study import Study

RUN_HORIZONS, RUN_STEPS = 12, (600, 1200)  # long enough for a slow oscillation to grow


def run_starts(study: Study) -> np.ndarray:
    return study.recording.run_starts(int(np.clip(RUN_HORIZONS * study.horizon, *RUN_STEPS)))


def replay(
    study: Study, simulator: Simulator, control: Control, variants: Sequence[tuple[int, Case]]
) -> np.ndarray:
    """[variants, runs], each run's total cost. A variant is a member and a case."""
    starts = run_starts(study)
    members, cases = (np.repeat(column, len(starts), 0) for column in zip(*variants, strict=True))
    runs = Runs(np.tile(starts, len(variants)), members, cases.astype(float))
    length = int(np.diff(starts, append=len(study.recording.steps)).max())
    with np.errstate(all="ignore"):
        return simulator.play(runs, length, control).reshape(len(variants), -1)


def recorded(study: Study, simulator: Simulator, control: Control) -> tuple[np.ndarray, np.ndarray]:
    """[steps, row] as in the log, and the rows after them. It plays the model's first member."""
    recording, starts = study.recording, run_starts(study)
    lengths = np.diff(starts, append=len(recording.steps))
    rows, after = recording.rows.copy(), recording.after.copy()
    lanes = np.arange(len(starts))
    simulator.open(len(lanes))
    unchanged = np.tile(np.array(Case(), float), (len(lanes), 1))
    simulator.begin(lanes, Runs(starts, 0 * lanes, unchanged))
    for step in range(lengths.max()):
        now, is_live = simulator.lanes.rows.copy(), step < lengths
        now[:, recording.objective.positions] = control(simulator.lanes.rows, simulator.lanes.steps)
        simulator.step(lanes, now[:, recording.objective.positions])
        rows[starts[is_live] + step] = now[is_live]
        after[starts[is_live] + step] = simulator.lanes.rows[is_live]
    return rows, after


def in_charge(study: Study, policy: PlantPolicy) -> Control:
    controller, memory = policy.controller, None
    places = [study.used.index(column) for column in controller.read]

    def control(rows: np.ndarray, _: np.ndarray) -> np.ndarray:
        nonlocal memory
        memory = controller.follow(memory, rows[:, places], rows[:, len(study.used) :].copy())
        return policy.positions_for(memory)

    return control
