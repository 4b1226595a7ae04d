"""The loss of fitted Q-iteration, for the engines that use torch. Tensors begin with [P, N]."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from nfq.networks.network import Network
from nfq.replay.rows import Rows
from nfq.spaces.enumerated import Enumerated


class Scales(NamedTuple):
    """Each seed's scaling, shaped to broadcast over its rows."""

    obs_mean: Tensor  # [P, 1, features]
    obs_gain: Tensor
    value_offset: Tensor  # [P, 1]
    value_scale: Tensor
    lowest: Tensor  # [P, 1], what a next state's value is clipped to
    highest: Tensor
    slope: Tensor  # [P, 1], the critic's, as the unit of an actor's penalties

    def apply(self, rows: Rows[Tensor]) -> Rows[Tensor]:
        """The same transitions in the network's units."""
        return rows._replace(
            obs=self._scaled(rows.obs),
            next_obs=self._scaled(rows.next_obs),
            reward=(rows.reward - (1 - rows.discount) * self.value_offset) / self.value_scale,
        )

    def _scaled(self, obs: Tensor) -> Tensor:
        return obs.to(torch.float32, copy=True).sub_(self.obs_mean).mul_(self.obs_gain)


def bellman_target(batch: Rows[Tensor], next_value: Tensor, scales: Scales) -> Tensor:
    return batch.reward + batch.discount * next_value.clamp(scales.lowest, scales.highest)


class Values(NamedTuple):
    taken: Tensor  # of each row's action
    best: Tensor  # of the best action there, with no gradient


@dataclass(frozen=True)
class Loss:
    network: Network
    head: Enumerated
    advantage: float

    def values(self, weights: Tensor, batch: Rows[Tensor]) -> Values:
        q = self.network.apply(weights, batch.obs).float()
        best = self.head.best_value(q.detach(), batch.mask)
        return Values(self.head.value_of(q, batch.action), best)

    @torch.no_grad()
    def next_value(self, target_weights: Tensor, batch: Rows[Tensor], noise: Tensor) -> Tensor:
        """`noise` is empty, since listed actions take none."""
        next_q = self.network.apply(target_weights, batch.next_obs)
        return self.head.best_value(next_q, batch.next_mask)

    def __call__(
        self, values: tuple[Tensor, Tensor], next_value: Tensor, batch: Rows[Tensor], scales: Scales
    ) -> Tensor:
        """Each row's loss."""
        taken, best = values
        target = bellman_target(batch, next_value, scales)
        if self.advantage:
            # Advantage learning (Bellemare et al., 2016) widens the gap below the best action.
            target -= self.advantage * (best - taken.detach())
        return torch.nn.functional.mse_loss(taken, target, reduction="none") / 2


def statistics(losses: Tensor, taken: Tensor, *actor_losses: Tensor) -> Tensor:
    """[P, STATISTICS]."""
    columns = [losses.mean(1), taken.mean(1), taken.amin(1), taken.amax(1)]
    return torch.stack(columns + [x.mean(1) for x in actor_losses], 1).detach()
