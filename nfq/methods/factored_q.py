"""Q-learning for an action of several parts, without listing their combinations.

    Q(s, a) = V(s) + the sum over parts i of A_i(s, a_1 ... a_i)

Each advantage A_i is a score less the part's highest one, as in a dueling network (Wang et al.,
2016). So V is the highest value, and the best action comes from taking each part's highest score in
turn. Since a part's scores depend on the parts before it, they may interact in any way.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from nfq.base.archive import Json
from nfq.base.errors import InputError
from nfq.config import Config
from nfq.methods.method import Batch, FitContext, Frozen, Loss, LossTerm
from nfq.methods.q_learning import gap_scale
from nfq.networks.autoregressive import Autoregressive
from nfq.networks.module_source import Trust
from nfq.networks.network import Params, forward_one
from nfq.replay.rows import NO_MASK
from nfq.spaces.factored import Factored
from nfq.spaces.observations import Spaces

if TYPE_CHECKING:
    from torch import Tensor

# Of a loss that keeps barred scores below the highest allowed one. Nothing else would train them,
# and `Policy.value` is given no mask. It is small, so that it yields where rows show otherwise.
BARRED_WEIGHT = 0.02


@dataclass
class FactoredQ:
    network: Autoregressive
    advantage: float

    def target(self, frozen: Frozen, batch: Batch) -> "Tensor":
        sums = self.network.apply(frozen.target, batch.next_obs)
        next_value = self.network.value(frozen.target, sums)
        return batch.reward + batch.discount * next_value.clamp(*batch.value_bounds)

    def losses(self, weights: "Tensor", batch: Batch, target: "Tensor") -> Iterator[Loss]:
        sums = self.network.apply(weights, batch.obs)
        value = self.network.value(weights, sums).float()
        q, barred = value, 0 * target
        for at, (part, scores) in enumerate(self.network.scores(weights, sums, batch.action)):
            scores = scores.float()
            highest = part.highest(scores, batch.mask)
            q = q + (scores * part.features(batch.action[..., at])).sum(2) - highest
            if part.allowed(batch.mask) is not None:
                barred = barred + (scores - highest.detach()[..., None]).relu().square().sum(2)
        target = target - self.advantage * (value - q).detach()
        yield Loss(((q - target).square() + BARRED_WEIGHT * barred) / 2, q)

    def best(self, weights: np.ndarray, outputs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        action = np.zeros((*outputs.shape[:2], len(self.network.parts)), np.float32)
        for at, (part, scores) in enumerate(self.network.scores(weights, outputs, action)):
            action[..., at] = part.best(scores, mask)
        return action

    # The rest is for building it, saving it and reading its values. See `Method`.

    slowed = 0, 1.0
    terms: ClassVar[tuple[LossTerm, ...]] = (LossTerm("train/loss"),)
    restarts: ClassVar[bool] = False
    fixed_value_offset: ClassVar[float | None] = None

    @classmethod
    def build(cls, config: Config, spaces: Spaces) -> Self:
        head = spaces.head
        if not isinstance(head, Factored):
            raise InputError(f"{cls.__name__} needs actions=factored.")
        if not config.net.hidden:
            raise InputError("Factored actions need a hidden layer. Leave out net.hidden=[].")
        network = Autoregressive.build(config, spaces, head.sizes, head.amounts.width)
        return cls(network, config.fit.advantage)

    @classmethod
    def read_from(cls, layout: Json, advantage: float, trust: Trust) -> Self:
        return cls(Autoregressive.read_from(layout, trust), advantage)

    def extras(self, context: FitContext) -> tuple[np.ndarray, ...]:
        return ()

    def value_of(
        self, params: Params, states: np.ndarray, actions: np.ndarray, allowed: np.ndarray
    ) -> np.ndarray:
        """`actions` is [N, parts], or [N, any number, parts]."""
        action = actions.reshape(1, -1, actions.shape[-1])
        sums = forward_one(self.network, params, states)
        sums = sums.repeat(action.shape[1] // len(states), 0)[None]
        value = params.to_returns(self.network.value(params.weights, sums))
        value = value.clip(*params.value_bounds[0])
        for at, (part, scores) in enumerate(self.network.scores(params.weights, sums, action)):
            taken = (scores * part.features(action[..., at])).sum(2)
            value += gap_scale(params, self.advantage) * (taken - part.highest(scores, NO_MASK))
        return value.reshape(actions.shape[:-1])
