"""Tells a batch of observations from a single one, as vector environments lay them out."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from nfq.base.errors import InputError
from nfq.spaces.labels import key
from nfq.spaces.observations import Spaces

History = TypeVar("History")


def unbatch(spaces: Spaces, obs: Any) -> list[object] | None:
    """The observations in a batch, whose arrays have one more axis. None for a single one."""
    if spaces.leaves is None:
        return unbatch_rows(spaces.columns, obs)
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


def unbatch_rows(names: list[str], obs: Any) -> list[object] | None:
    """The same for a log's rows: a list, an array, a DataFrame or a dict of arrays."""
    if hasattr(obs, "keys"):
        wanted = set(map(key, names))
        columns = {name: obs[name] for name in list(obs.keys()) if key(str(name)) in wanted}
        if not (columns and all(map(np.ndim, columns.values()))):
            return None
        if len({len(column) for column in columns.values()}) > 1:
            raise InputError("The columns of a batch of observations must be equally long.")
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    is_batch = np.ndim(obs) > 1 or any(hasattr(row, "keys") for row in np.ravel(obs)[:1])
    return list(obs) if is_batch else None


def histories(
    state: Sequence[History] | None, episode_start: np.ndarray | None, count: int
) -> list[History | None]:
    """What each of `count` observations goes on from: nothing, where its episode starts."""
    if state is None:
        return [None] * count
    starts = np.ravel(False if episode_start is None else episode_start)
    if len(state) != count or len(starts) not in (1, count):
        raise InputError(
            f"state and episode_start need an entry for each of the {count} observations."
        )
    pairs = zip(state, np.broadcast_to(starts, count), strict=True)
    return [None if is_start else history for history, is_start in pairs]


def _pick(batch: Any, at: int) -> object:
    if isinstance(batch, Mapping):
        return {name: _pick(part, at) for name, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(_pick(part, at) for part in batch)
    return np.asarray(batch)[at]
