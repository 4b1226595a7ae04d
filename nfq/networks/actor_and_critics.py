"""The networks for continuous actions: an actor that acts, and two critics that value actions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nfq.base.archive import Arrays, Json
from nfq.config import Config
from nfq.networks import arrays
from nfq.networks.arrays import Array
from nfq.networks.build import build_dense, build_network, read_network, usual_initialisation
from nfq.networks.dense import Dense, DensePart
from nfq.networks.module_source import Trust
from nfq.networks.network import Network
from nfq.spaces.observations import Spaces

ENCODING = 64  # what a critic's convolutions or module make of a state, before the action joins


@dataclass(frozen=True)
class ActorAndCritics:
    """The flat weights are the actor's, then each critic's."""

    actor: Network  # its outputs go through a tanh
    critic: Dense  # takes the state or its encoding, then the action
    encoder: Network | None = None  # each critic has its own, before its dense layers

    @classmethod
    def of_dense(cls, actor: Dense) -> "ActorAndCritics":
        return cls(actor, replace(actor, inputs=actor.inputs + actor.outputs, outputs=1))

    @classmethod
    def build(cls, config: Config, spaces: Spaces) -> "ActorAndCritics":
        net, actuators = replace(config.net, shrink=1), spaces.head.width
        initialisation = usual_initialisation(config)
        actor = build_network(net, spaces, actuators, initialisation)
        if isinstance(actor, Dense):
            return cls.of_dense(actor)
        encoder = build_network(replace(net, hidden=[]), spaces, ENCODING, "fan_in")
        return cls(actor, build_dense(net, ENCODING + actuators, 1, initialisation), encoder)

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

    @property
    def constants(self) -> Arrays:
        encoders = self.encoder.constants.items() if self.encoder else ()
        renamed = {name.replace("/acting/", "/encoder/", 1): x for name, x in encoders}
        return self.actor.constants | renamed

    def describe(self) -> Json:
        saved = {"actor": self.actor.describe()}
        if self.encoder:
            saved |= {"critic": self.critic.describe(), "encoder": self.encoder.describe()}
        return saved

    @classmethod
    def read_from(cls, saved: Json, trust: Trust) -> "ActorAndCritics":
        if "encoder" not in saved:
            return cls.of_dense(Dense.read_from(saved["actor"]))
        actor, encoder = read_network(saved["actor"], trust), read_network(saved["encoder"], trust)
        return cls(actor, Dense.read_from(saved["critic"]), encoder)

    def net_keys(self) -> Json:
        return self.critic.net_keys() | self.actor.net_keys()

    def plain_layers(self, weights: np.ndarray) -> list[Any]:
        layers: list[Any] = self.actor.plain_layers(weights[: self.actor.size])
        return [*layers[:-1], layers[-1]._replace(activation="tanh")]

    def dense_parts(self) -> list[DensePart]:
        if not isinstance(self.actor, Dense):
            return []
        critic = DensePart(self.critic, takes_actuators=True, has_output_for_each_action=False)
        return [DensePart(self.actor, gives_values=False), critic, critic]
