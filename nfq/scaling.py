"""Finds each seed's input and value scales from its own data.

Inputs are standardised. Values are measured from the return of an ordinary step repeated for
ever, in units of the largest departure from it that an ending or the spread of rewards can
cause. "1 for each step alive" and "-1 on failure" thereby become the same problem.
"""

import numpy as np

from nfq.buffer import Rows
from nfq.network import Layout, Nets

LONGEST_HORIZON = 1000  # stands in for 1 / (1 - gamma) as gamma reaches 1


def horizon(gamma: float) -> float:
    return 1 / max(1 - gamma, 1 / LONGEST_HORIZON)


class Moments:
    """A running count, mean and sum of squared deviations (Chan, Golub and LeVeque's update).

    These few totals are float64, since a float32 sum stops growing after 2 ** 24 rows.
    """

    def __init__(self, seeds: int, columns: int) -> None:
        self.totals = np.zeros((3, seeds, columns))

    def add(self, seeds: np.ndarray, values: np.ndarray, counted: np.ndarray) -> None:
        """values [P, N, columns], of which the rows in counted [P, N] count."""
        count, mean, squares = self.totals[:, seeds]
        weight = counted[..., None]
        new_count = weight.sum(1)
        new_mean = (values * weight).sum(1, dtype=np.float64) / np.maximum(new_count, 1)
        deviation = (values - new_mean[:, None]) * weight
        share = new_count / np.maximum(count + new_count, 1)
        shift = new_mean - mean
        squares = squares + np.square(deviation).sum(1) + shift**2 * count * share
        self.totals[:, seeds] = count + new_count, mean + shift * share, squares

    def mean_and_spread(self, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count, mean, squares = self.totals[:, seeds]
        spread = np.sqrt(squares / np.maximum(count, 1))
        # A spread within float32's rounding of the mean is no spread.
        return mean, np.where(spread > 1e-7 * np.abs(mean), spread, 0)


class Extremes:
    def __init__(self, seeds: int) -> None:
        self.ends = np.full((seeds, 2), np.nan, np.float32)  # least, most; NaN before any value

    def add(self, seeds: np.ndarray, values: np.ndarray, counted: np.ndarray) -> None:
        new = np.broadcast_to(np.where(counted, values, np.nan), (len(seeds), values.shape[1]))
        known = np.hstack([self.ends[seeds], new])
        self.ends[seeds] = np.stack([np.fmin.reduce(known, 1), np.fmax.reduce(known, 1)], 1)


class Scaler:
    def __init__(self, seeds: int, is_amount: np.ndarray, gamma: float) -> None:
        self.is_amount = is_amount  # [features]; the others are one-hot, and stay 0 or 1
        self.horizon = horizon(gamma)
        self.obs = Moments(seeds, int(is_amount.sum()))
        self.reward = Moments(seeds, 1)  # of the steps that did not terminate
        self.step_rewards, self.endings = (Extremes(seeds) for _ in range(2))

    def arrays(self) -> dict[str, np.ndarray]:
        totals = {"obs": self.obs.totals, "reward": self.reward.totals}
        return {**totals, "step_rewards": self.step_rewards.ends, "endings": self.endings.ends}

    def add(self, seeds: np.ndarray, rows: Rows) -> None:
        ended = rows.discount == 0
        self.obs.add(seeds, rows.obs[..., self.is_amount], np.ones_like(ended))
        self.reward.add(seeds, rows.reward[..., None], ~ended)
        self.step_rewards.add(seeds, rows.reward, ~ended)
        self.endings.add(seeds, rows.reward, ended)

    def apply(self, seeds: np.ndarray, nets: Nets, value_range: float | None) -> None:
        """Write the scaling into nets. With no value_range, that of the inputs only."""
        mean, spread = self.obs.mean_and_spread(seeds)
        amounts = np.ix_(seeds, self.is_amount)
        nets.obs_mean[amounts] = mean
        nets.obs_gain[amounts] = 1 / np.where(spread > 1e-30, spread, np.inf)
        if value_range is None:
            return

        offset, spread = (self.horizon * x[:, 0] for x in self.reward.mean_and_spread(seeds))
        departures = np.nan_to_num(np.abs(self.endings.ends[seeds] - offset[:, None]))
        scale = np.maximum(departures.max(1), spread)
        # With nothing but equal rewards so far, any scale fits.
        scale = np.where(scale > 1e-6 * np.abs(offset), scale, np.abs(offset))
        nets.value_offset[seeds] = offset
        nets.value_scale[seeds] = np.where(scale > 1e-30, scale, 1) / value_range

    def all_alike(self, seeds: np.ndarray) -> np.ndarray:
        """Whether there are rows, but with one reward and no ending to tell them apart."""
        least, most = self.step_rewards.ends[seeds].T
        return (least == most) & np.isnan(self.endings.ends[seeds, 0])

    def value_bounds(self) -> np.ndarray:
        """[P, 2]. No return beats the best step for ever or the best ending; nor the reverse."""
        known = np.hstack([self.horizon * self.step_rewards.ends, self.endings.ends])
        return np.stack([np.fmin.reduce(known, 1), np.fmax.reduce(known, 1)], 1)


def carry_over(layout: Layout, old: Nets, new: Nets) -> np.ndarray:
    """Weights that give, under the new scaling, the Q-values of the old networks."""
    weights = old.weights.copy()
    layers = layout.layers(weights)
    matrix, bias = layers[0]
    matrix = matrix[:, :, : layout.features]
    bias += ((new.obs_mean - old.obs_mean) * old.obs_gain)[:, None] @ matrix.mT
    matrix *= (old.obs_gain / np.where(new.obs_gain > 0, new.obs_gain, np.inf))[:, None]
    matrix, bias = layers[-1]
    matrix *= (old.value_scale / new.value_scale)[:, None, None]
    bias *= (old.value_scale / new.value_scale)[:, None, None]
    bias += ((old.value_offset - new.value_offset) / new.value_scale)[:, None, None]
    return weights
