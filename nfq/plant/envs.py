"""The model as a batched environment. It replays the log's given columns and residuals."""

import functools

import numpy as np

from nfq.base import seeding
from nfq.envs.base import Outcome
from nfq.model.controller import Controller
from nfq.plant.model import Ensemble, advanced
from nfq.plant.objective import Costs

# The shares of training episodes that begin with a step in the setpoints, far from the log's own
# states, and with a controller that has just taken over.
NEW_SETPOINT, FAR_START, TAKEOVER = 0.6, 0.15, 0.2
LOAD = 0.03  # of an actuator's range: the spread of an unmeasured offset to it
JUMP = 0.2  # a setpoint's change in one step, in standard deviations of it
WARINESS = 2.0  # the cost of disagreement, in standard deviations of the members


class ModelEnvs:
    """An episode takes over from the logged controller, at a random step and in a random member."""

    def __init__(
        self,
        ensemble: Ensemble,
        residuals: np.ndarray,
        controller: Controller,
        slots: int,
        length: int,
    ) -> None:
        self.ensemble, self.residuals, self.controller = ensemble, residuals, controller
        self.recording, self.objective = ensemble.recording, ensemble.recording.objective
        self.length, self.lags = length, max(ensemble.terms.lags, controller.lags)
        enough = min(length, int(np.median(self.recording.left)))
        self.starts = self.recording.steps[self.recording.left >= enough]
        # Windows, with the positions that the controller chose and with those that the plant felt.
        self.seen = np.zeros((slots, self.lags + 1, controller.row_size))
        self.felt = np.zeros_like(self.seen)
        self.load = np.zeros((slots, controller.actuators.width))  # added to the positions
        self.gain = np.ones_like(self.load)  # multiplies their distance from the logged ones
        self.member = np.zeros(slots, int)
        self.at = np.zeros(slots, int)  # the step of the log that is replayed next
        self.left = np.zeros(slots, int)

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> Outcome:
        start, member = seeding.uniform(seeds, np.arange(2)[:, None])
        steps = self.starts[(start * len(self.starts)).astype(int)]
        self.begin(slots, steps, (member * self.ensemble.members).astype(int))
        self._vary(slots, seeds)
        return self._outcome(slots, np.zeros(len(slots)))

    def step(self, slots: np.ndarray, actions: np.ndarray) -> Outcome:
        return self._outcome(slots, self.advance(slots, actions)[0])

    def close(self) -> None:
        pass

    def begin(self, slots: np.ndarray, steps: np.ndarray, members: np.ndarray) -> None:
        self.at[slots], self.member[slots] = steps, members
        self.left[slots] = np.minimum(self.recording.left[steps], self.length)
        self.seen[slots] = self.felt[slots] = self.recording.windows_before(steps, self.lags)

    def features(self, slots: np.ndarray) -> np.ndarray:
        return self.controller.features(self.seen[slots])

    def advance(self, slots: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, Costs]:
        """Returns the rewards, and their parts."""
        positions, steps, members = self.objective.positions, self.at[slots], self.member[slots]
        seen, felt = self.seen[slots], self.felt[slots]
        before, logged = seen[:, 0].copy(), self.recording.rows[steps, positions]
        seen[:, 0, positions] = moved = self.controller.move(before[:, positions], actions)
        felt[:, 0, positions] = logged + self.gain[slots] * (moved - logged) + self.load[slots]

        changes = self.ensemble.changes(felt)
        change = changes[np.arange(len(slots)), members] + self.residuals[steps, members]
        after = self.ensemble.following(seen, steps, change)
        after[:, self.objective.setpoints] = self._next_setpoints(seen[:, 0], steps)
        reward, costs = self.recording.reward(steps, before, seen[:, 0], after)

        self.seen[slots], self.felt[slots] = advanced(seen, after), advanced(felt, after)
        self.at[slots] += 1
        self.left[slots] -= 1
        return reward - self._cost_of_doubt(changes), costs

    def _vary(self, slots: np.ndarray, seeds: np.ndarray) -> None:
        """Change how episodes begin."""

    def _next_setpoints(self, rows: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return self.recording.after[steps[:, None], self.objective.setpoints]

    def _cost_of_doubt(self, changes: np.ndarray) -> np.ndarray | float:
        return 0.0

    def _outcome(self, slots: np.ndarray, reward: np.ndarray) -> Outcome:
        reward = reward.astype(np.float32)
        never, no_mask = np.zeros(len(slots), bool), np.zeros((len(slots), 0), bool)
        is_last = self.left[slots] == 0
        return Outcome(self.features(slots), reward, never, is_last, no_mask, reward, never)


class TrainingEnvs(ModelEnvs):
    """Episodes begin more widely than the log's states, and the members' disagreement costs."""

    def _vary(self, slots: np.ndarray, seeds: np.ndarray) -> None:
        recording, objective = self.recording, self.objective
        actuators, positions = self.controller.actuators, objective.positions
        new_setpoint, far, takeover, other = seeding.uniform(seeds, np.arange(2, 6)[:, None])
        places = np.arange(self.controller.row_size)
        # [4, N, row], from -1 to 1
        draws = 2 * seeding.uniform(seeds[:, None], np.arange(6, 10)[:, None, None], places) - 1
        windows = self.felt[slots]

        others = recording.rows[(other * len(recording.steps)).astype(int)]
        is_new = np.ix_(new_setpoint < NEW_SETPOINT, [0], objective.setpoints)
        windows[is_new] = others[:, None][is_new]

        # The measurements are shifted to those of another moment, give or take their spread.
        shift = others - windows[:, 0] + draws[0] * self._spread
        shift[:, objective.given] = 0
        is_far = far < FAR_START
        windows[is_far] += shift[is_far, None]
        windows[is_far, :, positions] = actuators.to_units(draws[0][is_far, None, positions])

        self.felt[slots] = windows
        self.seen[slots] = np.where((takeover < TAKEOVER)[:, None, None], windows[:, :1], windows)
        bell_shaped = draws[1:, :, positions].sum(0)  # with a standard deviation of 1
        self.load[slots] = LOAD * 2 * actuators.half_range * bell_shaped

    @functools.cached_property
    def _spread(self) -> np.ndarray:
        return self.recording.rows.std(0)

    @functools.cached_property
    def _ramps(self) -> np.ndarray:
        """[steps, setpoints]: their changes in the log, without the jumps."""
        recording, setpoints = self.recording, self.objective.setpoints
        changes = (recording.after - recording.rows)[:, setpoints]
        return np.where(np.abs(changes) < JUMP * self._spread[setpoints], changes, 0)

    def _next_setpoints(self, rows: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """They jump only as an episode begins. No one can foresee it, so it would only be noise."""
        return rows[:, self.objective.setpoints] + self._ramps[steps]

    def _cost_of_doubt(self, changes: np.ndarray) -> np.ndarray | float:
        objective = self.objective
        tracked = [objective.measured.index(target.column) for target in objective.tracked]
        return WARINESS * changes[..., tracked].std(1) @ objective.weights
