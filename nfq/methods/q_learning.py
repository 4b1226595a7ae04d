"""Neural fitted Q-iteration, for actions that can be listed. Start reading here.

The reference engine runs this file as it stands, and the fused one its target and loss. On a CPU
the default is `engines/compiled/q_learning_loop.py`, which tests hold to it: an edit here alone
does not change a default run.

Unlike plain DQN, by default a row spans up to 3 steps, values are scaled and clipped, the target
network copies a moving average of the weights, and `advantage` is 0.7.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from nfq.base.archive import Json
from nfq.base.errors import InputError
from nfq.config import Config
from nfq.methods.method import Batch, FitContext, Frozen, LearningRule, Loss, LossTerm, Optimizer
from nfq.networks.build import build_network, read_network, usual_initialisation
from nfq.networks.module_source import Trust
from nfq.networks.network import Network, Params, forward_one
from nfq.spaces.observations import Spaces

if TYPE_CHECKING:
    from torch import Tensor


def k_loop(
    method: LearningRule,
    weights: "Tensor",
    optimizer: Optimizer,
    k: int,
    freeze: Callable[[], Frozen],
    minibatches: Callable[[], Iterator[Batch]],
) -> None:
    """One iteration's fit: k times, freeze a target network and regress on its targets."""
    for _ in range(k):
        frozen = freeze()
        for batch in minibatches():
            target = method.target(frozen, batch)
            optimizer.zero_grad()
            for loss in method.losses(weights, batch, target):
                loss.per_row.mean().backward()
            optimizer.step()


@dataclass
class QLearning:
    network: Network  # from a state to a value for each action
    advantage: float

    def target(self, frozen: Frozen, batch: Batch) -> "Tensor":
        """r + gamma^n * max over a' of Q(s', a'), for a row of n steps."""
        next_q = self.network.apply(frozen.target, batch.next_obs)
        next_value = only_allowed(next_q, batch.next_mask).amax(2)
        return batch.reward + batch.discount * next_value.clamp(*batch.value_bounds)

    def losses(self, weights: "Tensor", batch: Batch, target: "Tensor") -> Iterator[Loss]:
        q = self.network.apply(weights, batch.obs).float()
        yield self.squared_error(q, batch, target)

    def squared_error(self, q: "Tensor", batch: Batch, target: "Tensor") -> Loss:
        """(Q(s, a) - target)^2 / 2."""
        q_taken = of_action(q, batch.action)
        if self.advantage:
            # Advantage learning (Bellemare et al., 2016) widens the gap below the best action.
            gap = only_allowed(q.detach(), batch.mask).amax(2) - q_taken.detach()
            target = target - self.advantage * gap
        return Loss((q_taken - target).square() / 2, q_taken)

    def best(self, weights: np.ndarray, outputs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return (np.where(mask, outputs, -np.inf) if mask.size else outputs).argmax(2)

    # The rest is for building it, saving it and reading its values. See `Method`.

    slowed = 0, 1.0
    terms: ClassVar[tuple[LossTerm, ...]] = (LossTerm("train/loss"),)
    restarts: ClassVar[bool] = False
    fixed_value_offset: ClassVar[float | None] = None

    @classmethod
    def build(cls, config: Config, spaces: Spaces) -> Self:
        if config.actions != "discrete":
            raise InputError(f"{cls.__name__} needs discrete actions. Set actions=discrete.")
        network = build_network(config.net, spaces, spaces.head.width, usual_initialisation(config))
        return cls(network, config.fit.advantage)

    @classmethod
    def read_from(cls, layout: Json, advantage: float, trust: Trust) -> Self:
        return cls(read_network(layout, trust), advantage)

    def extras(self, context: FitContext) -> tuple[np.ndarray, ...]:
        return ()

    def value_of(
        self, params: Params, states: np.ndarray, actions: np.ndarray, allowed: np.ndarray
    ) -> np.ndarray:
        """`actions` is [N], or [N, any number]."""
        q = forward_one(self.network, params, states)
        best = q.max(1, keepdims=True, where=allowed if allowed.size else True, initial=-np.inf)
        # A value that has drifted past what the rewards allow is brought back, gaps intact.
        value = params.to_returns(best).clip(*params.value_bounds[0])
        gaps = np.take_along_axis(q, actions.reshape(len(q), -1), 1) - best
        return (value + gap_scale(params, self.advantage) * gaps).reshape(actions.shape)


def of_action(q: "Tensor", action: "Tensor") -> "Tensor":
    """[P, N, actions] -> [P, N]."""
    return q.gather(2, action[..., None])[..., 0]


def only_allowed(q: "Tensor", mask: "Tensor") -> "Tensor":
    return q.masked_fill(~mask, -np.inf) if mask.numel() else q


def gap_scale(params: Params, advantage: float) -> np.float32:
    """Advantage learning widened each gap below the best action by 1 / (1 - advantage)."""
    return np.float32(params.value_scale[0] * (1 - advantage))
