"""The model as a batched environment. It replays the log's given columns and residuals."""

import functools

import numpy as np

from nfq.base import seeding
from nfq.envs.base import Outcome
from nfq.policy.plant.window_controller import WindowController
from nfq.sources.plant.format_2.model import Ensemble, advanced

# The shares of training episodes that begin with a step in the setpoints, far from the log's own
# states, and with a controller that has just taken over.
NEW_SETPOINT, FAR_START, TAKEOVER = 0.6, 0.15, 0.2
LOAD = 0.03  # of an actuator's range: the spread of an unmeasured offset to it
JUMP = 0.2  # a setpoint's change in one step, in standard deviations of it
UNCERTAINTY_PENALTY = 2.0  # the cost of disagreement, in standard deviations of the members


class ModelEnvs:
    """An episode takes over from the logged controller, at a random step and in a random member."""

    uncertainty_penalty = 0.0

    def __init__(
        self,
        ensemble: Ensemble,
        residuals: np.ndarray,
        controller: WindowController,
        slots: int,
        length: int,
    ) -> None:
        self.ensemble, self.residuals, self.controller = ensemble, residuals, controller
        self.recording, self.objective = ensemble.recording, ensemble.recording.objective
        self.length, self.lags = length, max(ensemble.terms.lags, controller.lags, 1)
        enough = min(length, int(np.median(self.recording.left)))
        self.starts = self.recording.steps[self.recording.left >= enough]
        # The policy sees the first window. The plant feels the second, in which a load is added.
        self.seen, self.felt = np.zeros((2, slots, self.lags + 1, controller.row_size))
        self.load = np.zeros((slots, controller.actuators.width))
        self.member, self.at, self.left = np.zeros((3, slots), int)

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> Outcome:
        start, member = seeding.uniform(seeds, np.arange(2)[:, None])
        self.at[slots] = steps = self.starts[(start * len(self.starts)).astype(int)]
        self.member[slots] = member * self.ensemble.members
        self.left[slots] = np.minimum(self.recording.left[steps], self.length)
        self.seen[slots] = self.felt[slots] = self.recording.windows_before(steps, self.lags)
        self._vary(slots, seeds)
        return self._outcome(slots, np.zeros(len(slots)))

    def step(self, slots: np.ndarray, actions: np.ndarray) -> Outcome:
        objective, controller, positions = self.objective, self.controller, self.objective.positions
        steps, members = self.at[slots], self.member[slots]
        seen, felt, before = self.seen[slots], self.felt[slots], self.seen[slots, 0]
        moves = controller.max_move * (actions * np.abs(actions))
        seen[:, 0, positions] = controller.within_limits(before[:, positions], moves)
        felt[:, 0, positions] = seen[:, 0, positions] + self.load[slots]

        changes = self.ensemble.changes(felt)
        change = changes[np.arange(len(slots)), members] + self.residuals[steps, members]
        after = self.ensemble.following(seen, steps, change)
        self._move_setpoints(steps, seen[:, 0], after)
        self.seen[slots], self.felt[slots] = advanced(seen, after), advanced(felt, after)
        self.at[slots] += 1
        self.left[slots] -= 1

        tracked = [objective.measured.index(target.column) for target in objective.tracked]
        disagreement = changes[:, :, tracked].std(1) @ objective.weights
        reward, _ = self.recording.reward(steps, before, seen[:, 0], after)
        return self._outcome(slots, reward - self.uncertainty_penalty * disagreement)

    def close(self) -> None:
        pass

    def _outcome(self, slots: np.ndarray, reward: np.ndarray) -> Outcome:
        features = self.controller.features_of(self.seen[slots])
        return Outcome.plain(features, reward, truncated=self.left[slots] <= 0)

    def _vary(self, slots: np.ndarray, seeds: np.ndarray) -> None:
        """Change how episodes begin."""

    def _move_setpoints(self, steps: np.ndarray, rows: np.ndarray, after: np.ndarray) -> None:
        """They come as the log's."""


class TrainingEnvs(ModelEnvs):
    """Episodes begin more widely than the log's states, and the members' disagreement costs."""

    uncertainty_penalty = UNCERTAINTY_PENALTY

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

    def _move_setpoints(self, steps: np.ndarray, rows: np.ndarray, after: np.ndarray) -> None:
        """Setpoints jump only as an episode begins. No one can foresee it, so it is only noise."""
        recording, setpoints = self.recording, self.objective.setpoints
        changes = (recording.after[steps] - recording.rows[steps])[:, setpoints]
        ramps = np.where(np.abs(changes) < JUMP * self._spread[setpoints], changes, 0)
        after[:, setpoints] = rows[:, setpoints] + ramps
