"""Sets the alarm's limits just beyond what sound operation reaches, in the log and in the model."""

from dataclasses import replace

import numpy as np

from nfq.policy.plant.alarm import Alarm
from nfq.policy.plant.regulator import Regulator
from nfq.sources.plant.design import Design
from nfq.sources.plant.simulator import Runs
from nfq.sources.plant.tuning import Trials

RUN_STEPS = 600
MEMORY_DEAD_TIMES, MEMORIES = 2, (12, 50)  # an oscillation's half period is about two dead times
HEADROOM = 3
STILL_HEADROOM, FEWEST_STILL = 3, 10


def with_alarm(regulator: Regulator, design: Design, trials: Trials, dead_time: float) -> Regulator:
    recording, simulator = design.model.recording, trials.simulator
    objective, probes = recording.objective, design.probes()
    tracked = [objective.names[target.column] for target in objective.tracked]
    watched = [objective.names[column] for column in objective.watched]
    strange = [f"{name} no longer answers as the model does" for name in watched]
    swinging = [f"{name} oscillates" for name in [*tracked, *objective.actuators.names]]
    reasons = [f"{name} has frozen" for name in objective.columns]
    reasons += [*swinging, *strange, *[""] * len(swinging), *strange]
    rate = 1 / np.clip(MEMORY_DEAD_TIMES * (dead_time + 2), *MEMORIES)
    alarm = Alarm(probes.astype(np.float32), float(rate), np.full(len(reasons), np.inf), reasons)

    # The first group of lanes repeats the log. The law runs the others, in each case.
    starts, groups = recording.run_starts(RUN_STEPS), 1 + 2 * len(trials.cases)
    group = np.arange(groups).repeat(len(starts))
    cases = trials.cases[np.maximum(group - 1, 0) % len(trials.cases)]
    runs = Runs(np.tile(starts, groups), group % simulator.member_count, cases)
    highest = np.zeros((len(group), len(reasons)))
    memory = watch = None

    def control(rows: np.ndarray, steps: np.ndarray) -> np.ndarray:
        nonlocal memory, watch
        readings, positions = np.hsplit(rows.copy(), [len(objective.columns)])
        memory = regulator.follow(memory, readings, positions)
        watch = alarm.observe(watch or alarm.start(readings), readings, regulator.inputs(memory))
        is_in_run = steps - runs.starts < recording.left[runs.starts] - 1
        has_settled = recording.rows_at_work[steps] >= np.minimum(recording.age[steps], 100)
        counts = is_in_run & has_settled
        highest[counts] = np.fmax(highest, watch.measures)[counts]
        moved = regulator.move(memory, np.zeros(1))
        return np.where(group[:, None] == 0, recording.positions[steps], moved)

    with np.errstate(all="ignore"):
        simulator.play(runs, RUN_STEPS, control)
    logged, *simulated = highest.reshape(groups, len(starts), -1).max(1)
    # Not the highest of all: in a member that is far off, the law may oscillate.
    limits = HEADROOM * np.maximum(logged, np.median(simulated, 0))
    limits[: len(objective.columns)] = _still_limits(design)
    limits[[not reason for reason in reasons]] = np.inf  # a lasting error or move is no fault
    return replace(regulator, alarm=replace(alarm, limits=np.maximum(limits, 1e-30)))


def _still_limits(design: Design) -> np.ndarray:
    """A setpoint, or a load that comes in steps, may stay as it is for ever."""
    recording, objective = design.model.recording, design.model.recording.objective
    width, steps = len(objective.columns), recording.steps[:, None]
    is_still = (recording.after == recording.rows)[:, :width] & recording.works[:, None]
    longest = (steps - np.maximum.accumulate(np.where(is_still, -1, steps))).max(0)
    limits = np.maximum(STILL_HEADROOM * longest, FEWEST_STILL).astype(float)
    may_rest = is_still.mean(0) > 0.5
    may_rest[objective.watched], may_rest[objective.setpoints] = False, True
    return np.where(may_rest, np.inf, limits)
