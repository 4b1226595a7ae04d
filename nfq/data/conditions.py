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
QUALITY_NAME = re.compile(r".*quality|(.*[_.])?qual")
GOOD_CODES = [192, 255]  # in OPC Classic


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
    spoken_for = {key(name) for name in (*config.action_names, config.reward, *config.where)}
    wanted, is_poor = dict[str, object](), np.zeros(len(table), bool)
    for name, column in zip(table.header, table.frame, strict=True):
        if name and key(name) not in spoken_for and (good := _good_marks(name, column, notation)):
            condition, is_good = good
            if is_good.any() and not is_good.all():
                wanted[name], is_poor = condition, is_poor | ~is_good
    if not wanted:
        return
    settings = shell.mapping("data.where", config.where | wanted)
    if config.tag and config.missing == "refuse":
        settings += " data.missing=drop"
    report.notes.append(
        f"{table.source}: {is_poor.sum():,} rows, the first in {table.unit} "
        f"{table.lines[is_poor.argmax()]}, are not marked as good, and were used all the same. "
        f"To leave them out, set {settings}."
    )


def _good_marks(
    name: str, column: pl.Series, notation: Notation
) -> tuple[object, np.ndarray] | None:
    """If this is a column of such marks: a condition for the good ones, and which rows they are."""
    first = column[:10].drop_nulls()[:1]
    if column.dtype == pl.String and first.str.contains(QUALITY_WORD).any():
        is_good = column.str.contains(r"(?i)^\s*good").fill_null(False)
        commonest = column.filter(is_good).str.strip_chars().mode().min()
        return commonest, is_good.to_numpy()
    if QUALITY_NAME.fullmatch(key(name)):
        is_good = notation.parse(column).is_between(GOOD_CODES[0], GOOD_CODES[1])
        return GOOD_CODES, is_good.fill_null(False).to_numpy()
    return None
