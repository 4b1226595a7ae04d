"""What every engine is given, and what it gives back."""

import math
import threading
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from nfq.base import seeding
from nfq.base.archive import Arrays
from nfq.base.seeding import Purpose
from nfq.base.stopwatch import Stopwatch
from nfq.config import Config
from nfq.methods.method import Method
from nfq.networks.network import Network, Params, unbounded
from nfq.replay.buffer import Buffer
from nfq.spaces.observations import Spaces

# torch.optim's defaults, which the hand-written optimizers must share with the reference.
ADAM_BETAS = (0.9, 0.999)
RMSPROP_DECAY = 0.99
RPROP_FACTORS = (0.5, 1.2)
RPROP_STEPS = (1e-6, 50.0)
EPSILON = 1e-8

BATCH_BLOCK = 32  # rows. The kernels take as long for fewer.


class Statistics(NamedTuple):
    """Of a fit's last step, in the network's units. Each array is [seeds]."""

    losses: dict[str, np.ndarray]  # by their metrics' names
    q_mean: np.ndarray
    q_min: np.ndarray
    q_max: np.ndarray

    @classmethod
    def of_table(cls, table: np.ndarray, method: Method) -> "Statistics":
        """An engine gives one array, since that is what a kernel or a CUDA graph can return."""
        q_mean, q_min, q_max, *losses = table.T
        metrics = (term.metric for term in method.terms)
        return cls(dict(zip(metrics, losses, strict=True)), q_mean, q_min, q_max)


class Learner(NamedTuple):
    """All that a fit changes. It belongs to no engine, so a run can move between them."""

    params: Params
    average: np.ndarray  # [P, size], the moving average of the weights
    # [P, 2, size]. Adam: both moments. RMSprop: unused, and the mean square.
    # Rprop: the last gradient, and the step sizes.
    moments: np.ndarray

    @classmethod
    def initial(cls, config: Config, method: Method, spaces: Spaces) -> "Learner":
        count, network = config.num_seeds, method.network
        seeds = range(config.seed, config.seed + count)
        streams = [seeding.generator(seed, Purpose.WEIGHTS) for seed in seeds]
        params = Params(
            weights=np.stack([network.initial_weights(rng) for rng in streams]),
            obs_mean=np.zeros((count, spaces.features), np.float32),
            obs_gain=np.ones((count, spaces.features), np.float32),
            value_offset=np.full(count, method.fixed_value_offset or 0, np.float32),
            value_scale=np.ones(count, np.float32),
            value_bounds=unbounded(count),
        )
        moments = np.tile(initial_moments(config, network), (count, 1, 1))
        return cls(params, params.weights.copy(), moments)

    def state(self) -> Arrays:
        own = {"learner/average": self.average, "learner/moments": self.moments}
        return own | self.params.named("nets/")


def initial_moments(config: Config, network: Network) -> np.ndarray:
    moments = np.zeros((2, network.size), np.float32)
    if config.optimizer.name == "rprop":
        moments[1] = config.optimizer.lr
    return moments


class Setup(NamedTuple):
    """What an engine works on for a whole run. It reads the buffer, and updates the learner."""

    config: Config
    method: Method
    learner: Learner
    buffer: Buffer
    threads: int
    watch: Stopwatch

    @property
    def has_averaged_target(self) -> bool:
        fit = self.config.fit
        return fit.target == "average" and fit.average > 0 and not self.method.restarts


@dataclass(frozen=True)
class Job:
    """One iteration's fit, for seeds that have all come equally far."""

    config: Config
    positions: np.ndarray  # on the seed axis
    size: int  # rows in each one's buffer
    iteration: int  # those done before this one
    bounds: np.ndarray  # [P, 2], what a next state's value is clipped to, in the networks' units
    newest: int = 0  # the number of the row that was added last
    kept: int = 0  # rows before the ring, which count as the oldest
    extras: tuple[np.ndarray, ...] = ()  # the method's, each [P, batch_size, ...]
    # Set while a simulator keeps a core busy beside the fit. It must not change the result.
    simulating: threading.Event = field(default_factory=threading.Event)

    @property
    def steps(self) -> int:
        return self.config.fit.steps

    @property
    def steps_before(self) -> int:
        return self.iteration * self.steps

    @property
    def lr_factor(self) -> float:
        """Falls from 1 as gradient steps add up. It slows both the optimizer and the average."""
        return 1 / (1 + self.steps_before / (self.config.fit.anneal_steps or math.inf))

    @property
    def lr(self) -> float:
        return self.config.optimizer.lr * self.lr_factor

    @property
    def keep(self) -> float:
        """What weight decay leaves of a weight in one step."""
        return max(1 - self.lr * self.config.optimizer.weight_decay, 0)

    @property
    def ema_rate(self) -> float:
        """The share of the new weights in their moving average."""
        if not self.config.fit.average:
            return 1
        return (1 - self.config.fit.average) * self.lr_factor

    @property
    def batch_size(self) -> int:
        fit = self.config.fit
        largest = min(self.size, fit.largest_batch)
        if fit.batch_share == 1:
            return largest
        blocks = max(int(fit.batch_share * self.size) // BATCH_BLOCK, 1)
        return min(largest, blocks * BATCH_BLOCK)

    @property
    def is_full_batch(self) -> bool:
        return self.batch_size == self.size

    def new_weights(self, network: Network, position: int, step: int) -> np.ndarray:
        """For a method that restarts."""
        counter = 1 + self.steps_before + step
        rng = seeding.generator(self.config.seed + position, Purpose.WEIGHTS, counter)
        return network.initial_weights(rng)

    def minibatches(self, position: int) -> np.ndarray:
        """[steps, batch_size] row numbers, or [1, size] where every step takes them all."""
        if self.is_full_batch:
            return np.arange(self.size, dtype=np.int32)[None]
        rng = seeding.generator(self.config.seed + position, Purpose.MINIBATCH, self.iteration)
        shape, recency = (self.steps, self.batch_size), self.config.fit.recency
        if recency == 1:
            return rng.integers(self.size, size=shape, dtype=np.int32)
        ages = (self.size * rng.random(shape) ** recency).astype(np.int32)
        return self._rows_of_age(ages)

    def _rows_of_age(self, ages: np.ndarray) -> np.ndarray:
        """Age 0 is the ring's newest row. The kept rows come after its oldest."""
        ring = self.size - self.kept
        in_ring = self.kept + (self.newest - self.kept - ages) % max(ring, 1)
        return np.where(ages < ring, in_ring, self.size - 1 - ages)


class Engine(Protocol):
    @property
    def stopping(self) -> threading.Event | None:
        """Ends a fit early. Only an engine that has one can fit in the background."""

    def __init__(self, setup: Setup) -> None: ...

    @staticmethod
    def useful_threads(config: Config, network: Network, batch_size: int) -> int:
        """How many threads a fit can keep busy."""

    def fit(self, job: Job) -> np.ndarray:
        """Run the k-loop. Returns the table that `Statistics.of_table` reads."""
