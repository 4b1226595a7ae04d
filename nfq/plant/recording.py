"""A plant's log as one series of rows, with its objective."""

import functools
import zlib
from dataclasses import replace

import numpy as np

from nfq.base.errors import InputError
from nfq.config import Config
from nfq.data import Log
from nfq.data.periods import as_period
from nfq.data.read import read_transitions
from nfq.data.rewards import Observations, RewardFunction
from nfq.model.controller import Controller
from nfq.model.labels import column_order
from nfq.plant.objective import Costs, Objective

SAME_PERIOD = 1.1
MARGIN = 0.05  # of a column's range in the log, which still counts as covered
BLOCKS = 40  # of time. Whole ones are held out or resampled, since neighbouring rows are alike.


def read_recording(source: object, config: Config, like: Controller | None = None) -> "Recording":
    """`like` is a controller, whose columns and period the recording is to have."""
    function = RewardFunction(config.data.reward_fn) if config.data.reward_fn else None
    log = read_transitions(source, config.data, config.plant, "continuous")
    periods = list(log.report.periods)
    if like:
        log = _in_order(log, like.columns, like.actuators.names)
        periods += [like.period] if like.period else []
    if periods and max(periods) > SAME_PERIOD * min(periods):
        raise InputError(
            f"A controller acts at one rate, but here the rows are {as_period(min(periods))} and "
            f"{as_period(max(periods))} apart. Bring the logs to one with data.period."
        )
    return Recording(function.rewarded(log) if function else log, config, function)


def _in_order(log: Log, columns: list[str], actuators: list[str]) -> Log:
    obs, action = column_order(columns, log.obs_columns), column_order(actuators, log.actuators)
    if not (obs and action):
        raise InputError(
            f"The policy needs the columns {columns + actuators!r:.300}, but the log gives "
            f"{log.obs_columns + log.actuators!r:.300}."
        )
    return replace(
        log,
        obs_columns=columns,
        obs=log.obs[:, obs],
        next_obs=log.next_obs[:, obs],
        actuators=actuators,
        action=log.action[:, action],
    )


class Recording:
    """A step is a transition of the log, and is named by its number there."""

    def __init__(self, log: Log, config: Config, function: RewardFunction | None) -> None:
        self.objective, self.function = Objective(config.plant, log), function
        self.rows = np.hstack([log.obs, log.action], dtype=float)
        self.after = np.hstack([log.next_obs, log.action], dtype=float)
        self.period = next(iter(log.report.periods), None)
        self.steps = np.arange(len(self.rows))
        # A stretch is a run of steps with no gap.
        is_first = np.append(True, (log.next_obs[:-1] != log.obs[1:]).any(1))
        is_first[1:] |= np.diff(log.episode) != 0
        firsts = np.flatnonzero(is_first)
        lengths = np.diff(firsts, append=len(self.steps))
        self.age = self.steps - np.repeat(firsts, lengths)  # the steps before it in its stretch
        self.left = np.repeat(lengths, lengths) - self.age  # those from it to the stretch's end
        self.block = self.steps * BLOCKS // len(self.steps)
        self.lowest = np.minimum(self.rows.min(0), self.after.min(0))
        self.highest = np.maximum(self.rows.max(0), self.after.max(0))

        self.costs = self.objective.costs(self.rows[log.previous], self.rows, self.after)
        if not function:
            log = replace(log, reward=self.objective.reward(self.costs).astype(np.float32))
        self.log = log

    @property
    def covered(self) -> np.ndarray:
        """[2, columns]: the least and the most reading that the log can speak for."""
        ends = np.array([self.lowest, self.highest])
        margin = MARGIN * (self.highest - self.lowest) + 1e-6 * np.abs(ends).max(0)  # for float32
        return (ends + np.array([-margin, margin]))[:, : len(self.objective.columns)]

    @property
    def fingerprint(self) -> int:
        return zlib.crc32(self.rows.tobytes() + self.age.tobytes() + self.log.reward.tobytes())

    def windows(self, steps: np.ndarray, lags: int) -> np.ndarray:
        """[N, lags + 1, row], newest first. Before a stretch, its first row is repeated."""
        back = np.minimum(np.arange(lags + 1), self.age[steps, None])
        return self.rows[steps[:, None] - back]

    def windows_before(self, steps: np.ndarray, lags: int) -> np.ndarray:
        """As a controller has them, before it moves the actuators."""
        windows, positions = self.windows(steps, lags), self.objective.positions
        windows[:, 0, positions] = windows[:, 1, positions]
        return windows

    def reward(
        self, steps: np.ndarray, before: np.ndarray, rows: np.ndarray, after: np.ndarray
    ) -> tuple[np.ndarray, Costs]:
        """For simulated rows. Any other column that a reward_fn reads is that of the steps."""
        objective, function = self.objective, self.function
        costs = objective.costs(before, rows, after)
        if not function:
            return objective.reward(costs), costs

        def other(side: int, name: str) -> np.ndarray:
            return function.others[name][side][steps]

        def named(side: int, rows: np.ndarray) -> Observations:
            columns = dict(zip(objective.columns, rows.T.astype(np.float32), strict=False))
            return Observations(columns, functools.partial(other, side))

        def action(rows: np.ndarray) -> np.ndarray:
            return rows[:, objective.positions].reshape(-1, *objective.actuators.shape)

        goes_on = np.zeros(len(rows), bool)
        return function(
            named(0, rows), action(rows), named(1, after), goes_on, action(before)
        ), costs
