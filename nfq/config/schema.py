"""Every key, with its default, its range and its meaning. scripts/write_keys.py lists them.

A key's type is that of a resolved config: until then, one with a `usual` value may also be None.
Fields may be given by position, so a new one goes at the end of its section.
"""

import math
import sys
from dataclasses import dataclass, field
from typing import Any

from nfq.base.errors import InputError
from nfq.base.imports import importable_name
from nfq.config.section import Section, UsualFloat, UsualInt, key

LONGEST_HISTORY = 10**4
RING_STEPS = 100_000  # whose rows a buffer holds by default
OVERLAP_AFTER = 25  # iterations. By then a fit hardly misses the newest one's rows.


@dataclass
class EnvConfig(Section):
    id: str | None = None
    """A Gymnasium id, or `my_module:MyEnv-v0`. CartPole-v1 unless there is a log."""
    kwargs: dict[str, Any] = key({})
    """Arguments for `gymnasium.make`, as in `env.kwargs.gravity=-5`."""
    levels: int = key(UsualInt(5), at_least=2, at_most=4096)
    """Grid points for each dimension of a Box action. A small Box of whole numbers has all its
    values by default."""
    history: int = key(0, at_least=0, at_most=LONGEST_HISTORY)
    """[Past steps](environments.md#delay-and-hidden-state) in a state. For images, past frames."""
    native: bool = True
    """Run CartPole, MountainCar, Acrobot, Pendulum, the paper's tasks and a
    [`CompiledEnv`](environments.md#a-compiled-step-function) in compiled code."""
    wrappers: list[Any] = key([], older=[])
    """[Wrappers](environments.md#wrappers), applied in order."""
    single: bool = key(False, older=False)
    """[Only one instance](environments.md#one-instance-a-test-rig) may be open at a time."""
    mask_method: str | None = key("action_masks", older=None)
    """The environment's method that gives an action mask, if it has one. `null` ignores it."""
    lives: str | None = key(None, older=None)
    """An entry of `info` that counts lives. When it falls, values end as at a termination, but the
    episode goes on."""
    running_statistics: bool = key(False, older=True)
    """Leave [Gymnasium's normalising wrappers](environments.md#wrappers) as they are, as older runs
    did. Returns and saved policies may then be wrong."""


