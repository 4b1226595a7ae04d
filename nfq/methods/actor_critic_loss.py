"""The losses for continuous actions: NFQCA (Hafner and Riedmiller, 2011), with two critics.

The critics are fitted as in `loss.py`, with the actor's action in place of the best one. The actor
is fitted to the first critic.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from nfq.engines.job import SATURATION_COST
from nfq.methods.actor_critic import ActorCritic
from nfq.methods.q_learning import Scales, bellman_target
from nfq.replay.rows import Rows


class CriticValues(NamedTuple):
    """Of each row's action."""

    taken: Tensor  # by the first critic
    by_second: Tensor


@dataclass(frozen=True)
class CriticLoss:
    network: ActorCritic
    largest_slope: float

    def values(self, weights: Tensor, batch: Rows[Tensor]) -> CriticValues:
        _, *critics = self.network.parts(weights)
        return CriticValues(
            *(self.network.value(x, batch.obs, batch.action).float() for x in critics)
        )

    @torch.no_grad()
    def next_value(self, target_weights: Tensor, batch: Rows[Tensor], noise: Tensor) -> Tensor:
        """The lower of two, since an actor seeks out a critic's errors (Fujimoto et al., 2018)."""
        # With noise, an action is worth little if its neighbours are.
        next_action = (self.network.apply(target_weights, batch.next_obs) + noise).clamp(-1, 1)
        next_step = batch._replace(obs=batch.next_obs, action=next_action)
        return torch.minimum(*self.values(target_weights, next_step))

    def __call__(
        self, values: tuple[Tensor, Tensor], next_value: Tensor, batch: Rows[Tensor], scales: Scales
    ) -> Tensor:
        by_first, by_second = values
        target = bellman_target(batch, next_value, scales)
        return self._huber(by_first - target) + self._huber(by_second - target)

    def _huber(self, error: Tensor) -> Tensor:
        """Half the square, but linear beyond a point, so that a few large errors do not rule."""
        slope = error.clamp(-self.largest_slope, self.largest_slope)
        return slope * (error - slope / 2)


@dataclass(frozen=True)
class ActorLoss:
    network: ActorCritic
    pull: float

    def __call__(self, weights: Tensor, batch: Rows[Tensor], scales: Scales) -> Tensor:
        """For every second row, which halves its cost. The critic gets no gradient from it."""
        obs, logged_action = batch.obs[:, ::2], batch.action[:, ::2]
        actor, critic, _ = self.network.parts(weights)
        output = self.network.actor.apply(actor, obs).float()
        action = output.tanh()
        value = self.network.value(critic.detach(), obs, action).float()
        saturation = output.square().sum(2) / 2
        distance = (action - logged_action).square().sum(2) / 2
        return scales.slope * (SATURATION_COST * saturation + self.pull * distance) - value
