"""What every engine is given, and what it gives back."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from nfq.base import seeding
from nfq.base.seeding import Purpose
from nfq.base.stopwatch import Stopwatch
from nfq.config import Settings
from nfq.networks.network import Network, Params, unbounded
from nfq.replay.buffer import Buffer
from nfq.spaces.actions import Head
from nfq.spaces.observations import Spaces

# torch.optim's defaults, which the hand-written optimizers must share with the reference.
ADAM_BETAS = (0.9, 0.999)
RMSPROP_DECAY = 0.99
RPROP_FACTORS = (0.5, 1.2)
RPROP_STEPS = (1e-6, 50.0)
EPSILON = 1e-8

BATCH_BLOCK = 32  # rows. The kernels take as long for fewer.

# The actor's loss adds this much of half the squared input of its tanh, in units of the critic's
# slope. A saturated tanh passes on no gradient, so without it an action can stick at a bound.
SATURATION_COST = 0.01

NOISE_LIMIT = 2.5  # standard deviations

# The columns of what a fit returns. The actor's loss follows the STATISTICS, where there is one.
LOSS, Q_MEAN, Q_MIN, Q_MAX, ACTOR_LOSS = range(5)
STATISTICS = 4


class Learner(NamedTuple):
    """All that a fit changes. It belongs to no engine, so a run can move between them."""

    params: Params
    average: np.ndarray  # [P, size], the moving average of the weights
    # [P, 2, size]. Adam: both moments. RMSprop: unused, and the mean square.
    # Rprop: the last gradient, and the step sizes.
    moments: np.ndarray

    @classmethod
    def initial(cls, settings: Settings, network: Network, spaces: Spaces) -> "Learner":
        count = settings.num_seeds
        seeds = range(settings.seed, settings.seed + count)
        streams = [seeding.generator(seed, Purpose.WEIGHTS) for seed in seeds]
        params = Params(
            weights=np.stack([network.initial_weights(rng) for rng in streams]),
            obs_mean=np.zeros((count, spaces.features), np.float32),
            obs_gain=np.ones((count, spaces.features), np.float32),
            # A sigmoid stands for minus a cost between 0 and 1.
            value_offset=np.full(count, -1 if settings.net.sigmoid_output else 0, np.float32),
            value_scale=np.ones(count, np.float32),
            value_bounds=unbounded(count),
        )
        moments = np.tile(initial_moments(settings, network), (count, 1, 1))
        return cls(params, params.weights.copy(), moments)


def initial_moments(settings: Settings, network: Network) -> np.ndarray:
    moments = np.zeros((2, network.size), np.float32)
    if settings.optimizer.name == "rprop":
        moments[1] = settings.optimizer.lr
    return moments


class Setup(NamedTuple):
    """What an engine works on for a whole run. It reads the buffer, and updates the learner."""

    settings: Settings
    network: Network
    head: Head
    learner: Learner
    buffer: Buffer
    threads: int
    watch: Stopwatch


@dataclass(frozen=True)
class Job:
    """One iteration's fit, for seeds that have all come equally far."""

    settings: Settings
    positions: np.ndarray  # on the seed axis
    size: int  # rows in each one's buffer
    iteration: int  # those done before this one
    bounds: np.ndarray  # [P, 2], what a next state's value is clipped to, in the networks' units
    slopes: np.ndarray  # [P], those of `ActorCritic.slope`; 0 where there is no actor
    newest: int = 0  # the number of the row that was added last
    kept: int = 0  # rows before the ring, which count as the oldest

    @property
    def steps(self) -> int:
        return self.settings.fit.steps

    @property
    def steps_before(self) -> int:
        return self.iteration * self.steps

    @property
    def lr_factor(self) -> float:
        """Falls from 1 as gradient steps add up. It slows both the optimizer and the average."""
        return 1 / (1 + self.steps_before / self.settings.fit.anneal_steps)

    @property
    def lr(self) -> float:
        return self.settings.optimizer.lr * self.lr_factor

    @property
    def keep(self) -> float:
        """What weight decay leaves of a weight in one step."""
        return max(1 - self.lr * self.settings.optimizer.weight_decay, 0)

    @property
    def ema_rate(self) -> float:
        """The share of the new weights in their moving average."""
        if not self.settings.fit.average:
            return 1
        return (1 - self.settings.fit.average) * self.lr_factor

    @property
    def batch_size(self) -> int:
        fit = self.settings.fit
        largest = min(self.size, fit.batch_size)
        if fit.batch_share == 1:
            return largest
        blocks = max(int(fit.batch_share * self.size) // BATCH_BLOCK, 1)
        return min(largest, blocks * BATCH_BLOCK)

    @property
    def is_full_batch(self) -> bool:
        return self.batch_size == self.size

    def new_weights(self, network: Network, position: int, step: int) -> np.ndarray:
        """For runs in which a new network fits each set of targets.

        One that trains on under Rprop reaches weights of 100,000, and its sigmoids stick.
        """
        counter = 1 + self.steps_before + step
        rng = seeding.generator(self.settings.seed + position, Purpose.WEIGHTS, counter)
        return network.initial_weights(rng)

    def minibatches(self, position: int) -> np.ndarray:
        """[steps, batch_size] row numbers, or [1, size] where every step takes them all."""
        if self.is_full_batch:
            return np.arange(self.size, dtype=np.int32)[None]
        rng = seeding.generator(self.settings.seed + position, Purpose.MINIBATCH, self.iteration)
        shape, recency = (self.steps, self.batch_size), self.settings.fit.recency
        if recency == 1:
            return rng.integers(self.size, size=shape, dtype=np.int32)
        ages = (self.size * rng.random(shape) ** recency).astype(np.int32)
        ring = self.size - self.kept
        in_ring = self.kept + (self.newest - self.kept - ages) % max(ring, 1)
        return np.where(ages < ring, in_ring, self.size - 1 - ages)

    def target_noise(self, position: int, actuators: int) -> np.ndarray:
        """[batch_size, actuators], for the next action in each place of a minibatch."""
        seed, shape = self.settings.seed + position, (self.batch_size, actuators)
        rng = seeding.generator(seed, Purpose.TARGET_NOISE, self.iteration)
        normal = rng.standard_normal(shape, np.float32).clip(-NOISE_LIMIT, NOISE_LIMIT)
        return np.float32(2 * self.settings.fit.target_noise) * normal  # an action's range is 2


class Engine(Protocol):
    def __init__(self, setup: Setup) -> None: ...

    @staticmethod
    def useful_threads(settings: Settings, network: Network, batch_size: int) -> int:
        """How many threads a fit can keep busy."""

    def fit(self, job: Job) -> np.ndarray:
        """Run the k-loop. Returns [seeds, STATISTICS] of the last step, in the network's units."""
