"""Finds each seed's input and value scales from its own data.

Inputs are standardised. Values are measured from the return of an ordinary step repeated for
ever, in units of the largest departure from it that an ending or the spread of rewards can
cause. "1 for each step alive" and "-1 on failure" thereby become the same problem.
"""

import math

import numpy as np

from nfq.base.archive import Arrays
from nfq.config.schema import FitConfig
from nfq.networks.network import Params
from nfq.replay.rows import Rows
from nfq.spaces.images import ImageSpaces
from nfq.spaces.observations import Spaces

LONGEST_HORIZON = 1000  # stands in for 1 / (1 - gamma) as gamma reaches 1
PIXELS_SAMPLED = 2**18  # of each new batch of rows
READINGS_WEIGHT = 1024  # beside images, they together count as so many inputs
HORIZONS = 5  # leave out under 1% of a value


def horizon(gamma: float) -> float:
    return 1 / max(1 - gamma, 1 / LONGEST_HORIZON)


def has_horizon(gamma: float) -> bool:
    """Whether the rewards bound the values."""
    return 1 - gamma >= 1 / LONGEST_HORIZON


class Moments:
    """A running count, mean and sum of squared deviations (Chan, Golub and LeVeque's update).

    These few totals are float64, since a float32 sum stops growing after 2 ** 24 rows.
    """

    def __init__(self, num_seeds: int, columns: int) -> None:
        self.totals = np.zeros((3, num_seeds, columns))

    def add(self, positions: np.ndarray, values: np.ndarray, counted: np.ndarray) -> None:
        """values [P, N, columns], of which the rows in counted [P, N] count."""
        count, mean, squares = self.totals[:, positions]
        counted = counted[..., None]
        new_count = counted.sum(1)
        new_mean = np.where(counted, values, 0).sum(1, dtype=float) / np.maximum(new_count, 1)
        new_squares = np.square(np.where(counted, values - new_mean[:, None], 0)).sum(1)
        share = new_count / np.maximum(count + new_count, 1)
        shift = new_mean - mean
        squares = squares + new_squares + shift**2 * count * share
        self.totals[:, positions] = count + new_count, mean + shift * share, squares

    def mean_and_spread(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count, mean, squares = self.totals[:, positions]
        spread = np.sqrt(squares / np.maximum(count, 1))
        # A spread within float32's rounding of the mean is no spread.
        return mean, np.where(spread > 1e-7 * np.abs(mean), spread, 0)


class Amounts(Moments):
    """Inputs that are standardised each by itself. One-hot ones stay 0 or 1."""

    def __init__(self, num_seeds: int, spaces: Spaces) -> None:
        self.is_amount = spaces.is_amount()
        super().__init__(num_seeds, int(self.is_amount.sum()))

    def state(self) -> Arrays:
        return {"scaler/obs": self.totals}

    def observe(self, positions: np.ndarray, obs: np.ndarray) -> None:
        self.add(positions, obs[..., self.is_amount], np.ones(obs.shape[:2], bool))

    def scale(self, positions: np.ndarray, params: Params) -> None:
        mean, spread = self.mean_and_spread(positions)
        amounts = np.ix_(positions, self.is_amount)
        params.obs_mean[amounts] = mean
        params.obs_gain[amounts] = _gain(spread)


class SparseAmounts(Amounts):
    """One that is mostly 0, such as a contact force, has a size of about 1 when it is not.

    Standardised, dozens of them would drown the other inputs, and let a critic learn rows by heart.
    """

    def __init__(self, num_seeds: int, spaces: Spaces) -> None:
        super().__init__(num_seeds, spaces)
        self.nonzero = np.zeros(self.totals.shape[1:], np.int64)

    def state(self) -> Arrays:
        return super().state() | {"scaler/nonzero": self.nonzero}

    def observe(self, positions: np.ndarray, obs: np.ndarray) -> None:
        super().observe(positions, obs)
        self.nonzero[positions] += np.count_nonzero(obs[..., self.is_amount], 1)

    def scale(self, positions: np.ndarray, params: Params) -> None:
        super().scale(positions, params)
        share = self.nonzero[positions] / np.maximum(self.totals[0, positions], 1)
        params.obs_gain[np.ix_(positions, self.is_amount)] *= np.sqrt(share)


class Pixels(Moments):
    """Each loses its own mean, and so the background goes.

    Those of one camera share a gain, since a filter must mean the same wherever it is laid.
    """

    def __init__(self, num_seeds: int, spaces: ImageSpaces) -> None:
        self.camera, self.stack = spaces.camera_of_pixel, spaces.history + 1
        self.width, self.end = len(self.camera), spaces.frames.pixels
        super().__init__(num_seeds, self.width)

    def state(self) -> Arrays:
        return {"scaler/obs": self.totals}

    def observe(self, positions: np.ndarray, obs: np.ndarray) -> None:
        stride = math.ceil(obs.shape[1] * self.width / PIXELS_SAMPLED)
        newest_frames = obs[:, ::stride, self.end - self.width : self.end]
        self.add(positions, newest_frames, np.ones(newest_frames.shape[:2], bool))

    def scale(self, positions: np.ndarray, params: Params) -> None:
        mean, spread = self.mean_and_spread(positions)
        cameras = range(self.camera.max() + 1)
        variances = [np.square(spread[:, self.camera == x]).mean(1) for x in cameras]
        gain = _gain(np.sqrt(np.stack(variances, 1)))[:, self.camera]
        params.obs_mean[positions, : self.end] = np.tile(mean, self.stack)
        params.obs_gain[positions, : self.end] = np.tile(gain, self.stack)


class PixelsAndReadings(Pixels):
    """The readings are made larger, or the convolutions' many outputs would drown them."""

    def __init__(self, num_seeds: int, spaces: ImageSpaces) -> None:
        super().__init__(num_seeds, spaces)
        self.readings = Amounts(num_seeds, spaces)
        self.emphasis = max(READINGS_WEIGHT / (spaces.features - self.end), 1) ** 0.5

    def state(self) -> Arrays:
        return super().state() | {"scaler/readings": self.readings.totals}

    def observe(self, positions: np.ndarray, obs: np.ndarray) -> None:
        super().observe(positions, obs)
        self.readings.observe(positions, obs)

    def scale(self, positions: np.ndarray, params: Params) -> None:
        super().scale(positions, params)
        params.obs_gain[positions, self.end :] = 1
        self.readings.scale(positions, params)
        params.obs_gain[positions, self.end :] *= self.emphasis


def _gain(spread: np.ndarray) -> np.ndarray:
    return 1 / np.where(spread > 1e-30, spread, np.inf)


def least_and_most(values: np.ndarray) -> np.ndarray:
    """[P, N] -> [P, 2], leaving out NaN."""
    return np.stack([np.fmin.reduce(values, 1), np.fmax.reduce(values, 1)], 1)


class Extremes:
    def __init__(self, num_seeds: int) -> None:
        self.ends = np.full((num_seeds, 2), np.nan, np.float32)  # NaN before any value

    def add(self, positions: np.ndarray, values: np.ndarray, counted: np.ndarray) -> None:
        new = np.where(counted, values, np.nan)
        new = np.broadcast_to(new, (len(positions), new.shape[1]))  # a log serves all seeds
        self.ends[positions] = least_and_most(np.hstack([self.ends[positions], new]))


class Scaler:
    def __init__(self, num_seeds: int, spaces: Spaces, fit: FitConfig) -> None:
        self.head = spaces.head
        self.horizon = np.full(num_seeds, horizon(fit.gamma))
        self.obs: Amounts | Pixels
        if isinstance(spaces, ImageSpaces):
            self.obs = (PixelsAndReadings if spaces.has_readings else Pixels)(num_seeds, spaces)
        else:
            self.obs = (SparseAmounts if fit.sparse_inputs else Amounts)(num_seeds, spaces)
        # The first two are of the steps that did not terminate, and the last of those that did.
        self.reward = Moments(num_seeds, 1)
        self.step_rewards = Extremes(num_seeds)
        self.endings = Extremes(num_seeds)
        # Each action's reward, while that has never differed.
        self.action_rewards = np.full((num_seeds, spaces.head.width), np.nan, np.float32)
        self.state_matters = np.zeros(num_seeds, bool)

    def state(self) -> Arrays:
        return {
            **self.obs.state(),
            "scaler/reward": self.reward.totals,
            "scaler/step_rewards": self.step_rewards.ends,
            "scaler/endings": self.endings.ends,
            "scaler/action_rewards": self.action_rewards,
            "scaler/state_matters": self.state_matters,
        }

    def set_gamma(self, position: int, gamma: float) -> None:
        self.horizon[position] = horizon(gamma)

    def add(self, positions: np.ndarray, rows: Rows[np.ndarray]) -> None:
        ended = rows.discount == 0
        self.obs.observe(positions, rows.obs)
        self.reward.add(positions, rows.reward[..., None], ~ended)
        self.step_rewards.add(positions, rows.reward, ~ended)
        self.endings.add(positions, rows.reward, ended)
        for at, position in enumerate(positions.tolist()):
            if not self.state_matters[position]:
                mine = rows.at(min(at, len(ended) - 1))  # a log serves all seeds
                self.state_matters[position] = self._shows_state(position, mine)

    def _shows_state(self, position: int, rows: Rows[np.ndarray]) -> bool:
        known, action = self.action_rewards[position], self.head.classes(rows.action)
        is_new = np.isnan(known[action])
        known[action[is_new]] = rows.reward[is_new]
        return bool((rows.reward != known[action]).any() or (rows.discount == 0).any())

    def scale_values(self, positions: np.ndarray, params: Params, value_range: float) -> None:
        mean, spread = self.reward.mean_and_spread(positions)
        offset = self.horizon[positions] * mean[:, 0]
        departures = np.nan_to_num(np.abs(self.endings.ends[positions] - offset[:, None]))
        scale = np.maximum(departures.max(1), self.horizon[positions] * spread[:, 0])
        # With nothing but equal rewards so far, any scale fits.
        scale = np.where(scale > 1e-6 * np.abs(offset), scale, np.abs(offset))
        scale = np.where(scale > 1e-30, scale, 1)
        params.value_offset[positions] = offset
        params.value_scale[positions] = scale / value_range

    def is_blind(self, positions: np.ndarray) -> np.ndarray:
        """Whether there are rows, but no ending, and no reward that depends on the state."""
        has_rows = ~np.isnan(self.step_rewards.ends[positions, 0])
        return has_rows & ~self.state_matters[positions]

    def has_found_nothing(self, positions: np.ndarray) -> np.ndarray:
        """Whether it is blind, or has endings which pay nothing, as every step does."""
        rewards = least_and_most(np.hstack([self.step_rewards.ends, self.endings.ends]))
        return self.is_blind(positions) | (rewards[positions] == 0).all(1)

    def value_bounds(self) -> np.ndarray:
        """[P, 2]. No return beats the best step for ever or the best ending; nor the reverse."""
        for_ever = self.horizon[:, None].astype(np.float32) * self.step_rewards.ends
        return least_and_most(np.hstack([for_ever, self.endings.ends]))

    def highest_return(self, steps: int) -> np.ndarray:
        """[P], undiscounted: the best step to the end, or the best ending, first or last."""
        step, ending = self.step_rewards.ends[:, 1].astype(float), self.endings.ends[:, 1]
        return np.fmax(steps * step, np.maximum((steps - 1) * step, 0) + ending)

    def excess(
        self, positions: np.ndarray, extremes: np.ndarray, advantage: float, has_masks: bool
    ) -> np.ndarray:
        """How far values [seeds, 2] lie outside what the rewards allow, in widths of that range."""
        bounds = self.value_bounds()[positions]
        # With 0, since the range is otherwise empty for as long as all rewards are equal.
        lowest, highest = np.minimum(bounds[:, 0], 0), np.maximum(bounds[:, 1], 0)
        width = highest - lowest
        # Advantage learning widens the gaps, and a barred action may lie above the best one.
        widening = width * advantage / (1 - advantage)
        lowest, highest = lowest - widening, highest + has_masks * widening
        beyond = np.maximum(lowest - extremes[:, 0], extremes[:, 1] - highest)
        return np.maximum(beyond, 0) / np.where(width > 0, width, np.inf)
