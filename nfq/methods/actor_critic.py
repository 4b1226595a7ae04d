"""For continuous actions: NFQCA (Hafner and Riedmiller, 2011), with two critics.

The critics are fitted as in `q_learning.py`, with the actor's action in place of the best one. The
actor is fitted to the first critic.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Generic, NamedTuple, Self

import numpy as np

from nfq.base import machine, seeding
from nfq.base.archive import Json
from nfq.base.errors import InputError
from nfq.base.seeding import Purpose
from nfq.config import Config
from nfq.methods.method import Batch, FitContext, Frozen, Loss, LossTerm
from nfq.networks.actor_and_critics import ActorAndCritics
from nfq.networks.module_source import Trust
from nfq.networks.network import Params
from nfq.replay.rows import Column
from nfq.spaces.observations import Spaces

if TYPE_CHECKING:
    from torch import Tensor

CLONING_WEIGHT = 5.0  # on a fixed batch, of half the squared distance from the logged action
NOISE_LIMIT = 2.5  # standard deviations
NUDGE, NUDGED_ROWS = 0.05, 64  # of an action, to measure the critic's sensitivity


class Extras(NamedTuple, Generic[Column]):
    """For each place in a minibatch."""

    target_noise: Column  # with it, an action is worth little if its neighbours are
    actor_noise: Column  # a critic's slope at one point is rough, and its mean over many is not
    sensitivity: Column  # the unit of the actor's penalties
    is_pessimistic: Column


@dataclass
class ActorCritic:
    network: ActorAndCritics
    huber_threshold: float = math.inf  # in the network's units
    cloning_weight: float = 0.0
    target_noise: float = 0.0
    actor_rate: float = 1.0
    actor_noise: float = 0.0
    # The actor's loss adds this much of half the squared input of its tanh. A saturated tanh passes
    # on no gradient, so without it an action can stick at a bound.
    saturation_cost: float = 0.01
    is_always_pessimistic: bool = True

    def target(self, frozen: Frozen, batch: Batch) -> "Tensor":
        """An actor seeks out a critic's errors, hence the lower of two (Fujimoto et al., 2018)."""
        extras = Extras(*batch.extras)
        next_action = self.network.apply(frozen.target, batch.next_obs) + extras.target_noise
        first, second = self._critics(frozen.target, batch.next_obs, next_action.clamp(-1, 1))
        lower, mean = first.minimum(second), (first + second) / 2
        next_value = lower.where(extras.is_pessimistic, mean)  # and elsewhere the mean
        return batch.reward + batch.discount * next_value.clamp(*batch.value_bounds)

    def losses(self, weights: "Tensor", batch: Batch, target: "Tensor") -> Iterator[Loss]:
        first, second = self._critics(weights, batch.obs, batch.action)
        yield Loss(self._huber(first - target) + self._huber(second - target), first)
        yield self._actors_loss(weights, batch)

    def _critics(self, weights: "Tensor", obs: "Tensor", action: "Tensor") -> list["Tensor"]:
        _, *critics = self.network.parts(weights)
        return [self.network.value(critic, obs, action).float() for critic in critics]

    def _huber(self, error: "Tensor") -> "Tensor":
        """Half the square, but linear beyond a point, so that a few large errors do not rule."""
        clipped = error.clamp(-self.huber_threshold, self.huber_threshold)
        return clipped * (error - clipped / 2)

    def _actors_loss(self, weights: "Tensor", batch: Batch) -> Loss:
        """For every second row, which halves its cost. The critic gets no gradient from it."""
        extras = Extras(*(extra[:, ::2] for extra in batch.extras))
        obs, logged_action = batch.obs[:, ::2], batch.action[:, ::2]
        actor, critic, _ = self.network.parts(weights)
        output = self.network.actor.apply(actor, obs).float()
        action = output.tanh()
        noisy = (action + extras.actor_noise).clamp(-1, 1)
        noisy = action + (noisy - action).detach()  # so that a clipped one has a gradient too
        value = self.network.value(critic.detach(), obs, noisy).float()
        saturation = output.square().sum(2) / 2
        distance = (action - logged_action).square().sum(2) / 2
        penalty = self.saturation_cost * saturation + self.cloning_weight * distance
        return Loss(extras.sensitivity * penalty - value, value)

    def extras(self, context: FitContext) -> tuple[np.ndarray, ...]:
        shape = context.batch_size, context.buffer.rows.action.shape[2]
        purpose, iteration = Purpose.TARGET_NOISE, context.iteration
        streams = [seeding.generator(seed, purpose, iteration) for seed in context.seeds]
        normal = np.stack([rng.standard_normal(shape, np.float32) for rng in streams])
        normal = normal.clip(-NOISE_LIMIT, NOISE_LIMIT)
        # The same draws serve a whole iteration, so their mean would pull the actor aside.
        centred = normal - normal[:, ::2].mean(1, keepdims=True)
        discounts = (context.buffer.of_seed(position).discount for position in context.positions)
        is_pessimistic = np.array(
            [self.is_always_pessimistic or not discount.all() for discount in discounts]
        )
        return Extras(
            target_noise=np.float32(2 * self.target_noise) * normal,  # an action's range is 2
            actor_noise=np.float32(2 * self.actor_noise) * centred,
            sensitivity=self._sensitivity(context)[:, None].repeat(context.batch_size, 1),
            is_pessimistic=is_pessimistic[:, None].repeat(context.batch_size, 1),
        )

    def _sensitivity(self, context: FitContext) -> np.ndarray:
        """[seeds]: how much the first critic's value changes with one actuator, on average."""
        size = context.buffer.size(context.positions[0])
        numbers = np.linspace(0, size - 1, NUDGED_ROWS).astype(int)
        rows = context.buffer.take(context.positions, numbers)
        params = context.params.take(context.positions)
        critic, obs = self.network.parts(params.weights)[1], params.scale(rows.obs)
        actuators = rows.action.shape[2]
        each_in_turn = np.arange(NUDGED_ROWS)[:, None] % actuators
        nudge = np.where(each_in_turn == np.arange(actuators), NUDGE, 0).astype(np.float32)
        with machine.one_blas_thread():
            more = self.network.value(critic, obs, rows.action + nudge)
            less = self.network.value(critic, obs, rows.action - nudge)
        return np.abs(more - less).mean(1) / (2 * NUDGE)

    def best(self, weights: np.ndarray, outputs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return outputs

    # The rest is for building it, saving it and reading its values. See `Method`.

    advantage = 0.0
    terms: ClassVar[tuple[LossTerm, ...]] = (
        LossTerm("train/critic_loss", timer="critics"),
        LossTerm("train/actor_loss", timer="actor", stride=2),
    )
    restarts: ClassVar[bool] = False
    fixed_value_offset: ClassVar[float | None] = None

    @property
    def slowed(self) -> tuple[int, float]:
        return self.network.actor.size, self.actor_rate

    @classmethod
    def build(cls, config: Config, spaces: Spaces) -> Self:
        if config.actions != "continuous":
            raise InputError(f"{cls.__name__} needs continuous actions. Set actions=continuous.")
        fit, clones = config.fit, config.data.support and not config.collect.steps
        return cls(
            ActorAndCritics.build(config, spaces),
            huber_threshold=fit.huber * fit.value_range if fit.huber else math.inf,
            cloning_weight=CLONING_WEIGHT if clones else 0.0,
            target_noise=fit.target_noise,
            actor_rate=fit.actor_rate,
            actor_noise=fit.actor_noise,
            saturation_cost=fit.saturation,
            is_always_pessimistic=fit.pessimism == "always",
        )

    @classmethod
    def read_from(cls, layout: Json, advantage: float, trust: Trust) -> Self:
        return cls(ActorAndCritics.read_from(layout, trust))

    def value_of(
        self, params: Params, states: np.ndarray, actions: np.ndarray, allowed: np.ndarray
    ) -> np.ndarray:
        _, *critics = self.network.parts(params.weights)
        scaled = params.scale(states[None])
        values = [self.network.value(critic, scaled, actions[None]) for critic in critics]
        return params.to_returns(np.mean(values, 0))[0].clip(*params.value_bounds[0])
