"""Reads an action mask that comes as a mask for each choice."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from nfq.spaces.form import Form

MISFITS = KeyError, IndexError, TypeError, ValueError


def is_nested(mask: Any) -> bool:
    if isinstance(mask, list | tuple):
        return any(part is None or np.iterable(part) for part in mask)
    return isinstance(mask, Mapping)


def as_flat(mask: Any) -> np.ndarray:
    """Empty unless it is one array of numbers."""
    try:
        return np.asarray(mask, float).ravel() != 0
    except MISFITS:
        return np.zeros(0, bool)


def end_to_end(mask: Any, form: Form, sizes: list[int]) -> np.ndarray | None:
    """From masks that are nested as the action is, or in one list. None if they fit neither way.

    `sizes` has each number of the form's row: a choice's count of values, or 0 for an amount.
    """
    if not is_nested(mask):
        return None
    if not isinstance(mask, Mapping) and len(mask) > len(sizes):
        return None  # such as a table of the combinations
    with contextlib.suppress(*MISFITS):
        flags = []
        for piece, span in zip(form.pieces, form.spans, strict=True):
            flags += _flags(piece.find(mask), sizes[span]) if any(sizes[span]) else []
        return np.array(flags, bool)
    with contextlib.suppress(*MISFITS):
        return np.array(_flags(mask, [size for size in sizes if size]), bool)
    return None


def _flags(mask: Any, sizes: list[int]) -> list[bool]:
    """For choices of those sizes. As in Gymnasium, None allows all."""
    if mask is None:
        return [True] * sum(sizes)
    if not is_nested(mask):
        return list(np.reshape(mask, sum(sizes)) != 0)
    share = len(sizes) // len(mask)
    groups = [sizes[at : at + share] for at in range(0, len(sizes), share)]
    return [x for pair in zip(mask, groups, strict=True) for x in _flags(*pair)]
