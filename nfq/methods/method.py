"""What a method of learning is. Tensors begin with [P, N]: seeds, then rows.

A method's file does not import torch, so that its policies load without it.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from nfq.base.archive import Json
from nfq.config import Config
from nfq.networks.module_source import Trust
from nfq.networks.network import Greedy, Network, Params, forward
from nfq.replay.buffer import Buffer
from nfq.spaces.observations import Spaces

if TYPE_CHECKING:
    from torch import Tensor


class Batch(NamedTuple):
    """Rows of the buffer, in the network's units."""

    obs: "Tensor"
    action: "Tensor"
    reward: "Tensor"
    next_obs: "Tensor"
    discount: "Tensor"  # gamma ** steps, or 0 where the episode terminated
    mask: "Tensor"  # the allowed actions, or [P, N, 0] where all are
    next_mask: "Tensor"
    value_bounds: "tuple[Tensor, Tensor]"  # each [P, 1], the least and most that rewards allow
    extras: "tuple[Tensor, ...]"  # those of `Method.extras`


class Frozen(NamedTuple):
    """Copies of the weights [P, size], which stay as they are for fit.steps_per_target steps."""

    target: "Tensor"  # the target network's: the moving average, unless fit.target=current
    latest: "Tensor"  # for methods such as Double Q-learning


class Loss(NamedTuple):
    per_row: "Tensor"
    q: "Tensor"  # the values that it was worked out from


class LossTerm(NamedTuple):
    metric: str
    timer: str | None = None  # with profile=true
    stride: int = 1  # it takes every row, or with 2 every second one


class FitContext(NamedTuple):
    """An iteration's fit, before it begins."""

    params: Params  # of all seeds
    buffer: Buffer
    positions: np.ndarray  # of those that take part
    seeds: np.ndarray  # their values, for random streams
    iteration: int
    batch_size: int


class LearningRule(Protocol):
    """The part of a method that the k-loop calls."""

    def target(self, frozen: Frozen, batch: Batch) -> "Tensor":
        """What each row's value is fitted to."""

    def losses(self, weights: "Tensor", batch: Batch, target: "Tensor") -> Iterator[Loss]:
        """One for each of `terms`. The engine follows the gradient of each one's mean."""


class Optimizer(Protocol):
    def zero_grad(self) -> None: ...

    def step(self) -> None: ...


class Method(LearningRule, Protocol):
    advantage: float  # the share of advantage learning, which widens the gaps between values
    terms: ClassVar[tuple[LossTerm, ...]]
    restarts: ClassVar[bool]  # a new network fits each set of targets
    fixed_value_offset: ClassVar[float | None]  # set where the outputs have a range of their own

    @property
    def network(self) -> Network:
        """All that is trained."""

    @property
    def slowed(self) -> tuple[int, float]:
        """(count, share): the first weights, such as an actor's, take that share of each step."""

    @classmethod
    def build(cls, config: Config, spaces: Spaces) -> Self: ...

    @classmethod
    def read_from(cls, layout: Json, advantage: float, trust: Trust) -> Self:
        """For acting. `layout` is what its network described."""

    def best(self, weights: np.ndarray, outputs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """The best actions [P, N, ...], as rows hold them, from the network's outputs.

        The mask is [P, N, width]. One whose last axis is empty allows all.
        """

    def extras(self, context: FitContext) -> tuple[np.ndarray, ...]:
        """Arrays [seeds that take part, batch_size, ...], which every minibatch of a fit gets."""

    def value_of(
        self, params: Params, states: np.ndarray, actions: np.ndarray, allowed: np.ndarray
    ) -> np.ndarray:
        """[N] discounted returns in the rewards' units, by a stack of one network."""


def numpy_greedy(method: Method, params: Params, width: int) -> Greedy:
    """For any method. Each network of the stack acts for `width` owners."""
    count = len(params.weights)
    states = np.zeros((count, width, params.obs_mean.shape[1]), np.float32)

    def greedy(owners: np.ndarray, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        places = np.divmod(owners, width)
        masks = np.ones((count, width, mask.shape[-1]), bool)
        states[places], masks[places] = obs, mask
        outputs = forward(method.network, params, states)
        return method.best(params.weights, outputs, masks)[places]

    return greedy
