"""A plant's log as one series of rows, with its objective."""

import functools
import zlib
from dataclasses import replace

import numpy as np

from nfq.base.errors import InputError
from nfq.config import Config
from nfq.config.schema import PlantConfig
from nfq.data import Log
from nfq.data.log import Rules
from nfq.data.periods import as_period
from nfq.data.read import read_transitions
from nfq.data.rewards import Observations, RewardFunction
from nfq.policy.plant.controller import Controller
from nfq.sources.plant.objective import Costs, Objective
from nfq.spaces.labels import column_order

SAME_PERIOD = 1.1
MARGIN = 0.05  # of a column's range in the log, which still counts as covered
MOST_STEPS, PIECES = 40_000, 20  # that models are fitted to and judged on
MOST_LEVELS, VISITS = 5, 8
# A hold of the actuators is idle time if it is this long, and this many times the usual hold, and
# if the error is mostly this many times the usual one.
SHORTEST_IDLE, IDLE_HOLDS, IDLE_ERROR = 24, 5, 2
BLOCKS = 40  # of time. Whole ones are held out or resampled, since neighbouring rows are alike.


class TooFewRows(InputError):
    """For any model."""


def read_recording(source: object, config: Config, like: Controller | None = None) -> "Recording":
    """`like` is a controller, whose columns and period the recording is to have."""
    function = RewardFunction(config.data.reward_fn) if config.data.reward_fn else None
    log = read_transitions(source, config.data, _rules(config.plant), "continuous")
    periods = list(log.report.periods)
    if like:
        log = _in_order(log, like.columns, like.actuators.names)
        periods += [like.period] if like.period else []
    if periods and max(periods) > SAME_PERIOD * min(periods):
        raise InputError(
            f"A controller acts at one rate, but here the rows are {as_period(min(periods))} and "
            f"{as_period(max(periods))} apart. Bring the logs to one with data.period."
        )
    recording = Recording(function.rewarded(log) if function else log, config, function)
    if config.plant.min_dwell and not like and all(x is None for x in recording.levels):
        raise InputError(
            f"plant.min_dwell is for an actuator that the log shows only at a few positions, at "
            f"most {MOST_LEVELS}. Here none is, so leave it out."
        )
    return recording


