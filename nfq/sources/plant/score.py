"""A plant's policy against the logged controller, in other models than it was trained in."""

import functools
from collections.abc import Callable

import numpy as np

from nfq.base import machine
from nfq.base.errors import InputError
from nfq.config import Config
from nfq.policy.plant.controller import Controller
from nfq.policy.plant.policy import PlantPolicy
from nfq.replay.scaling import horizon
from nfq.sources.log.verdict import ENOUGH_COVERAGE, SHARED_ERROR, Estimate
from nfq.sources.plant import bands, margin
from nfq.sources.plant.identification import other_forms
from nfq.sources.plant.margin import RIVALS, Case
from nfq.sources.plant.recording import Recording, read_recording
from nfq.sources.plant.replay import in_charge, recorded, replay, run_starts
from nfq.sources.plant.simulator import Control, Simulator
from nfq.sources.plant.stress import CLEARLY_WORSE, FEW_MEMBERS, Stress
from nfq.sources.plant.study import Study
from nfq.sources.plant.words import Performance, PidSettings, PlantScore, Responses
from nfq.spaces.labels import key

MEMBERS = 32
FAR_OFF = 4  # a plant.margin, for how far a model may be off once there is a reason to doubt it
STRESS_QUANTILE = 0.25  # of a case's members
CLOSE_MOVE = 0.1  # of the largest move
MUCH_TRAVEL = 8  # times the log's


def study_for(config: Config, policy: PlantPolicy, source: object) -> Study:
    recording = read_recording(source, config, like=policy.controller)
    _check_actuators(config, policy.controller)
    with machine.one_blas_thread():
        return Study(recording, policy.controller.read)


def _check_actuators(config: Config, controller: Controller) -> None:
    """Their limits are built into the policy, so a score cannot change them."""
    head = controller.actuators
    bounds = dict(zip(map(key, head.names), zip(head.low, head.high, strict=True), strict=True))
    for name, ends in config.plant.limits.items():
        pairs = zip(ends, bounds.get(key(name), ends), strict=True)
        if any(asked not in (None, built_in) for asked, built_in in pairs):
            raise InputError(f"The limits of {name!r} are built into the policy. Train it anew.")


