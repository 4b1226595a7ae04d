"""Every setting, with its default and its allowed range. docs/keys.md is checked against this.

Fields may be given by position, so a new one goes at the end of its section.
"""

from dataclasses import dataclass, field
from typing import Any

from nfq.base.errors import InputError
from nfq.base.imports import importable_name
from nfq.config.section import Section, UsualFloat, UsualInt, setting

LONGEST_HISTORY = 10**4


@dataclass
class EnvConfig(Section):
    id: str | None = None  # CartPole-v1 unless there is a log
    kwargs: dict[str, Any] = field(default_factory=dict)
    levels: int = setting(5, at_least=2, at_most=4096)  # grid points for each dimension of a Box
    history: int = setting(0, at_least=0, at_most=LONGEST_HISTORY)  # past steps in a state
    native: bool = True  # step the classic tasks with nfq's batched copies
    # Each is a dotted path, a mapping with _target_ and arguments, or from Python a callable.
    wrappers: list[Any] = field(default_factory=list)
    single: bool = False  # only one instance may be open at a time
    mask_method: str | None = "action_masks"  # the environment's, if info has no action_mask
    lives: str | None = None  # an entry of info. When it falls, values end, but not the episode


@dataclass
class NetConfig(Section):
    hidden: list[int] | None = setting(None, at_least=1, at_most=10**6)
    activation: str | None = setting(None, one_of=("tanh", "relu", "sigmoid"))
    # Q = mean + shrink * (output - mean) over actions. The gaps between actions are tiny beside
    # the values, so without this a noisy gradient step reorders them.
    shrink: float | None = setting(None, above=0, at_most=1)
    paper: bool = False  # the 2005 network: see docs/paper.md
    layer_norm: bool | None = None  # before each hidden layer's activation
    # Convolutions before the hidden layers, each as [filters, kernel, stride].
    conv: list[list[int]] | str | None = setting(None, at_least=1, at_most=1024, one_of=("auto",))
    module: Any = None  # "module:function", or from Python the function

    def __post_init__(self) -> None:
        super().__post_init__()
        layers = self.conv if isinstance(self.conv, list) else []
        if any(len(layer) != 3 for layer in layers):
            raise InputError(
                "net.conv must be auto, or a list of [filters,kernel,stride] such as "
                f"[[16,4,4],[32,3,2]], not {self.conv}."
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


@dataclass
class OptimizerConfig(Section):
    name: str = setting("adam", one_of=("adam", "rmsprop", "rprop", "sgd"))
    lr: float | None = setting(None, above=0)  # null is the optimizer's own default
    weight_decay: float | None = setting(None, at_least=0)  # decoupled, as in AdamW


@dataclass
class FitConfig(Section):
    k: int = setting(25, at_least=1, at_most=10**6)  # sets of targets in an iteration
    # Targets that move with every step can drag the values up without bound.
    steps_per_target: int | None = setting(None, at_least=1, at_most=10**6)
    # null is the whole buffer.
    batch_size: int | str | None = setting("auto", at_least=1, one_of=("auto",))
    gamma: float = setting(UsualFloat(0.993), at_least=0, at_most=1)
    engine: str = setting("auto", one_of=("auto", "reference", "fused", "compiled"))
    scale: bool = True  # find the scales of inputs and values from the data
    value_range: float | None = setting(None, above=0, at_most=10**9)  # the size of scaled values
    # Targets are clipped to the values that the rewards allow, widened by this share. null: never.
    slack: float | str | None = setting("auto", at_least=0, one_of=("auto",))
    # The policy is a moving average of the weights.
    average: float = setting(UsualFloat(0.95), at_least=0, below=1)
    # Gradient steps until the rate halves; 0: never.
    anneal_steps: int = setting(UsualInt(8000), at_least=0)
    advantage: float = setting(0.7, at_least=0, below=1)  # advantage learning's share
    n_step: int | None = setting(None, at_least=1, at_most=10**4)
    hint_rows: int = setting(0, at_least=0, at_most=10**7)  # the paper's hint-to-goal
    cuda_graph: bool = False
    target: str = setting("average", one_of=("average", "current"))  # the target network's source
    cut_returns: bool = True  # a row of several steps ends before an exploring action
    batch_share: float | None = setting(None, above=0, at_most=1)  # of the buffer, at most
    # A row's age is the buffer's length times a uniform number to this power. 1 is uniform.
    recency: float | None = setting(None, at_least=1, at_most=10)
    # A critic's loss is linear beyond this share of fit.value_range (Huber's). 0: never.
    huber: float | None = setting(None, at_least=0, at_most=10**9)
    actor_rate: float | None = setting(None, above=0, at_most=1)  # share of optimizer.lr
    target_noise: float | None = setting(None, at_least=0, at_most=1)  # of an actuator's range
    n_step_from: int | None = setting(None, at_least=0)  # rows that come before any is joined
    precision: str = setting("float32", one_of=("float32", "bfloat16"))


@dataclass
class CollectConfig(Section):
    steps: int | None = setting(None, at_least=0)  # 256, or none when there is a log
    num_envs: int = setting(UsualInt(4), at_least=1, at_most=10**5)
    epsilon: float = setting(0.1, at_least=0, at_most=1)
    epsilon_steps: int = setting(UsualInt(1500), at_least=0)  # over which it falls from 1
    hold: int = setting(
        UsualInt(4), at_least=1, at_most=10**6
    )  # the longest run of a random action
    # Until the state makes a difference to a reward or ends an episode, there is nothing to be
    # greedy about: every action is then random, and held for up to this many steps. 0 is off.
    search: int = setting(32, at_least=0, at_most=10**6)
    workers: int | str = setting("auto", at_least=0, at_most=1024, one_of=("auto",))
    timeout: float = setting(60.0, above=0, at_most=10**6)  # seconds that a worker may be silent
    max_epsilon: float | None = setting(None, at_least=0, at_most=1)  # a ceiling while it falls
    random_steps: int | None = setting(None, at_least=0)  # the first ones, with uniform actions


@dataclass
class BufferConfig(Section):
    capacity: int | None = setting(None, at_least=1)  # 100,000 rows beside those of a log


@dataclass
class EvalEnvConfig(Section):
    """Where evaluation differs from training. What is left out is taken from `env`."""

    id: str | None = None
    kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: list[Any] | None = None

    @classmethod
    def prefix(cls) -> str:
        return "eval.env."


@dataclass
class EvalConfig(Section):
    every: int | None = setting(None, at_least=0)  # null: on a budget; 0: at the end only
    episodes: int = setting(10, at_least=1, at_most=10**6)
    max_steps: int | None = setting(None, at_least=1)  # for environments with no time limit
    env: EvalEnvConfig = field(default_factory=EvalEnvConfig)


@dataclass
class StopConfig(Section):
    steps: int | None = setting(None, at_least=1)
    iterations: int | None = setting(None, at_least=1)
    minutes: float | None = setting(None, above=0)
    solved: bool = True
    reward: float | None = None  # null is the environment's own threshold
    patience: int | None = setting(None, at_least=1)  # evaluations without a better policy


@dataclass
class DataConfig(Section):
    path: Any = None  # a log or a list of logs
    obs: list[str] | None = None  # observation columns; null is all but the clock and index
    action: str | list[str] = "action"  # or a column for each actuator
    reward: str = "reward"
    categorical: list[str] | None = None  # observation columns that hold labels, not amounts
    decimal: str | None = setting(None, one_of=(".", ","))  # only where a file is ambiguous
    sheet: str | None = None  # the sheet to read, where a workbook has several
    reward_fn: Any = None  # "module:function" that recomputes the rewards
    history: int = setting(0, at_least=0, at_most=LONGEST_HISTORY)
    holdout: float = setting(0.1, at_least=0, below=1)
    support: float = setting(0.3, at_least=0, at_most=1)
    encoding: str | None = None  # of a text file; null finds it among Unicode and Windows-1252
    mask: str | None = "action_mask"  # how the names of the columns of allowed actions begin
    # Columns, where they have other names than these keys.
    terminated: str | None = None
    truncated: str | None = None
    episode: str | None = None
    time: str | list[str] | None = None  # or a date's column and a time's
    period: str | None = None  # to resample to, such as 15m
    missing: str = setting("refuse", one_of=("refuse", "drop", "hold"))  # what an empty cell means
    where: dict[str, Any] = field(default_factory=dict)  # column -> [low, high], or one value
    literal: bool = False  # look for no gaps, wild values, blocks of time or other names
    evidence: int = setting(2500, at_least=0)  # rows that lift the guard from an action; 0: none do
    shift: dict[str, int] = field(default_factory=dict)  # column -> rows to move it down; up if < 0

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

    track: dict[str, str | float] = field(default_factory=dict)  # -> its setpoint
    given: list[str] = field(default_factory=list)  # what the actuators do not affect
    limits: dict[str, list[float | None]] = field(default_factory=dict)  # -> [low, high]
    weights: dict[str, float] = field(default_factory=dict, metadata={"at_least": 0})
    wear: float | dict[str, float] = setting(0.0, at_least=0)  # for a move of one unit
    penalty: float = setting(10.0, at_least=0)  # for a step outside a limit
    max_move: float | dict[str, float] | None = setting(None, above=0)
    horizon: int | None = setting(None, at_least=2, at_most=500)  # steps that a move plays out for
    # How wrong the model may be. null is only for resuming the runs of format 2.
    margin: float | None = setting(1.0, at_least=0, at_most=10)
    min_dwell: int | None = setting(None, at_least=1, at_most=10**4)  # rows between switches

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
    seed: int = setting(0, at_least=0, below=2**62)
    num_seeds: int = setting(1, at_least=1, at_most=10**5)
    device: str = "cpu"
    threads: int | None = setting(None, at_least=1, at_most=1024)  # null picks them from the work
    run_dir: str | None = None
    init_from: str | None = None  # a run whose best policy is the starting point
    checkpoint_seconds: float = setting(30.0, at_least=0)
    profile: bool = False
    # auto: a grid for a Box and classes for a log, unless they would be too many.
    actions: str = setting("auto", one_of=("auto", "discrete", "continuous"))
    plant: PlantConfig = field(default_factory=PlantConfig)
