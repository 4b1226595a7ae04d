"""The networks for continuous actions: an actor that acts, and two critics that value actions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nfq.networks import arrays
from nfq.networks.arrays import Array
from nfq.networks.dense import Dense
from nfq.networks.network import Network

NUDGE = 0.05  # of an action, for the critic's slope


@dataclass(frozen=True)
class ActorCritic:
    """The flat weights are the actor's, then each critic's."""

    actor: Network  # its outputs go through a tanh
    critic: Dense  # takes the state or its encoding, then the action
    encoder: Network | None = None  # each critic has its own, before its dense layers

    @classmethod
    def of_dense(cls, actor: Dense) -> "ActorCritic":
        return cls(actor, replace(actor, inputs=actor.inputs + actor.outputs, outputs=1))

    @property
    def _critics_parts(self) -> list[Network]:
        return [self.encoder, self.critic] if self.encoder else [self.critic]

    @property
    def critic_size(self) -> int:
        return sum(part.size for part in self._critics_parts)

    @property
    def size(self) -> int:
        return self.actor.size + 2 * self.critic_size

    @property
    def units(self) -> int:
        return self.actor.units

    def parts(self, weights: Array) -> Sequence[Array]:
        """Views of [P, size]: the actor's weights, the first critic's and the second's."""
        return arrays.split(weights, [self.actor.size, self.critic_size, self.critic_size])

    def initial_weights(self, rng: np.random.Generator) -> np.ndarray:
        networks = self.actor, *self._critics_parts, *self._critics_parts
        return np.concatenate([network.initial_weights(rng) for network in networks])

    def apply(self, weights: Array, obs: Array) -> Array:
        """[P, N, actuators], from -1 to 1."""
        return arrays.activate("tanh", self.actor.apply(self.parts(weights)[0], obs))

    def value(self, critic_weights: Array, obs: Array, action: Array) -> Array:
        """[P, N], by one critic."""
        if self.encoder:
            sizes = [self.encoder.size, self.critic.size]
            encoder_weights, critic_weights = arrays.split(critic_weights, sizes)
            obs = self.encoder.apply(encoder_weights, obs)
        return self.critic.apply(critic_weights, arrays.join(obs, action))[..., 0]

    def slope(self, weights: np.ndarray, obs: np.ndarray, action: np.ndarray) -> np.ndarray:
        """[P]: how much the first critic's value changes with one actuator, on average."""
        critic_weights = self.parts(weights)[1]
        rows, actuators = action.shape[1:]
        each_in_turn = np.arange(rows)[:, None] % actuators
        nudge = np.where(each_in_turn == np.arange(actuators), NUDGE, 0).astype(np.float32)
        more = self.value(critic_weights, obs, action + nudge)
        less = self.value(critic_weights, obs, action - nudge)
        return np.abs(more - less).mean(1) / (2 * NUDGE)
