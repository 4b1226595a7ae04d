"""The model as a batched environment. It replays the log's given columns and residuals."""

import functools

import numpy as np

from nfq.base import seeding
from nfq.envs.base import Outcome
from nfq.envs.native import NativeEnvs
from nfq.policy.plant.window_controller import WindowController
from nfq.sources.plant.format_2 import step
from nfq.sources.plant.format_2.dynamics import ModelDynamics
from nfq.sources.plant.format_2.model import Ensemble
from nfq.sources.plant.objective import Costs

# The shares of training episodes that begin with a step in the setpoints, far from the log's own
# states, and with a controller that has just taken over.
NEW_SETPOINT, FAR_START, TAKEOVER = 0.6, 0.15, 0.2
LOAD = 0.03  # of an actuator's range: the spread of an unmeasured offset to it
JUMP = 0.2  # a setpoint's change in one step, in standard deviations of it
WARINESS = 2.0  # the cost of disagreement, in standard deviations of the members


class ModelEnvs(NativeEnvs):
    """An episode takes over from the logged controller, at a random step and in a random member."""

    wariness = 0.0

    def __init__(
        self,
        ensemble: Ensemble,
        residuals: np.ndarray,
        controller: WindowController,
        slots: int,
        length: int,
    ) -> None:
        self.ensemble, self.controller, self.length = ensemble, controller, length
        self.recording, self.objective = ensemble.recording, ensemble.recording.objective
        enough = min(length, int(np.median(self.recording.left)))
        self.starts = self.recording.steps[self.recording.left >= enough]
        dynamics = ModelDynamics(ensemble, residuals, controller, self._ramps(), self.wariness)
        super().__init__(dynamics, controller.moves, len(controller.feature_names()), slots, length)
        self.plays_whole_episodes = self.recording.function is None  # a reward_fn is Python

        part = functools.partial(dynamics.part, self.batch.states)
        self.lags, self.features = dynamics.lags, part(step.FEATURES)
        self.seen, self.felt = (
            part(x).reshape(slots, self.lags + 1, -1) for x in (step.SEEN, step.FELT)
        )
        self.load, self.gain = part(step.LOAD), part(step.GAIN)
        self.member, self.at, self.doubt = (
            part(x)[:, 0] for x in (step.MEMBER, step.STEP, step.DOUBT)
        )
        self.gain[:] = 1

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> Outcome:
        start, member = seeding.uniform(seeds, np.arange(2)[:, None])
        steps = self.starts[(start * len(self.starts)).astype(int)]
        self.begin(slots, steps, (member * self.ensemble.members).astype(int))
        self._vary(slots, seeds)
        return self.outcome(slots, np.zeros(len(slots), np.float32), np.zeros(len(slots), bool))

    def step(self, slots: np.ndarray, actions: np.ndarray) -> Outcome:
        if self.plays_whole_episodes:
            return super().step(slots, actions)
        reward = (self.advance(slots, actions)[0] - self.doubt[slots]).astype(np.float32)
        return self.outcome(slots, reward, np.zeros(len(slots), bool))

    def begin(self, slots: np.ndarray, steps: np.ndarray, members: np.ndarray) -> None:
        self.at[slots], self.member[slots], self.batch.ages[slots] = steps, members, 0
        self.batch.limits[slots] = np.minimum(self.recording.left[steps], self.length)
        self.seen[slots] = self.felt[slots] = self.recording.windows_before(steps, self.lags)
        self.features[slots] = self.controller.features_of(self.seen[slots])

    def advance(self, slots: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, Costs]:
        """A step. Returns the rewards by the log's own rule, and their parts."""
        steps, before = self.at[slots].astype(int), self.seen[slots, 0]
        super().step(slots, actions)
        return self.recording.reward(steps, before, self.seen[slots, 1], self.seen[slots, 0])

    def _vary(self, slots: np.ndarray, seeds: np.ndarray) -> None:
        """Change how episodes begin."""

    def _ramps(self) -> np.ndarray:
        """[steps, setpoints], their changes. With no steps, the setpoints are the log's."""
        return np.zeros((0, 0))


class TrainingEnvs(ModelEnvs):
    """Episodes begin more widely than the log's states, and the members' disagreement costs."""

    wariness = WARINESS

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
        self.features[slots] = self.controller.features_of(self.seen[slots])

    @functools.cached_property
    def _spread(self) -> np.ndarray:
        return self.recording.rows.std(0)

    def _ramps(self) -> np.ndarray:
        """Setpoints jump only as an episode begins. No one can foresee it, so it is only noise."""
        recording, setpoints = self.recording, self.objective.setpoints
        changes = (recording.after - recording.rows)[:, setpoints]
        return np.where(np.abs(changes) < JUMP * self._spread[setpoints], changes, 0)