@dataclass
class NetConfig(Section):
    hidden: list[int] = key(None, usual=[64, 64], at_least=1, at_most=10**6)
    """The hidden layers' widths. `[]` is linear, which is a table for a Discrete observation."""
    activation: str = key(None, usual="relu", one_of=("tanh", "relu", "sigmoid"))
    """`relu`, `tanh` or `sigmoid`."""
    shrink: float = key(None, usual=0.5, above=0, at_most=1)
    """The factor on the differences between the actions' outputs. 1 is off. They are tiny beside
    the values, so a noisy gradient step would otherwise reorder them."""
    paper: bool = False
    """The 2005 network: the action is an input, the one output is a sigmoid, and a new network fits
    each set of targets."""
    layer_norm: bool = key(None, usual=True, older=False)
    """Normalise each hidden layer before its activation. It is off by default with `net.paper`, or
    with a layer of under three units."""
    conv: list[list[int] | str] | str | None = key(
        None, at_least=1, at_most=1024, one_of=("auto", "strips"), older=None
    )
    """[Convolutions](networks.md#images) before the hidden layers: `auto`,
    [`strips`](networks.md#strip-pooling), or a list of `[filters,kernel,stride]`, which may end
    with `strips`."""
    module: Any = key(None, older=None)
    """[Your own torch module](networks.md#your-own-module), as `module:function`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.conv, list):
            layers = self.conv[:-1] if self.has_strips else self.conv
            are_triples = all(isinstance(layer, list) and len(layer) == 3 for layer in layers)
            if not are_triples or self.conv == ["strips"]:
                raise InputError(
                    "net.conv must be auto, strips, or a list of [filters,kernel,stride] such as "
                    f"[[16,4,4],[32,3,2]] that may end with strips, not {self.conv}."
                )
        if callable(self.module):
            if hasattr(self.module, "state_dict") and not isinstance(self.module, type):
                raise InputError(
                    "net.module must be a function of (obs_shape, outputs) that makes a new "
                    "module, and not a module itself: each seed and each critic needs its own."
                )
            self.module = importable_name(self.module) or self.module  # a name can be saved
        elif not isinstance(self.module, str | None):
            raise InputError(f"net.module must be module:function, not {self.module!r:.80}.")

    @property
    def has_strips(self) -> bool:
        if isinstance(self.conv, list):
            return self.conv[-1:] == ["strips"]
        return self.conv == "strips"


@dataclass
class OptimizerConfig(Section):
    name: str = key("adam", one_of=("adam", "rmsprop", "rprop", "sgd"))
    """Or `rmsprop`, `rprop`, `sgd`. Other constants are those of `torch.optim`."""
    lr: float = key(None, usual=0.003, above=0, resumable=True)
    """The learning rate. Adam's depends on the kind of run. RMSprop has 0.001, and SGD 0.25 over
    `fit.value_range`, or 0.001 without `fit.scale`. For Rprop it is the first step size, 0.01."""
    weight_decay: float = key(None, usual=0.05, at_least=0)
    """Decoupled, as in AdamW. The default for Rprop and SGD is 0."""


@dataclass
class FitConfig(Section):
    k: int = key(25, at_least=1, at_most=10**6)
    """Target networks in an iteration."""
    steps_per_target: int = key(None, usual=16, at_least=1, at_most=10**6)
    """Gradient steps for each target network. Targets that move with every step can drag the values
    up without bound."""
    batch_size: int | str | None = key("auto", at_least=1, one_of=("auto",))
    """The most rows in a minibatch. `auto` is mostly 128, or 2,048 for Rprop. `null` is all."""
    gamma: float = key(UsualFloat(0.993), at_least=0, at_most=1)
    """The discount. A plant's default [follows from its model](plants.md#how-it-works)."""
    engine: str = key("auto", one_of=("auto", "reference", "fused", "compiled"), resumable=True)
    """Or `reference`, `fused`, `compiled`."""
    scale: bool = True
    """Find the scales of inputs and values from the data."""
    value_range: float = key(None, usual=10.0, above=0, at_most=10**9)
    """The size of the scaled values."""
    slack: float | str | None = key("auto", at_least=0, one_of=("auto",))
    """How far targets may leave the range that the rewards allow, in widths of that range: 0.1.
    `null` never clips."""
    average: float = key(UsualFloat(0.95), at_least=0, below=1)
    """The share of the averaged weights that each gradient step keeps. 0 is no averaging."""
    anneal_steps: int = key(UsualInt(8000), at_least=0)
    """Gradient steps until the learning rate, which falls as 1/t, has halved. 0 is never."""
    advantage: float = key(0.7, at_least=0, below=1)
    """The share of advantage learning. Always 0 where the environment gives an `action_mask`."""
    n_step: int = key(None, usual=3, at_least=1, at_most=10**4)
    """The most steps in a row's n-step return. With discrete actions and a log, 1 by default."""
    hint_rows: int = key(0, at_least=0, at_most=10**7)
    """The paper's made-up goal rows, for its two tasks that have a goal."""
    cuda_graph: bool = key(False, resumable=True)
    """On a GPU, replay each gradient step as a [CUDA graph](algorithm.md#cuda)."""
    target: str = key("average", one_of=("average", "current"), older="current")
    """The target network copies the moving average, or with `current` the latest weights."""
    cut_returns: bool = key(True, older=False)
    """An n-step return ends before an exploring action. A log's rows are never cut."""
    batch_share: float = key(None, usual=1 / 16, above=0, at_most=1, older=1.0)
    """A minibatch is at most this share of the buffer, in blocks of 32 rows. The default is 1 if
    `fit.batch_size` is set."""
    recency: float = key(None, usual=1.0, at_least=1, at_most=10, older=1.0)
    """Above 1, minibatches favour recent rows: a row's age is the buffer's length times a uniform
    number to this power. With a log the default is 1."""
    huber: float = key(None, usual=0.0, at_least=0, at_most=10**9, older=0.0)
    """A critic's loss is linear for errors beyond this share of `fit.value_range`. 0 is off."""
    actor_rate: float = key(None, usual=1.0, above=0, at_most=1, older=1.0)
    """The actor's learning rate, as a share of the critics'."""
    target_noise: float = key(None, usual=0.0, at_least=0, at_most=1, older=0.0)
    """The noise on a target's action, as a share of the actuator's range."""
    n_step_from: int = key(None, usual=0, at_least=0, older=0)
    """The first so many rows hold one step each. With a log, or with `fit.n_step` set, the default
    is 0."""
    precision: str = key("float32", one_of=("float32", "bfloat16"), older="float32", resumable=True)
    """Or [`bfloat16`](networks.md#bfloat16)."""

    method: str | None = key(None, older=None)
    """[A method of your own](code.md#a-new-method), as `module:Class`."""
    shorten: bool = key(None, usual=False, older=False)
    """Lower `fit.gamma` where [the counts show](exploration.md#the-discount) that a shorter horizon
    does as well. It is on where steps are counted, unless `fit.gamma` is set."""
    actor_noise: float = key(None, usual=0.0, at_least=0, at_most=1, older=0.0)
    """The noise on the action at which the actor reads a slope, as a share of the range."""
    saturation: float = key(None, usual=0.01, at_least=0, at_most=10**9, older=0.01)
    """The actor's cost for actions far from the middle, in units of the critic's mean slope."""
    pessimism: str = key(None, usual="always", one_of=("always", "endings"), older="always")
    """When a target takes the lower critic, and not the mean: `always`, or once the buffer holds
    `endings`."""
    sparse_inputs: bool = key(None, usual=False, older=False)
    """Scale an input that is mostly 0 by its size when it is not."""
    hindsight: float | str = key("auto", at_least=0, at_most=0.95, one_of=("auto",), older=0.0)
    """The share of rows whose goal is [replaced by one that was reached](spaces.md#goals). `auto`
    is 0.8 in a goal environment, and otherwise 0."""

    @property
    def steps(self) -> int:
        """Gradient steps in an iteration."""
        return self.k * self.steps_per_target

    @property
    def largest_batch(self) -> int:
        return int(self.batch_size or sys.maxsize)


