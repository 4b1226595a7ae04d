"""Numbers from cells, with either decimal mark."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from nfq.data.table import Table

AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 is about one, or about a thousand
FILL_IN = "Fill it in, or say what a missing value means: data.missing=drop or data.missing=hold."
SAY_MARK = """Say which is the decimal mark with data.decimal=. or 'data.decimal=","'."""


@dataclass(frozen=True)
class Notation:
    """How one table writes numbers."""

    mark: str | None  # None where the table does not show it
    stated: bool = False  # by the user, so the other mark groups thousands even in 1,234

    def parse(self, cells: pl.Series) -> pl.Series:
        """Float64, and null where a cell is not a number."""
        if cells.dtype != pl.String:
            return cells.cast(pl.Float64, strict=False)
        values = self._plain(cells)
        for tidy in (lambda text: text.str.strip_chars(), self.ungroup):
            if values.null_count() > cells.null_count():
                values = values.fill_null(self._plain(tidy(cells)))
        return values

    def _plain(self, text: pl.Series) -> pl.Series:
        if self.mark == ".":
            return text.cast(pl.Float64, strict=False)
        pointed = text.str.replace(",", ".", literal=True) if self.mark else text
        values = pointed.cast(pl.Float64, strict=False)
        return values.set(text.str.contains(".", literal=True), None)

    def ungroup(self, cells: pl.Series) -> pl.Series:
        """Text with a plain minus sign and no thousands separators."""
        text = cells.str.strip_chars().str.replace("\N{MINUS SIGN}", "-", literal=True)
        group = r"[\s'\u2019" + {".": ",", ",": ".", None: ""}[self.mark] + "]"
        decimals = rf"({re.escape(self.mark)}\d*)?" if self.mark else ""
        grouped = text.str.contains(rf"^[+-]?[1-9]\d{{0,2}}({group}\d{{3}})+{decimals}$")
        if not self.stated:
            grouped &= ~text.str.contains(AMBIGUOUS)
        return text.str.replace_all(group, "").zip_with(grouped, text)


def find_notation(table: Table, names: list[str], decimal: str | None) -> Notation:
    """The decimal mark that most of the unambiguous numbers in these columns have."""
    # Outside text files, a number has a point whatever the user's own mark is.
    if decimal == "." or (decimal and table.unit == "line"):
        return Notation(decimal, stated=True)
    columns = [table[name] for name in names if table[name].dtype == pl.String]
    strides = [len(table) // 1000 + 1, 1] if columns else []  # a sample first, then every row
    for stride in strides:
        text = pl.concat([cells.gather_every(stride) for cells in columns]).str.strip_chars()
        text = text.filter(~text.str.contains(AMBIGUOUS))
        point, comma = (
            int(text.str.contains(rf"^[+\-\u2212]?[\d\s'{other}]*[{mark}]\d+([eE].?\d+)?$").sum())
            for mark, other in (".,", ",.")
        )
        if point or comma:
            return Notation("," if comma > point else ".")
        if table.decimal:
            break
    return Notation(decimal or table.decimal)


def numbers(
    table: Table, name: str, needed: np.ndarray, notation: Notation, fix: str = ""
) -> np.ndarray:
    """[rows] float32, finite in the rows that the mask needed marks."""
    cells = table[name]
    if not (cells.dtype.is_numeric() or cells.dtype in (pl.String, pl.Boolean)):
        table.fail(name, needed, "is not a number", fix)
    exact = notation.parse(cells)
    values = exact.cast(pl.Float32).to_numpy()
    bad = needed & ~np.isfinite(values)
    if not bad.any():
        return values

    if (empty := table.blank(name, bad) & ~exact.is_nan().fill_null(False).to_numpy()).any():
        table.fail(name, empty, "", FILL_IN)
    text = bad & exact.is_null().to_numpy()
    if not text.any():
        fix = FILL_IN if np.isnan(values[bad.argmax()]) else ""
        table.fail(name, bad, "is not a finite number that fits float32 (3.4e38)", fix)
    marked = text & cells.str.contains(r"^[-+\d\s]*[.,]\d+\s*$").fill_null(False).to_numpy()
    if marked.any():
        problem = "is ambiguous, or has another decimal mark than the other numbers"
        table.fail(name, marked, problem, SAY_MARK)
    if needed.sum() / 2 < text.sum() < needed.sum():
        table.fail(name, needed & ~text, "is a number in a column of text", fix)
    table.fail(name, text, "is not a number", fix)
