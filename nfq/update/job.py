"""What every engine is given, and what it gives back."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from nfq import seeding
from nfq.buffer import Buffer, Rows
from nfq.config import Config
from nfq.network import Layout, Nets, unbounded
from nfq.stopwatch import Stopwatch

# torch.optim's defaults, which the hand-written optimizers must share with the reference.
ADAM_BETAS = (0.9, 0.999)
RMSPROP_DECAY = 0.99
RPROP_FACTORS = (0.5, 1.2)
RPROP_STEPS = (1e-6, 50.0)
EPSILON = 1e-8

# Scaled values start near their baseline, but not on it, where every action would tie.
FIRST_OUTPUT = 0.05

STATISTICS = ("loss", "q_mean", "q_min", "q_max")


class Learner(NamedTuple):
    """All that a fit changes. It belongs to no engine, so a run can move between them."""

    nets: Nets
    average: np.ndarray  # [P, size], the moving average of the weights
    # [P, 2, size]. Adam: both moments. RMSprop: unused, and the mean square.
    # Rprop: the last gradient, and the step sizes.
    moments: np.ndarray

    @classmethod
    def initial(cls, config: Config, layout: Layout) -> "Learner":
        count = config.num_seeds
        streams = (
            seeding.generator(config.seed + p, seeding.Purpose.WEIGHTS) for p in range(count)
        )
        weights = np.stack([layout.initial_weights(rng) for rng in streams])
        if config.fit.scale and not layout.paper:
            for view in layout.layers(weights)[-1]:
                view *= FIRST_OUTPUT
        inputs = np.ones((count, layout.features), np.float32)
        # The paper's sigmoid stands for minus a cost between 0 and 1.
        offset = np.full(count, -1 if layout.paper else 0, np.float32)
        nets = Nets(weights, 0 * inputs, inputs, offset, np.ones_like(offset), unbounded(count))
        return cls(nets, weights.copy(), np.tile(first_moments(config, layout), (count, 1, 1)))


def first_moments(config: Config, layout: Layout) -> np.ndarray:
    moments = np.zeros((2, layout.size), np.float32)
    if config.optimizer.name == "rprop":
        moments[1] = config.optimizer.lr
    return moments


@dataclass(frozen=True)
class Job:
    """One iteration's fit, for seeds that have all come equally far."""

    config: Config
    seeds: np.ndarray  # positions on the seed axis
    size: int  # rows in each one's buffer
    iteration: int  # those done before this one
    bounds: np.ndarray  # [P, 2], what a next state's value is clipped to, in the networks' units

    @property
    def steps(self) -> int:
        return self.config.fit.k * self.config.fit.steps_per_target

    @property
    def steps_before(self) -> int:
        return self.iteration * self.steps

    @property
    def pace(self) -> float:
        """Falls from 1 as gradient steps add up. It slows both the optimizer and the average."""
        return 1 / (1 + self.steps_before / (self.config.fit.anneal_steps or np.inf))

    @property
    def lr(self) -> float:
        assert self.config.optimizer.lr is not None
        return self.config.optimizer.lr * self.pace

    @property
    def keep(self) -> float:
        """What weight decay leaves of a weight in one step."""
        return max(1 - self.lr * (self.config.optimizer.weight_decay or 0), 0)

    @property
    def blend(self) -> float:
        """The share of the new weights in their moving average."""
        return (1 - self.config.fit.average) * self.pace if self.config.fit.average else 1

    @property
    def whole(self) -> bool:
        """Whether each step takes every row."""
        return self.batch == self.size

    @property
    def batch(self) -> int:
        return batch_rows(self.config, self.size)

    def new_network(self, layout: Layout, seed: int, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Weights and moments for net.paper, where a new network fits each set of targets.

        One that trains on under Rprop reaches weights of 100,000, and its sigmoids stick.
        """
        counter = 1 + self.steps_before + step
        rng = seeding.generator(self.config.seed + seed, seeding.Purpose.WEIGHTS, counter)
        return layout.initial_weights(rng), first_moments(self.config, layout)

    def minibatches(self, seed: int) -> np.ndarray:
        """[steps, batch] row numbers, or [1, size] where every step takes them all."""
        if self.whole:
            return np.arange(self.size, dtype=np.int32)[None]
        rng = seeding.generator(self.config.seed + seed, seeding.Purpose.MINIBATCH, self.iteration)
        return rng.integers(self.size, size=(self.steps, self.batch), dtype=np.int32)


def batch_rows(config: Config, size: int) -> int:
    return min(size, int(config.fit.batch_size or size))


def shared_rows(data: Rows, size: int) -> np.ndarray:
    """[..., size]: whether a row's next state is the next row's state, as within an episode."""
    shared = np.zeros(data.discount[..., :size].shape, bool)
    shared[..., :-1] = True
    for later, now in (data.next_obs, data.obs), (data.next_mask, data.mask):
        shared[..., :-1] &= (later[..., : size - 1, :] == now[..., 1:size, :]).all(-1)
    return shared


class Engine(Protocol):
    def __init__(
        self, config: Config, layout: Layout, learner: Learner, buffer: Buffer, watch: Stopwatch
    ) -> None:
        """The engine reads the buffer and updates the learner in place."""

    def fit(self, job: Job) -> np.ndarray:
        """Run the k-loop. Returns [seeds, STATISTICS] of the last step, in the network's units."""