@dataclass
class CollectConfig(Section):
    steps: int = key(None, usual=256, at_least=0)
    """New transitions for each seed in an iteration. With a log the default is 0."""
    num_envs: int = key(UsualInt(4), at_least=1, at_most=10**5)
    """Environments for each seed."""
    epsilon: float = key(0.1, at_least=0, at_most=1, resumable=True)
    """The share of random actions; for continuous ones, the noise as a share of the range."""
    epsilon_steps: int = key(UsualInt(1500), at_least=0, resumable=True)
    """Steps over which epsilon falls from 1."""
    hold: int = key(UsualInt(4), at_least=1, at_most=10**6)
    """The longest run of one random action."""
    search: int = key(32, at_least=0, at_most=10**6)
    """While each action has always paid the same and no episode has terminated, act at random and
    hold each action for up to this many steps. 0 is off."""
    workers: int | str = key("auto", at_least=0, at_most=1024, one_of=("auto",), resumable=True)
    """Worker processes. 0 is in-process."""
    timeout: float = key(60.0, above=0, at_most=10**6, resumable=True)
    """Seconds before a silent worker counts as stalled."""
    max_epsilon: float = key(None, usual=1.0, at_least=0, at_most=1, older=1.0)
    """A ceiling on epsilon while it falls."""
    random_steps: int = key(None, usual=0, at_least=0, older=0)
    """The first steps, whose actions are uniform. The default is 0, but for continuous actions in a
    simulator: 50 times the inputs times the actuators, at most 5,000. A log, `init_from`,
    `env.single` and `collect.epsilon_steps=0` each make it 0."""
    novelty: float | str = key("auto", at_least=0, at_most=1, one_of=("auto",), older=0.0)
    """The share of collecting that [seeks new states](exploration.md). `auto` is a half, for as
    long as the task needs it. 0 is off, and counts nothing."""
    cut_runaways: bool = key(None, usual=False, older=False)
    """End a training episode whose [costs run away](continuous.md#unstable-plants), as a time limit
    would."""
    early_hold: int = key(None, usual=1, at_least=1, at_most=10**6, older=1)
    """While epsilon falls, it takes the place of `collect.hold` if it is longer."""


@dataclass
class BufferConfig(Section):
    capacity: int | None = key(None, at_least=1)
    """Rows kept for each seed: those of 100,000 steps, beside a log's. Equal to `collect.steps`,
    it is a fresh batch."""


@dataclass
class EvalEnvConfig(Section):
    """Where evaluation differs from training. What is left out is taken from `env`."""

    id: str | None = key(None, older=None)
    """[Another environment](environments.md#evaluating-in-another-environment) for evaluation."""
    kwargs: dict[str, Any] = key({}, older={})
    """Arguments that differ in evaluation."""
    wrappers: list[Any] | None = key(None, older=None)
    """Wrappers for evaluation, in place of `env.wrappers`."""

    @classmethod
    def prefix(cls) -> str:
        return "eval.env."


