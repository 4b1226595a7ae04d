"""Tells a batch of observations from a single one, as vector environments lay them out."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nfq.base.errors import InputError
from nfq.model.spaces import Spaces


def unbatch(spaces: Spaces, obs: Any) -> list[object] | None:
    """The observations in a batch, whose arrays have one more axis. None for a single one."""
    if spaces.leaves is None:
        return _rows_of_log(spaces, obs)
    try:
        arrays = [leaf.find(obs) for leaf in spaces.leaves]
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"Cannot read the observation {obs!r:.200}: {error}") from None
    if arrays[0].ndim <= spaces.leaves[0].axes:
        return None
    count = len(arrays[0])
    if sum(array.size for array in arrays) != count * len(spaces.columns):
        return None
    return [_pick(obs, at) for at in range(count)]


def _rows_of_log(spaces: Spaces, obs: Any) -> list[object] | None:
    if not isinstance(obs, Mapping):
        if np.ndim(obs) < 2:
            return None
        if not hasattr(obs, "columns"):
            return list(obs)
    columns = {name: obs[name] for name in spaces.columns if name in obs}
    first = next(iter(columns.values()), 0)
    return [_pick(columns, at) for at in range(np.size(first))] if np.ndim(first) else None


def _pick(batch: Any, at: int) -> object:
    if isinstance(batch, Mapping):
        return {key: _pick(part, at) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(_pick(part, at) for part in batch)
    return np.asarray(batch)[at]
