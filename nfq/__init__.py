"""Batched Neural Fitted Q-iteration. The names in `__all__` are the public interface."""

import importlib
from typing import TYPE_CHECKING, Any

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
    StopConfig,
    load_config,
)
from nfq.envs.registered import register
from nfq.errors import NfqError

if TYPE_CHECKING:
    from nfq.policy import Policy
    from nfq.run.folder import load_policy
    from nfq.run.session import Result
    from nfq.run.start import resume, train
    from nfq.trainer import Trainer

__all__ = [
    "BufferConfig",
    "CollectConfig",
    "Config",
    "DataConfig",
    "EnvConfig",
    "EvalConfig",
    "FitConfig",
    "NetConfig",
    "NfqError",
    "OptimizerConfig",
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
    "Policy": "nfq.policy",
    "Result": "nfq.run.session",
    "Trainer": "nfq.trainer",
    "load_policy": "nfq.run.folder",
    "resume": "nfq.run.start",
    "train": "nfq.run.start",
}


def __getattr__(name: str) -> Any:
    if name not in _ON_USE:
        raise AttributeError(f"module 'nfq' has no attribute {name!r}")
    return getattr(importlib.import_module(_ON_USE[name]), name)


register()
