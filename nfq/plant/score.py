"""A plant's policy against the logged controller, by the model and by fitted Q evaluation."""

from typing import Any

import numpy as np

from nfq.base.errors import InputError
from nfq.config import Config
from nfq.model.controller import Controller
from nfq.model.labels import key
from nfq.model.plant_policy import PlantPolicy
from nfq.model.rows import empty_rows
from nfq.offline import fqe
from nfq.offline.helper_fits import helper_config
from nfq.offline.logged import Logged
from nfq.offline.score import Resampled, logged_returns, usual_value
from nfq.offline.verdict import ENOUGH_COVERAGE, SHARED_ERROR, Estimate
from nfq.plant.identification import MEMBERS
from nfq.plant.objective import Costs, Objective
from nfq.plant.plant import Plant
from nfq.plant.recording import Recording, read_recording
from nfq.plant.replay import Replayed, replay
from nfq.update.scaling import horizon

# The members share their form, and so their faults. Each is also made this much too strong or weak.
GAIN_ERROR = 0.2
CLOSE_MOVE = 0.1  # an action, from -1 to 1, for which the logged one can stand in


def plant_for(config: Config, policy: PlantPolicy, source: object) -> Plant:
    """With other members than those that the policy was trained in."""
    recording = read_recording(source, config, like=policy.controller)
    _check_actuators(config, policy.controller)
    return Plant(recording, policy.controller.horizon, stream=1)


def _check_actuators(config: Config, controller: Controller) -> None:
    """Their limits are built into the policy, so a score cannot change them."""
    head = controller.actuators
    bounds = dict(zip(map(key, head.names), zip(head.low, head.high, strict=True), strict=True))
    for name, ends in config.plant.limits.items():
        pairs = zip(ends, bounds.get(key(name), ends), strict=True)
        if any(asked not in (None, built_in) for asked, built_in in pairs):
            raise InputError(f"The limits of {name!r} are built into the policy. Train it anew.")


def score(config: Config, policy: PlantPolicy, plant: Plant) -> dict[str, Any]:
    """Returns and gains are those of an average moment: the mean reward times the horizon."""
    recording, steps_ahead = plant.recording, horizon(policy.gamma)
    played = replay(plant, policy, np.exp(GAIN_ERROR * np.linspace(-1, 1, MEMBERS)))
    logged = recording.log.reward[played.steps].astype(float)
    differences = steps_ahead * (played.reward - logged[:, None])
    by_model = Estimate.of(differences.mean(0), _error_of_mean(differences.mean(1), played.run))
    by_fqe, closeness = _by_fqe(config, policy, recording)
    readings = played.rows[..., : len(recording.objective.columns)]
    low, high = recording.covered
    is_beyond = (readings < low) | (readings > high)
    coverage = 1 - float(is_beyond.any(2).mean())

    doubts = []
    if coverage < ENOUGH_COVERAGE:
        doubts.append(
            f"For {1 - coverage:.0%} of the time, the policy leaves the range of the log."
        )
    gain = by_model
    # Fitted Q evaluation knows only the moves that the log made.
    if closeness >= ENOUGH_COVERAGE and (by_fqe.high < gain.low or by_fqe.low > gain.high):
        gain = gain.hull(by_fqe)._replace(value=gain.value)
    log_return = steps_ahead * float(logged.mean())
    gain = gain.widened(SHARED_ERROR * abs(log_return))
    costs = Costs(*(column[played.steps] for column in recording.costs))
    return {
        "estimate": log_return + gain.value,
        "interval": [log_return + gain.low, log_return + gain.high],
        "log_return": log_return,
        "gain": gain.value,
        "gain_interval": [gain.low, gain.high],
        "verdict": "unknown" if doubts or plant.doubts else gain.verdict,
        "gain_by": {"fqe": by_fqe._asdict(), "model": by_model._asdict()},
        "gamma": policy.gamma,
        "coverage": coverage,
        "episodes": int((recording.age == 0).sum()),
        "transitions": len(recording.steps),
        "warnings": plant.notes + doubts + _limits_warning(played, costs),
        "notes": recording.log.report.notes,
        "plant": {
            "policy": _performance(recording.objective, played.reward, played.costs),
            "log": _performance(recording.objective, logged, costs),
            "closeness": closeness,
            "has_model": not plant.doubts,
        },
    }


def _error_of_mean(values: np.ndarray, run: np.ndarray) -> float:
    """Its standard error, where only whole runs are independent."""
    deviations = np.bincount(run, values - values.mean())
    return float(np.sqrt(np.square(deviations).sum()) / len(values))


def _by_fqe(config: Config, policy: PlantPolicy, recording: Recording) -> tuple[Estimate, float]:
    """The gain, and the share of the log in which the policy moves much as the log did."""
    controller, positions = policy.controller, recording.objective.positions
    rows = empty_rows((len(recording.steps),), policy.spaces.features, 0, policy.spaces.head)
    for steps in np.array_split(recording.steps, len(recording.steps) // 4096 + 1):
        before = recording.windows_before(steps, controller.lags)
        moved = recording.windows(steps, controller.lags)
        rows.obs[steps] = controller.features(before)
        rows.action[steps] = controller.action_for(before[:, 0, positions], moved[:, 0, positions])
        after = np.concatenate([recording.after[steps, None], moved], 1)
        rows.next_obs[steps] = controller.features(after)
    rows.reward[:], rows.discount[:] = recording.log.reward, policy.gamma
    stretch = np.cumsum(recording.age == 0) - 1
    goes_on = recording.left > 1
    data = Logged(rows.at(None), goes_on, goes_on, stretch, policy.spaces).in_blocks()

    helper = helper_config(config.threads, config.fit.engine)
    samples = Resampled.of(data, config.seed)
    returns, unpaid = logged_returns(data)
    values = fqe.start_values(helper, config.seed, policy, data, samples.rows)
    gains = samples.means(values - returns - unpaid * usual_value(data, policy.gamma))
    is_close = np.abs(data.choices(policy) - rows.action).max(1) < CLOSE_MOVE
    return Estimate.of(gains), float(is_close.mean())


def _performance(objective: Objective, reward: np.ndarray, costs: Costs) -> dict[str, Any]:
    """Each is a mean for one step."""
    tracked = [objective.names[target.column] for target in objective.tracked]
    actuators = objective.actuators.names
    errors = costs.errors.reshape(-1, len(tracked)).mean(0).tolist()
    moves = costs.moves.reshape(-1, len(actuators)).mean(0).tolist()
    return {
        "cost": -float(reward.mean()),
        "tracking_error": dict(zip(tracked, errors, strict=True)),
        "travel": dict(zip(actuators, moves, strict=True)),
        "outside_limits": float(costs.is_outside.mean()),
    }


def _limits_warning(played: Replayed, logged: Costs) -> list[str]:
    if played.costs.is_outside.mean() <= 1.5 * logged.is_outside.mean() + 0.001:
        return []
    return ["The policy is outside plant.limits more than the log was. Raise plant.penalty."]
