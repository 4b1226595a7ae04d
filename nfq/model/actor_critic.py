"""The networks for continuous actions: an actor that acts, and two critics that value actions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nfq.model import arrays
from nfq.model.arrays import Array
from nfq.model.dense import Dense

NUDGE = 0.05  # of an action, for the critic's slope


@dataclass(frozen=True)
class ActorCritic:
    """The flat weights are the actor's, then each critic's."""

    actor: Dense  # its outputs go through a tanh

    @property
    def critic(self) -> Dense:
        return replace(self.actor, inputs=self.actor.inputs + self.actor.outputs, outputs=1)

    @property
    def size(self) -> int:
        return self.actor.size + 2 * self.critic.size

    def parts(self, weights: Array) -> Sequence[Array]:
        """Views of [P, size]: the actor's weights, the first critic's and the second's."""
        return arrays.split(weights, [self.actor.size, self.critic.size, self.critic.size])

    def initial_weights(self, rng: np.random.Generator) -> np.ndarray:
        networks = self.actor, self.critic, self.critic
        return np.concatenate([network.initial_weights(rng) for network in networks])

    def apply(self, weights: Array, obs: Array) -> Array:
        """[P, N, actuators], from -1 to 1."""
        return arrays.activate("tanh", self.actor.apply(self.parts(weights)[0], obs))

    def value(self, critic_weights: Array, obs: Array, action: Array) -> Array:
        """[P, N], by one critic."""
        return self.critic.apply(critic_weights, arrays.join(obs, action))[..., 0]

    def slope(self, weights: np.ndarray, obs: np.ndarray, action: np.ndarray) -> np.ndarray:
        """[P]: how much the first critic's value changes with one actuator, on average."""
        critic_weights = self.parts(weights)[1]
        each_in_turn = np.arange(obs.shape[1])[:, None] % self.actor.outputs
        nudge = np.float32(NUDGE) * (each_in_turn == np.arange(self.actor.outputs))
        more = self.value(critic_weights, obs, action + nudge)
        less = self.value(critic_weights, obs, action - nudge)
        return np.abs(more - less).mean(1) / (2 * NUDGE)
