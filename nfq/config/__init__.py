"""The keys. Hydra composes a `Config` of what was asked, which resolves to frozen `Settings`."""

from nfq.config.keys import replace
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
    PlantConfig,
    StopConfig,
)
from nfq.config.settings import Settings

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
    "PlantConfig",
    "Settings",
    "StopConfig",
    "replace",
]
