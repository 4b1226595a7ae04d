"""The cells of one source, whatever its format, and errors that point at one of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np
import polars as pl

from nfq.base.errors import InputError
from nfq.spaces.labels import key

MAX_BYTES = 2 * 2**30
MAX_CELLS = 200_000_000


def check_size(source: str, size: int = 0, cells: int = 0) -> None:
    if size > MAX_BYTES or cells > MAX_CELLS:
        found = f"{size:,} bytes" if size > MAX_BYTES else f"{cells:,} cells"
        raise InputError(
            f"{source}: {found} is too large. The limit is {MAX_BYTES / 2**30:g} GiB and "
            f"{MAX_CELLS:,} cells. Keep fewer episodes or columns."
        )


def listed(names: list[str]) -> str:
    text = ", ".join(repr(name[:60]) for name in names[:30])
    return f"{text}, ..." if len(names) > 30 else text


@dataclass
class Table:
    source: str
    header: list[str]
    frame: pl.DataFrame  # its columns follow header, whose names may be empty or repeated
    lines: np.ndarray  # [rows] where each row is in the source
    unit: str = "line"  # what lines counts
    decimal: str | None = "."  # the mark to assume where no number shows it; None is neither
    short_lines: Sequence[int] = ()  # those with fewer cells than the header
    categorical: Sequence[str] = ()  # columns that the source itself declares to be labels
    units: dict[str, list[str]] = field(default_factory=dict)  # from the lines below the header
    # [rows] whether rows are missing after this one, and each clock that could be read, in seconds.
    breaks: np.ndarray = field(init=False)
    clocks: dict[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.breaks = np.zeros(len(self), bool)
        self.set_columns(self.header, self.frame)

    def set_columns(self, header: list[str], frame: pl.DataFrame) -> None:
        self.header, self.frame = header, frame
        self._places: dict[str, int] = {}
        self._spellings: dict[str, list[str]] = {}
        for at, name in enumerate(header):
            self._places.setdefault(name, at)
            if name:
                self._spellings.setdefault(key(name), []).append(name)

    def place(self, name: str) -> int:
        return self._places[name]

    def __len__(self) -> int:
        return self.frame.height

    def __getitem__(self, name: str) -> pl.Series:
        return self.frame.to_series(self.place(name))

    def __setitem__(self, name: str, cells: pl.Series) -> None:
        self.frame.replace_column(self.place(name), cells.alias(self[name].name))

    def need(self, wanted: str, setting: str) -> str:
        """`find`, for a column that a setting names."""
        if name := self.find(str(wanted)):
            return name
        raise InputError(
            f"{self.source} has no column {wanted!r}. Its columns are: {listed(self.header)}.\n"
            f"Name the right one with {setting}."
        )

    def find(self, wanted: str) -> str | None:
        """This table's spelling of a column name."""
        found = self._spellings.get(key(wanted), [])
        if len(found) > 1:
            raise InputError(
                f"{self.source}: the columns {found[0]!r} and {found[1]!r} have the same name. "
                "Rename or remove one."
            )
        return found[0] if found else None

    def take(self, rows: np.ndarray) -> None:
        self.frame, self.lines, self.breaks = self.frame[rows], self.lines[rows], self.breaks[rows]
        self.clocks = {name: clock[rows] for name, clock in self.clocks.items()}

    def blank(self, name: str, among: np.ndarray) -> np.ndarray:
        """[rows] which of the rows that the mask among marks have an empty cell."""
        mask = among.copy()
        mask[among] = _blank(self[name].gather(np.flatnonzero(among)))
        return mask

    def drop_blank_rows(self, names: list[str] | None = None) -> int:
        """Remove the rows in which every cell is empty, or every one of those, and count them."""
        columns = iter(self.frame if names is None else map(self.__getitem__, names))
        rows = np.flatnonzero(_blank(next(columns)))
        for cells in columns if len(rows) else ():
            rows = rows[_blank(cells.gather(rows))]
        if len(rows):
            self.take(np.delete(np.arange(len(self)), rows))
        return len(rows)

    def refuse_short_line(self, line: int) -> NoReturn:
        raise InputError(
            f"{self.source}, line {line}: fewer cells than the header has, so values may be in "
            "the wrong columns.\nGive the line a cell for each column."
        )

    def fail(self, name: str, rows: np.ndarray, problem: str, fix: str = "") -> NoReturn:
        """Refuse the first cell that the mask rows marks."""
        row = int(rows.argmax())
        value = str(self[name][row]).strip()[:60]
        if self[name][row] is None or not value:
            cause = "the cell is empty"
        elif key(value) == key(name):
            cause, fix = "the header is repeated", "Give each log as a file of its own."
        else:
            cause = f"{value!r} {problem}"
        more = f" ({rows.sum():,} such cells)" if rows.sum() > 1 else ""
        where = f"{self.source}, {self.unit} {self.lines[row]}, column {name!r}"
        raise InputError(f"{where}: {cause}{more}.\n{fix}".strip())


def _blank(cells: pl.Series) -> np.ndarray:
    """[rows] whether each cell is missing, NaN or only spaces."""
    if cells.dtype.is_float():
        return cells.is_nan().fill_null(True).to_numpy()
    mask = cells.is_null().to_numpy(writable=True)
    if cells.dtype == pl.String:
        rows = (cells < "!").arg_true()  # only text that starts with a space needs stripping
        mask[rows.to_numpy()] = (cells.gather(rows).str.strip_chars() == "").to_numpy()
    return mask