@dataclass
class EvalConfig(Section):
    every: int | None = key(None, at_least=0, resumable=True)
    """Iterations between checks. By default they follow [a budget of steps](runs.md#evaluation); on
    a fixed batch it is 1, or 0 with no environment. 0 is only at the end."""
    episodes: int = key(10, at_least=1, at_most=10**6, resumable=True)
    """Episodes in a check. At the default, the budget may make them fewer."""
    max_steps: int | None = key(None, at_least=1, resumable=True)
    """The cap on an episode, where the environment has no time limit: 10,000. With no threshold it
    is a tenth of the run's steps, from 1,000 up to that."""
    env: EvalEnvConfig = field(default_factory=EvalEnvConfig)


@dataclass
class StopConfig(Section):
    steps: int | None = key(None, at_least=1, resumable=True)
    """Transitions for each seed, rounded up to whole iterations. A run on a log alone collects
    none, and goes by the next two keys."""
    iterations: int | None = key(None, at_least=1, resumable=True)
    """Iterations. The default applies only if no budget is given, as does that of `stop.steps`."""
    minutes: float | None = key(None, above=0, resumable=True)
    """Minutes of training. The first budget to run out ends the run."""
    solved: bool = key(True, resumable=True)
    """A seed that has solved rests, and the run ends once all have."""
    reward: float | None = key(None, resumable=True)
    """The threshold. By default the environment's own."""
    patience: int | None = key(None, at_least=1, older=None, resumable=True)
    """A seed stops after this many checks in a row without a higher score."""


