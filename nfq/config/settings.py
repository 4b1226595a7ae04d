"""A resolved config: frozen, and with no nulls. docs/keys.md explains the fields that are keys.

"Never" and "no limit" are infinity. "auto" is left only where the machine or the data decide.
"""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

Auto = Literal["auto"]
# How the first weights are drawn: see `Dense.initial_weights`.
Initialisation = Literal["fan_in", "small_output", "fixed"]

WHOLE_BUFFER = sys.maxsize


@dataclass(frozen=True)
class NetSettings:
    hidden: tuple[int, ...]
    activation: str
    shrink: float
    action_is_input: bool
    sigmoid_output: bool
    layer_norm: bool
    initialisation: Initialisation
    conv: tuple[tuple[int, int, int], ...] | Auto  # empty for a dense network
    module: str | Callable[[tuple[int, ...], int], object] | None  # replaces all the layers


@dataclass(frozen=True)
class OptimizerSettings:
    name: str
    lr: float
    weight_decay: float


@dataclass(frozen=True)
class FitSettings:
    k: int
    steps_per_target: int
    batch_size: int
    gamma: float
    engine: str
    scale_inputs: bool
    scale_values: bool
    value_range: float
    slack: float
    average: float
    anneal_steps: float
    advantage: float
    n_step: int
    n_step_from: int
    hint_rows: int
    cuda_graph: bool
    new_network_for_each_target: bool
    averaged_target: bool
    cut_returns: bool
    batch_share: float
    recency: float
    huber: float
    actor_rate: float
    target_noise: float
    pull: float  # of an actor towards the logged actions
    precision: str

    @property
    def largest_slope(self) -> float:
        """Of a critic's loss, in the network's units."""
        return self.huber * self.value_range if self.huber else math.inf

    @property
    def steps(self) -> int:
        """Gradient steps in an iteration."""
        return self.k * self.steps_per_target


@dataclass(frozen=True)
class CollectSettings:
    steps: int
    num_envs: int
    epsilon: float
    epsilon_steps: int
    max_epsilon: float
    random_steps: int
    hold: int
    search: int
    workers: int | Auto
    timeout: float
    single: bool


@dataclass(frozen=True)
class EvalSettings:
    every: int | Auto  # auto: as often as the budget of evaluation steps allows
    episodes: int
    adapts_episodes: bool  # to the budget, rather than always playing `episodes`
    max_steps: int  # the environment's own time limit, if it has one


@dataclass(frozen=True)
class StopSettings:
    iterations: float  # what stop.iterations and stop.steps allow
    steps: int  # 0 where they set no limit
    seconds: float
    solved: bool
    threshold: float
    is_own_threshold: bool  # the environment's, and so for its return beneath any wrappers
    patience: float


@dataclass(frozen=True)
class DataSettings:
    history: int
    holdout: float
    support: float
    evidence: int
    has_blocks: bool  # a few long episodes are cut into blocks of time


@dataclass(frozen=True)
class Settings:
    net: NetSettings
    optimizer: OptimizerSettings
    fit: FitSettings
    collect: CollectSettings
    eval: EvalSettings
    stop: StopSettings
    data: DataSettings
    capacity: int | Auto
    seed: int
    num_seeds: int
    device: str
    threads: int | Auto
    warm_start: bool
    checkpoint_seconds: float
    profile: bool
