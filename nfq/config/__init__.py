"""Settings: the dataclasses, and the ways to fill them."""

from nfq.config.schema import (
    BufferConfig,
    CollectConfig,
    Config,
    DataConfig,
    EnvConfig,
    EvalConfig,
    FitConfig,
    NetConfig,
    OptimizerConfig,
    StopConfig,
)
from nfq.config.words import from_words, load_config, replace

__all__ = [
    "BufferConfig",
    "CollectConfig",
    "Config",
    "DataConfig",
    "EnvConfig",
    "EvalConfig",
    "FitConfig",
    "NetConfig",
    "OptimizerConfig",
    "StopConfig",
    "from_words",
    "load_config",
    "replace",
]
