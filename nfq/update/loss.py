"""The loss of fitted Q-iteration, for the engines that use torch. Tensors begin with [P, N]."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from nfq.model.actions import Enumerated
from nfq.model.network import Network
from nfq.model.rows import Rows


class Scales(NamedTuple):
    """Each seed's scaling, shaped to broadcast over its rows."""

    obs_mean: Tensor  # [P, 1, features]
    obs_gain: Tensor
    value_offset: Tensor  # [P, 1]
    value_scale: Tensor
    lowest: Tensor  # [P, 1], what a next state's value is clipped to
    highest: Tensor

    def apply(self, rows: Rows[Tensor]) -> Rows[Tensor]:
        """The same transitions in the network's units."""
        return rows._replace(
            obs=(rows.obs - self.obs_mean) * self.obs_gain,
            next_obs=(rows.next_obs - self.obs_mean) * self.obs_gain,
            reward=(rows.reward - (1 - rows.discount) * self.value_offset) / self.value_scale,
        )


class Values(NamedTuple):
    taken: Tensor  # of each row's action
    best: Tensor  # of the best one in its state, with no gradient


@dataclass(frozen=True)
class Loss:
    network: Network
    head: Enumerated
    advantage: float

    def values(self, weights: Tensor, batch: Rows[Tensor]) -> Values:
        q = self.network.apply(weights, batch.obs)
        best = self.head.best_value(q.detach(), batch.mask)
        return Values(self.head.value_of(q, batch.action), best)

    @torch.no_grad()
    def next_value(self, target_weights: Tensor, batch: Rows[Tensor]) -> Tensor:
        next_q = self.network.apply(target_weights, batch.next_obs)
        return self.head.best_value(next_q, batch.next_mask)

    def __call__(
        self, values: Values, next_value: Tensor, batch: Rows[Tensor], scales: Scales
    ) -> Tensor:
        """Each row's loss."""
        next_value = next_value.clamp(scales.lowest, scales.highest)
        target = batch.reward + batch.discount * next_value
        if self.advantage:
            # Advantage learning (Bellemare et al., 2016) widens the gap below the best action.
            target -= self.advantage * (values.best - values.taken.detach())
        return torch.nn.functional.mse_loss(values.taken, target, reduction="none") / 2


def statistics(losses: Tensor, taken: Tensor) -> Tensor:
    """[P, STATISTICS]."""
    return torch.stack([losses.mean(1), taken.mean(1), taken.amin(1), taken.amax(1)], 1).detach()
