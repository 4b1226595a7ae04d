"""The keys. Hydra composes a `Config` of what was asked, and `resolve` fills in the rest."""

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
    "StopConfig",
    "replace",
]