@dataclass
class DataConfig(Section):
    path: Any = key(None, resumable=True)
    """A log, or a list of logs."""
    obs: list[str] | None = None
    """The observation columns. By default all but the clock and the index."""
    action: str | list[str] = "action"
    """The action's column, or a list with a column for each actuator."""
    reward: str = "reward"
    """The reward's column."""
    categorical: list[str] | None = None
    """Columns to take as labels."""
    decimal: str | None = key(None, one_of=(".", ","))
    """The decimal mark, where a file leaves it open."""
    sheet: str | None = None
    """The sheet of a workbook."""
    reward_fn: Any = key(None, resumable=True)
    """`module:function` that recomputes the rewards."""
    history: int = key(0, at_least=0, at_most=LONGEST_HISTORY)
    """The same setting as `env.history`."""
    holdout: float = key(0.1, at_least=0, below=1)
    """The share of episodes that the run's network does not train on, for its estimates."""
    support: float = key(UsualFloat(0.3), at_least=0, at_most=1)
    """If set, [the guard](logs.md#a-guard-by-shares) bars actions that the log tried less than this
    share as often as its likeliest one in similar states. 0 is no guard at all."""
    encoding: str | None = key(None, older=None, resumable=True)
    """The encoding of a text file, such as `cp1250`. By default Unicode or Windows-1252."""
    mask: str | None = key("action_mask", older=None)
    """How the names of the columns of allowed actions begin. `null` reads them as observations."""
    terminated: str | None = key(None, older=None)
    """The column of that flag, where it has another name."""
    truncated: str | None = key(None, older=None)
    """The same for time limits."""
    episode: str | None = key(None, older=None)
    """The same for the episode's id."""
    time: str | list[str] | None = key(None, older=None)
    """The same for the clock, or a list of a date's column and a time's."""
    period: str | None = key(None, older=None)
    """Resample to this period, such as `15m`."""
    missing: str = key("refuse", one_of=("refuse", "drop", "hold"), older="refuse")
    """What an empty cell means. Or `drop`, `hold`."""
    where: dict[str, Any] = key({}, older={})
    """Keep only rows where columns lie in ranges, or equal values."""
    literal: bool = key(False, older=True)
    """Look for no gaps, wild values or other names."""
    evidence: int = key(UsualInt(2500), at_least=0, older=0)
    """If set, that guard passes an action with this many examples. 0 goes by the share alone."""
    shift: dict[str, int] = key({}, older={})
    """Column to the rows by which to move it down, or up if negative."""
    tag: str | None = key(None, older=None)
    """In an export with [a row for each tag and time](log-format.md#a-row-for-each-tag), the column
    of the tags."""
    value: str | None = key(None, older=None)
    """And that of their readings."""
    time_format: str | None = key(None, older=None)
    """The clock's strftime pattern, or `excel` for day numbers."""
    ensemble: int = key(None, usual=5, at_least=0, at_most=100, older=0)
    """The networks that tell [the guard](logs.md#the-guard) how sure the log is. With 0 it goes by
    shares, which is the default with `data.support`, `data.evidence`, `net.module`, `net.paper` or
    `fit.method`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.action == []:
            raise InputError("data.action must name a column, or list one for each actuator.")

    @property
    def action_names(self) -> list[str]:
        return [self.action] if isinstance(self.action, str) else self.action


@dataclass
class PlantConfig(Section):
    """A plant's objective. The mappings' keys are columns of its log."""

    track: dict[str, str | float] = key({}, older={})
    """Measured column to its setpoint, a column or a number. It makes the log a plant's log."""
    given: list[str] = key([], older=[])
    """Columns that the actuators do not affect."""
    limits: dict[str, list[float | None]] = key({}, older={})
    """Column to `[low, high]`, either of which may be null."""
    weights: dict[str, float] = key({}, at_least=0, older={})
    """Tracked column to the weight of its error, where that is not 1."""
    wear: float | dict[str, float] = key(0.0, at_least=0, older=0.0)
    """The cost of moving an actuator by one unit: a number, or a mapping by actuator."""
    penalty: float = key(10.0, at_least=0, older=10.0)
    """The cost of a step with a measurement outside its limits."""
    max_move: float | dict[str, float] | None = key(None, above=0, older=None)
    """An actuator's largest move in a step: a number, or a mapping. By default its whole range."""
    horizon: int | None = key(None, at_least=2, at_most=500, older=None)
    """The steps over which a move plays out. By default from the model."""
    margin: float | None = key(1.0, at_least=0, at_most=10, older=1.0)
    """How wrong the model may be, in training and in the verdict. `null` is only for resuming the
    runs of format 2."""
    min_dwell: int | None = key(None, at_least=1, at_most=10**4, older=None)
    """The fewest rows between the switches of an actuator that has a few positions. By default the
    log's."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, ends in self.limits.items():
            if len(ends) != 2 or (None not in ends and ends != sorted(ends)):  # type: ignore[type-var]
                raise InputError(
                    f"plant.limits of {name!r} must be [low, high], either of which may be null, "
                    f"not {ends}."
                )


@dataclass
class Config(Section):
    """A whole run. A section may be given as a dict: `Config(fit={"k": 10})`."""

    env: EnvConfig = field(default_factory=EnvConfig)
    net: NetConfig = field(default_factory=NetConfig)
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
    fit: FitConfig = field(default_factory=FitConfig)
    collect: CollectConfig = field(default_factory=CollectConfig)
    buffer: BufferConfig = field(default_factory=BufferConfig)
    eval: EvalConfig = field(default_factory=EvalConfig)
    stop: StopConfig = field(default_factory=StopConfig)
    data: DataConfig = field(default_factory=DataConfig)
    seed: int = key(0, at_least=0, below=2**62)
    """The first seed."""
    num_seeds: int = key(1, at_least=1, at_most=10**5)
    """Independent seeds, trained together."""
    device: str = key("cpu", resumable=True)
    """Or `cuda`, `cuda:N`."""
    threads: int | None = key(None, at_least=1, at_most=1024, resumable=True)
    """CPU threads. By default they are chosen from the size of the work."""
    run_dir: str | None = None
    """By default a new folder under `runs/`."""
    init_from: str | None = None
    """A run whose best policy is the starting point."""
    checkpoint_seconds: float = key(30.0, at_least=0, resumable=True)
    """Time between checkpoints."""
    profile: bool = key(False, resumable=True)
    """Log the time of each part of the update, and write a trace."""
    actions: str = key(
        "auto", one_of=("auto", "discrete", "continuous", "factored"), older="discrete"
    )
    """`discrete`, [`continuous`](continuous.md) or [`factored`](spaces.md#several-parts).
    `auto` makes a grid of a Box, and classes of a log's actions, unless they would be too many."""
    plant: PlantConfig = field(default_factory=PlantConfig)
    overlap: str = key("auto", one_of=("auto", "none", "checks", "all"), older="none")
    """What is [done during the fit](algorithm.md#overlap): `none`, the `checks`, or with `all` the
    collecting too."""

    @property
    def new_rows(self) -> int:
        """For each seed in an iteration: the steps, and their copies with other goals."""
        return round(self.collect.steps / (1 - float(self.fit.hindsight)))

    def overlaps_after(self, iterations: int) -> bool:
        """Whether the iteration that follows so many does anything during its fit."""
        return self.overlap != "none" and iterations >= OVERLAP_AFTER

    @property
    def most_iterations(self) -> float:
        """What stop.iterations and stop.steps allow."""
        iterations = self.stop.iterations or math.inf
        if self.stop.steps and self.collect.steps:
            return min(iterations, math.ceil(self.stop.steps / self.collect.steps))
        return iterations