class Judge:
    """Its gains are shares of the logged controller's cost."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.far_off = margin.unsettling(max(FAR_OFF, study.margin), study.dead_time)
        with machine.one_blas_thread():
            forms = other_forms(study.model)
            count = 2 * max(MEMBERS // len(forms) // 2, FEW_MEMBERS // 2)
            factors = [bands.draw_factors(form, count, 1 + at) for at, form in enumerate(forms)]
            self.simulators = [
                Simulator(*pair, self.far_off.late, study.rivals)
                for pair in zip(forms, factors, strict=True)
            ]
        self.stress = Stress(study, self.simulators[0])
        # The pairs of members lie on either side of it.
        self.likeliest = Simulator(forms[0], np.sqrt(factors[0][:1] * factors[0][1:2]))
        costs = -study.recording.log.reward.astype(float)
        self.logged = np.add.reduceat(costs, run_starts(study))
        self.size = abs(self.logged.sum()) or 1.0

    def savings(self, make_control: Callable[[], Control]) -> np.ndarray:
        """[models, runs]."""
        costs = []
        for at, simulator in enumerate(self.simulators):
            variants = [(member, Case()) for member in range(simulator.member_count)]
            if self.study.rivals:
                member = at  # another for each simulator
                variants += [(member, case) for case in RIVALS.values()]
            costs.append(replay(self.study, simulator, make_control(), variants))
        return (self.logged - np.nan_to_num(np.vstack(costs), nan=1e30)) / self.size

    def gain(self, savings: np.ndarray) -> Estimate:
        low, value, high = np.quantile(savings.sum(1), [0.025, 0.5, 0.975]).tolist()
        # Another stretch of time would have had other loads and setpoints.
        by_run = np.median(savings, 0) - value * self.logged / self.size
        luck = 2 * float(np.sqrt(np.square(by_run).sum()))
        low, high = value - np.hypot(value - low, luck), value + np.hypot(high - value, luck)
        gain = Estimate(value, float(low), float(high)).widened(SHARED_ERROR)
        return gain if self.study.recording.function else gain._replace(high=min(gain.high, 1.0))

    def worst_gain(self, make_control: Callable[[], Control]) -> float:
        """In a model that is far off. It shows what an unstable loop would cost."""
        variants = [(member, self.far_off) for member in range(FEW_MEMBERS)]
        costs = replay(self.study, self.simulators[0], make_control(), variants).sum(1)
        return float((self.logged.sum() - np.nan_to_num(costs, nan=1e30).max()) / self.size)

    @functools.cached_property
    def pid(self) -> tuple[dict[str, PidSettings], Estimate]:
        recording, pid = self.study.recording, self.study.pid
        objective = recording.objective
        gain = self.gain(self.savings(lambda: pid.control(recording)))
        settings: dict[str, PidSettings] = {
            name: {
                "tracks": objective.names[objective.tracked[pid.pairs[at]].column],
                "proportional_gain": float(pid.gain[at]),
                "integral_time": float(pid.integral_time[at]),
                "derivative_time": float(pid.derivative_time[at]),
            }
            for at, name in enumerate(objective.actuators.names)
        }
        return settings, gain


def score(judge: Judge, policy: PlantPolicy) -> PlantScore:
    """Returns and gains are those of an average moment: the mean reward times the horizon."""
    study, recording = judge.study, judge.study.recording
    with machine.one_blas_thread():
        savings = judge.savings(lambda: in_charge(study, policy))
        gain = judge.gain(savings)
        stress = judge.stress.gains(in_charge(study, policy), STRESS_QUANTILE)
        rows, after = recorded(study, judge.likeliest, in_charge(study, policy))
        pid_settings, pids_gain = judge.pid
    policys = _performance(recording, rows, after)
    logs = _performance(recording, recording.rows, recording.after)
    low, high = study.whole.covered[:, study.used]
    readings = rows[:, : len(study.used)]
    coverage = 1 - float(((readings < low) | (readings > high)).any(1).mean())
    objections = _objections(coverage, stress)
    verdict = gain.verdict
    if study.doubts or study.faults or (objections and verdict == "better"):
        verdict = "unknown"
    if study.doubts or study.faults or objections:  # then the models may all be wrong alike
        with machine.one_blas_thread():
            worst = judge.worst_gain(lambda: in_charge(study, policy))
        gain = gain._replace(low=min(gain.low, worst, -abs(gain.high)))

    log_return = horizon(policy.gamma) * float(recording.log.reward.mean(dtype=float))
    unit = abs(log_return) or horizon(policy.gamma) / len(recording.steps)

    def in_returns(shares: Estimate) -> Estimate:
        return Estimate(*(unit * share for share in shares))

    gain, pids_gain = in_returns(gain), in_returns(pids_gain)
    return {
        "estimate": log_return + gain.value,
        "interval": [log_return + gain.low, log_return + gain.high],
        "log_return": log_return,
        "log_value": log_return,
        "gain": gain.value,
        "gain_interval": [gain.low, gain.high],
        "verdict": verdict,
        "gain_by": {"model": gain._asdict()},
        "stress": {case: unit * share for case, share in stress.items()},
        "pid": {
            "settings": pid_settings,
            "gain": pids_gain.value,
            "gain_interval": [pids_gain.low, pids_gain.high],
        },
        "responses": describe_responses(study),
        "gamma": policy.gamma,
        "coverage": coverage,
        "episodes": int((study.whole.age == 0).sum()),
        "transitions": len(study.whole.steps),
        "warnings": study.notes + objections + _cautions(policys, logs) + _dissent(savings.sum(1)),
        "notes": study.whole.log.report.notes,
        "plant": {
            "policy": policys,
            "log": logs,
            "closeness": _closeness(recording, rows),
            "has_model": not study.doubts,
            "period": recording.period,
            "faults": study.faults,
            "objections": objections,
        },
    }


def describe_responses(study: Study) -> Responses:
    objective = study.recording.objective
    tracked = [objective.names[target.column] for target in objective.tracked]
    return {
        actuator: {name: response._asdict() for name, response in zip(tracked, row, strict=True)}
        for actuator, row in zip(objective.actuators.names, study.responses, strict=True)
    }


def _objections(coverage: float, stress: dict[str, float]) -> list[str]:
    """Why a policy that gains in the model is still not called better."""
    found = [
        f"With {case}, the policy costs {1 - gain:.2f} times what the logged controller would."
        for case, gain in stress.items()
        if gain < CLEARLY_WORSE
    ]
    if coverage < ENOUGH_COVERAGE:
        found.append(f"For {1 - coverage:.0%} of the time, the policy leaves the range of the log.")
    return found


def _dissent(gains: np.ndarray) -> list[str]:
    """Where most models find a gain, but a few find a clear loss, and so stretch the interval."""
    losses = gains[gains < CLEARLY_WORSE]
    if not len(losses) or np.median(gains) <= 0:
        return []
    return [
        f"In {len(losses)} of {len(gains)} models that fit the log, the policy costs more than the "
        f"logged controller, up to {1 - losses.min():.3g} times as much. A log with more setpoint "
        "steps may rule those out, and a higher plant.margin makes the policy more cautious."
    ]


def _performance(recording: Recording, rows: np.ndarray, after: np.ndarray) -> Performance:
    objective = recording.objective
    reward, costs = recording.reward(recording.steps, rows[recording.log.previous], rows, after)
    tracked = [objective.names[target.column] for target in objective.tracked]
    return {
        "cost": -float(reward.mean()),
        "tracking_error": dict(zip(tracked, costs.errors.mean(0).tolist(), strict=True)),
        "travel": dict(zip(objective.actuators.names, costs.moves.mean(0).tolist(), strict=True)),
        "outside_limits": float(costs.is_outside.mean()),
    }


def _closeness(recording: Recording, rows: np.ndarray) -> float:
    """The share of the rows in which the policy moves much as the log did."""
    departures = rows[:, recording.objective.positions] - recording.positions
    differences = np.abs(departures - departures[recording.log.previous])
    return float((differences <= CLOSE_MOVE * recording.largest_moves).all(1).mean())


def _cautions(policy: Performance, log: Performance) -> list[str]:
    found = [
        f"{name!r} travels {travel / log['travel'][name]:.0f} times as far as in the log, which "
        "does not show how it takes that. Raise plant.wear, or lower plant.max_move."
        for name, travel in policy["travel"].items()
        if travel > MUCH_TRAVEL * log["travel"][name] > 0
    ]
    if policy["outside_limits"] > 1.5 * log["outside_limits"] + 0.001:
        found.append(
            "The policy is outside plant.limits more than the log was. Raise plant.penalty."
        )
    return found
