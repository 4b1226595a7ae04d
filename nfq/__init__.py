"""Batched Neural Fitted Q-iteration. The names in `__all__` are the public interface."""

import importlib
from typing import TYPE_CHECKING

from nfq.base import machine
from nfq.base.errors import NfqError
from nfq.config import (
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
from nfq.envs.registered import register

if TYPE_CHECKING:
    from nfq.config.compose import load_config
    from nfq.envs.compiled_env import CompiledEnv
    from nfq.policy.policy import Policy
    from nfq.run.folder import load_policy
    from nfq.run.session import Result
    from nfq.run.start import resume, train
    from nfq.run.trainer import Trainer

__all__ = [
    "BufferConfig",
    "CollectConfig",
    "CompiledEnv",
    "Config",
    "DataConfig",
    "EnvConfig",
    "EvalConfig",
    "FitConfig",
    "NetConfig",
    "NfqError",
    "OptimizerConfig",
    "PlantConfig",
    "Policy",
    "Result",
    "StopConfig",
    "Trainer",
    "load_config",
    "load_policy",
    "resume",
    "train",
]

_ON_USE = {
    "CompiledEnv": "nfq.envs.compiled_env",
    "Policy": "nfq.policy.policy",
    "Result": "nfq.run.session",
    "Trainer": "nfq.run.trainer",
    "load_config": "nfq.config.compose",
    "load_policy": "nfq.run.folder",
    "resume": "nfq.run.start",
    "train": "nfq.run.start",
}


def __getattr__(name: str) -> object:
    if name not in _ON_USE:
        raise AttributeError(f"module 'nfq' has no attribute {name!r}")
    return getattr(importlib.import_module(_ON_USE[name]), name)


register()
machine.watch_forks()