def _rules(plant: PlantConfig) -> Rules:
    setpoints = [name for name in plant.track.values() if isinstance(name, str)]
    required = {"plant.track": [*plant.track, *setpoints], "plant.given": plant.given}
    required["plant.limits"] = list(plant.limits)
    return Rules(needs_reward=False, required=required, only_amounts=True, is_time_series=True)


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
        self.config, self.numbers = config, np.arange(len(log.obs))  # in the whole log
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
    def sane(self) -> np.ndarray:
        """[2, row]. Far beyond the log no model means anything, and an unstable one overflows."""
        width = self.highest - self.lowest
        return np.array([self.lowest - width, self.highest + width])

    @property
    def positions(self) -> np.ndarray:
        return self.rows[:, self.objective.positions]

    @functools.cached_property
    def largest_moves(self) -> np.ndarray:
        """[actuators], with the plant at work."""
        return self.costs.moves[self.rows_at_work > 0].max(0, initial=0)

    @functools.cached_property
    def levels(self) -> list[np.ndarray | None]:
        """For each actuator, its few positions, if it has come back to them again and again."""
        found = map(np.unique, self.positions.T)
        switches = np.count_nonzero(self.costs.moves, 0)
        return [
            x if 1 < len(x) <= min(MOST_LEVELS, count / VISITS) else None
            for x, count in zip(found, switches, strict=True)
        ]

    @functools.cached_property
    def settings(self) -> list[np.ndarray | None]:
        """Those of the levels that a new controller may use. A plant.max_move that is less than
        their span says that the actuator can stand between them."""
        head, found = self.objective.actuators, []
        for at, levels in enumerate(self.levels):
            allowed = (
                None if levels is None else np.unique(levels.clip(head.low[at], head.high[at]))
            )
            is_smooth = allowed is None or self.objective.max_move[at] < 0.999 * np.ptp(allowed)
            found.append(None if is_smooth else allowed)
        return found

    @functools.cached_property
    def dwells(self) -> np.ndarray:
        """[actuators]: the fewest rows between the switches of each that has a few positions."""
        found = np.ones(len(self.levels), int)
        for at, levels in enumerate(self.levels):
            switches = np.flatnonzero(self.costs.moves[:, at])
            waits = np.diff(switches)
            waits = waits[waits <= self.age[switches[1:]]]  # with no gap between the two
            if levels is not None and len(waits):
                found[at] = waits.min()
        return found

    @property
    def min_dwell(self) -> np.ndarray:
        has_levels = [levels is not None for levels in self.settings]
        return np.where(has_levels, self.config.plant.min_dwell or self.dwells, 1)

    def is_free(self, actuator: int, rows: int) -> np.ndarray:
        """[steps]: whether it has been at work and off its bounds for that many rows."""
        position = self.positions[:, actuator]
        is_bound = (position == position.min()) | (position == position.max())
        last_bound = np.maximum.accumulate(np.where(is_bound, self.steps, -rows - 1))
        return (self.rows_at_work >= rows) & (self.steps - last_bound > rows)

    @functools.cached_property
    def works(self) -> np.ndarray:
        """[steps]: false where the actuators stood still for long, with a large error, or at the
        same positions as in such a spell."""
        has_moved = self.costs.moves.any(1) | (self.age == 0)
        hold = np.cumsum(has_moved) - 1
        lengths = np.bincount(hold)
        is_long = lengths >= max(SHORTEST_IDLE, IDLE_HOLDS * np.median(lengths))
        error = self.costs.errors @ self.objective.weights
        if is_long.all() or not is_long.any():
            return np.ones(len(hold), bool)
        is_large = error > IDLE_ERROR * np.median(error[~is_long[hold]])
        is_idle = is_long & (np.bincount(hold, is_large) > lengths / 2)
        # A plant that is off may also happen to rest near its setpoint.
        _, places = np.unique(self.positions[has_moved], axis=0, return_inverse=True)
        is_idle = is_long & np.isin(places, places[is_idle])
        return ~is_idle[hold]

    @functools.cached_property
    def rows_at_work(self) -> np.ndarray:
        """[steps]: how many came before each with no gap and no idle time; -1 where it is idle."""
        last_idle = np.maximum.accumulate(np.where(self.works, -1, self.steps))
        return np.minimum(self.age, self.steps - last_idle - 1)

    def run_starts(self, length: int) -> np.ndarray:
        """Runs of that many steps from these cover the log once."""
        return self.steps[self.age % length == 0]

    def sample(self) -> "Recording":
        """Of a very long log, pieces that are evenly spread over it."""
        if len(self.steps) <= MOST_STEPS:
            return self
        length = MOST_STEPS // PIECES
        firsts = np.linspace(0, len(self.steps) - length, PIECES).astype(int)
        return self._part((firsts[:, None] + np.arange(length)).ravel(), self.objective.columns)

    def with_columns(self, columns: list[int]) -> "Recording":
        return self._part(self.steps, [self.objective.columns[at] for at in columns])

    def _part(self, steps: np.ndarray, names: list[str]) -> "Recording":
        log, objective = self.log, self.objective
        places = np.ix_(steps, np.array([objective.columns.index(name) for name in names]))
        is_first = (self.age[steps] == 0) | (np.diff(steps, prepend=-2) != 1)
        columns = ("action", "reward", "terminated", "truncated")
        log = replace(log, **{name: getattr(log, name)[steps] for name in columns})
        log = replace(log, obs_columns=names, obs=log.obs[places], next_obs=log.next_obs[places])
        given = [objective.columns[at] for at in objective.given if objective.columns[at] in names]
        config = replace(self.config, plant=replace(self.config.plant, given=given))
        part = Recording(replace(log, episode=np.cumsum(is_first) - 1), config, self.function)
        part.numbers, part.objective.actuators = self.numbers[steps], objective.actuators
        part.objective.max_move = objective.max_move
        return part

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
            return function.others[name][side][self.numbers[steps]]

        def named(side: int, rows: np.ndarray) -> Observations:
            columns = dict(zip(objective.columns, rows.T.astype(np.float32), strict=False))
            return Observations(columns, functools.partial(other, side))

        def action(rows: np.ndarray) -> np.ndarray:
            return rows[:, objective.positions].reshape(-1, *objective.actuators.shape)

        goes_on = np.zeros(len(rows), bool)
        reward = function(named(0, rows), action(rows), named(1, after), goes_on, action(before))
        return reward, costs
