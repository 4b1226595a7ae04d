"""From a column's cells to flags, observations or actions.

Each function checks only the rows that the mask needed marks.
"""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from nfq.data.numbers import Notation, numbers
from nfq.data.table import Table

TRUE = ("1", "true", "t", "yes", "y", "x", "on", "wahr", "ja", "vrai", "oui")
FALSE = ("0", "false", "f", "no", "n", "off", "falsch", "nein", "faux", "non")
NUMBER_LIKE = r"(?i)^[^\p{L}]*\d|^\s*[+-]?(nan|inf)\s*$"  # 5, but also 5 kg, $5 and dates
MAX_LABELS = 256

Label = str | int | float


@dataclass(frozen=True)
class Values:
    """A column of amounts or, with labels, of indices into them."""

    origin: str
    array: np.ndarray
    labels: list[Any] | None = None

    def __getitem__(self, rows: np.ndarray | slice) -> "Values":
        return replace(self, array=self.array[rows])


def distinct(cells: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The distinct cells as text, with "" for a missing one, and each row's index into them."""
    if cells.dtype == pl.String:
        cells = cells.fill_null("")
        for sample in (cells.gather_every(101), cells):  # a few rows mostly show every label
            found = sample.unique().sort()
            indices = cells.cast(pl.Enum(found), strict=False).to_physical()
            if not indices.has_nulls():
                return found, indices.to_numpy()
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    found = cells.unique().sort()
    codes = found.search_sorted(cells).to_numpy()
    return found.cast(pl.String).fill_null(""), codes


def flags(table: Table, name: str | None) -> tuple[np.ndarray, np.ndarray]:
    """[rows] whether the flag is set, and [rows] whether it is in doubt."""
    if name is None:
        return np.zeros(len(table), bool), np.zeros(len(table), bool)
    cells = table[name]
    if cells.dtype == pl.String or cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        true, false = (cells == pl.Series([v]).cast(cells.dtype) for v in (1, 0))
        if (true | false).sum() == len(table):  # the usual case, and much quicker
            return true.to_numpy(), np.zeros(len(table), bool)
    found, codes = distinct(cells)
    words = found.str.strip_chars().str.to_lowercase().str.replace(r"^([01])[.,]0+$", "$1")
    is_true, is_false = words.is_in(TRUE).to_numpy(), words.is_in(FALSE).to_numpy()
    doubt = ~(is_true | is_false)
    if not is_false.any():  # only the set flags were written down
        doubt &= (words != "").to_numpy()
    return is_true[codes], doubt[codes]


def labels(table: Table, name: str, needed: np.ndarray, fix: str = "") -> Values:
    found, codes = distinct(table[name])
    found = found.str.strip_chars().str.normalize("NFC")
    if (empty := (found == "").to_numpy()).any() and (empty[codes] & needed).any():
        table.fail(name, empty[codes] & needed, "is missing", fix)
    return Values(f"{table.source}, column {name!r}", codes, found.to_list())


def observation(
    table: Table, name: str, needed: np.ndarray, notation: Notation, categorical: bool
) -> Values:
    if categorical:
        return labels(table, name, needed)
    fix = (
        f"If the column holds labels, say data.categorical=[{name.removeprefix('next_')}]. "
        "To leave it out, list the others in data.obs. For dropouts, see data.missing."
    )
    cells = table[name]
    first = cells.slice(int(needed.argmax()), 1)
    if cells.dtype == pl.String and needed.any() and not first.str.contains(NUMBER_LIKE).any():
        words = cells.filter(needed).unique().str.strip_chars()
        if not words.str.contains(NUMBER_LIKE).any():
            if len(words) > min(MAX_LABELS, max(8, needed.sum() / 2)):
                problem = f"starts {len(words):,} different texts, like an id or a comment"
                table.fail(name, np.arange(len(table)) == needed.argmax(), problem, fix)
            column = labels(table, name, needed, "To leave it out, list the others in data.obs.")
            if not words.str.to_lowercase().is_in(["true", "false"]).all():
                return column
            truth = np.array([w.lower() == "true" for w in column.labels or []], np.float32)
            return Values(column.origin, truth[column.array])
    return Values(f"{table.source}, column {name!r}", numbers(table, name, needed, notation, fix))


def actions(
    table: Table, name: str, needed: np.ndarray, notation: Notation, categorical: bool
) -> Values:
    """Labels that are all numbers or all text."""
    fix = "A row's action is followed by its reward and flags. Only a last row may have none."
    column = labels(table, name, needed, fix)
    text = pl.Series(column.labels, dtype=pl.String)
    if table[name].dtype != pl.String:
        notation = Notation(".")
    amounts = notation.parse(text).to_numpy()
    used = np.bincount(column.array[needed], minlength=len(text)) > 0
    numeric = text.str.contains(r"(?i)^[+\-\u2212]?([.,]?\d+([.,]\d*)?|nan|inf)$").to_numpy()
    if categorical or not (numeric | ~np.isnan(amounts))[used].any():
        return column
    if not np.isfinite(amounts[used]).all():
        fix = f"If the actions are labels, say data.categorical=[{name}]."
        numbers(table, name, needed, notation, fix)  # raises, naming the cell
    if table[name].dtype.is_float() and "" in text and (amounts[used] % 1 == 0).all():
        text = text.str.strip_suffix(".0")  # integers, which the gaps had turned into floats
    whole = re.compile(r"[+-]?\d+").fullmatch
    spelt = [int(t) if whole(t) else float(a) for t, a in zip(text, amounts, strict=True)]
    return replace(column, labels=spelt)
