"""data.where, and the quality flags that call for it."""

import re
from typing import Any

import numpy as np
import polars as pl

from nfq.base import shell
from nfq.base.errors import InputError
from nfq.config import DataConfig
from nfq.data import cells
from nfq.data.log import Report
from nfq.data.numbers import Notation
from nfq.data.table import Table
from nfq.spaces.labels import SWITCHES, key, spelling_key

QUALITY_WORD = r"(?i)^\s*(good|bad|uncertain|questionable)"
QUALITY_NAME = re.compile(r"(.*[_.])?(q|qual|quality|validity)|.*quality")
GOOD_CODE = 192  # in OPC Classic


def meets(table: Table, name: str, condition: object, notation: Notation) -> np.ndarray:
    """[rows]."""
    column = table[name]
    if isinstance(condition, str) and spelling_key(condition) not in SWITCHES:
        found, codes = cells.distinct(column)
        return np.array([key(text) == key(condition) for text in found])[codes]
    low, high = _as_range(name, condition)
    values = notation.parse(column)
    if column.dtype == pl.String:
        words = column.str.strip_chars().str.to_lowercase()
        values = values.fill_null(words.replace_strict(SWITCHES, default=None))
    return values.is_between(low, high).fill_null(False).to_numpy()


def _as_range(name: str, condition: Any) -> tuple[float, float]:
    if isinstance(condition, str):
        condition = SWITCHES[spelling_key(condition)]
    ends = condition if isinstance(condition, list | tuple) else [condition] * 2
    if len(ends) != 2 or not all(isinstance(end, int | float | None) for end in ends):
        raise InputError(
            f"data.where for {name!r} must be [low, high], either of which may be null, or one "
            f"value, and not {condition!r}."
        )
    low, high = ends
    return -np.inf if low is None else float(low), np.inf if high is None else float(high)


def note_poor_quality(table: Table, config: DataConfig, notation: Notation, report: Report) -> None:
    """Such rows are kept: only the user knows which readings a flag is about."""
    marks = *config.action_names, config.reward, *config.where
    spoken_for = {key(name) for name in marks}
    wanted, is_poor = dict[str, object](), np.zeros(len(table), bool)
    for name, column in zip(table.header, table.frame, strict=True):
        if name and key(name) not in spoken_for and (good := _good_flag(name, column)):
            is_good = meets(table, name, good, notation)
            if is_good.any() and not is_good.all():
                wanted[name], is_poor = good, is_poor | ~is_good
    if wanted:
        pairs = ",".join(f"{name}:{good}" for name, good in wanted.items())
        report.notes.append(
            f"{table.source}: {is_poor.sum():,} rows, the first in {table.unit} "
            f"{table.lines[is_poor.argmax()]}, are not marked as good, and were used all the same. "
            f"To leave them out, add {shell.quote(f'data.where={{{pairs}}}')}."
        )


def _good_flag(name: str, column: pl.Series) -> str | int | None:
    """What a good reading would be marked with, if this is a column of such marks."""
    first = column[:10].drop_nulls()[:1]
    if column.dtype == pl.String and first.str.contains(QUALITY_WORD).any():
        return "Good"
    return GOOD_CODE if QUALITY_NAME.fullmatch(key(name)) else None
