"""Logs that read back exactly."""

import contextlib
import io
import os
import re
import secrets
import zipfile
from pathlib import Path

import numpy as np

from nfq.base.errors import InputError
from nfq.base.imports import require
from nfq.data.read import require_polars

SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx", ".npz")
SHEET_ROWS = 2**20 - 1  # Excel's limit, less the header
CELL_LENGTH = 2**15 - 1


def check_writable(path: str | os.PathLike, rows: int = 0) -> None:
    """Raise what write_log would raise about this path, for a log with that many rows."""
    path = Path(os.path.expanduser(path))
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: end the name of a log with one of {', '.join(SUFFIXES)}.")
    if os.path.lexists(path):
        raise InputError(f"{path} exists already. Choose another name, or remove it.")
    folder = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"{path} cannot be written: {folder} is not a writable folder.")
    if suffix == ".xlsx":
        require("openpyxl", "excel")
        if rows > SHEET_ROWS:
            raise InputError(f"{path}: a sheet holds {SHEET_ROWS:,} rows. Use .parquet or .csv.")
    if suffix != ".npz":
        require_polars()


def write_log(path: str | os.PathLike, columns: dict[str, np.ndarray]) -> None:
    """Write columns of one length. The file appears whole or not at all, and replaces nothing."""
    path = Path(os.path.expanduser(path))
    columns = {name: np.asarray(values) for name, values in columns.items()}
    columns = {name: a.astype(str) if a.dtype.kind in "OS" else a for name, a in columns.items()}
    shapes = {values.shape for values in columns.values()}
    if [len(shape) for shape in shapes] != [1]:
        raise InputError(f"{path}: columns must be 1-D and of one length, not {sorted(shapes)}.")
    check_writable(path, shapes.pop()[0])
    if path.suffix.lower() == ".xlsx":
        _check_cells(path, columns)
    draft = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            _write(draft, path.suffix.lower(), columns)
            _publish(draft, path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}.") from None


def _check_cells(path: Path, columns: dict[str, np.ndarray]) -> None:
    labels = [x for a in columns.values() if a.dtype.kind == "U" for x in np.unique(a).tolist()]
    for text in *columns, *labels:
        if len(text) > CELL_LENGTH or re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", text):
            raise InputError(
                f"{path}: a cell cannot hold {text!r:.80}, which has a control character or over "
                f"{CELL_LENGTH:,} characters. Use .parquet or .csv."
            )


def _publish(draft: Path, path: Path) -> None:
    try:
        os.link(draft, path)  # unlike a rename, fails if the file has appeared meanwhile
    except OSError:  # that, or the file system has no hard links
        check_writable(path)
        draft.rename(path)


def _write(path: Path, suffix: str, columns: dict[str, np.ndarray]) -> None:
    if suffix == ".npz":
        with zipfile.ZipFile(path, "w") as archive:  # savez cannot take a column named "file"
            for name, values in columns.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, values, allow_pickle=False)
    elif suffix == ".xlsx":
        _write_sheet(path, {name: _printable(values) for name, values in columns.items()})
    else:
        polars = require_polars()
        with path.open("wb") as file:
            if suffix == ".parquet":
                content = io.BytesIO()  # Polars would report a full disk as an error of its own
                polars.DataFrame(columns).write_parquet(content)
                file.write(content.getbuffer())
                return
            # A space, which reading strips, keeps a spreadsheet from running text as a formula.
            formula = r"^([=+@\t\r\n-])"
            frame = polars.DataFrame(
                {re.sub(formula, r" \1", name): _printable(a) for name, a in columns.items()}
            )
            frame = frame.with_columns(polars.col(polars.String).str.replace(formula, " $1"))
            frame.write_csv(file, separator="\t" if suffix == ".tsv" else ",")


def _printable(values: np.ndarray) -> np.ndarray:
    """Flags as 0 and 1, and float32 as a short decimal that reads back as the same bits."""
    if values.dtype == bool:
        return values.astype(np.int8)
    if values.dtype != np.float32:
        return values
    polars = require_polars()
    short = polars.Series(values).cast(polars.String).cast(polars.Float64).to_numpy()
    # Text is read through float64, and 7.038531e-26 does not survive being rounded twice.
    return np.where(short.astype(np.float32) == values, short, values)


def _write_sheet(path: Path, columns: dict[str, np.ndarray]) -> None:
    openpyxl = require("openpyxl", "excel")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("log")

    def cell(value: str | float) -> object:
        # Left to itself, openpyxl takes "=..." for a formula and keeps only 16 digits.
        result = openpyxl.cell.WriteOnlyCell(sheet, str(value))
        result.data_type = "s" if isinstance(value, str) or not np.isfinite(value) else "n"
        return result

    content = io.BytesIO()
    try:
        sheet.append([cell(name) for name in columns])
        for row in zip(*(values.tolist() for values in columns.values()), strict=True):
            sheet.append([cell(value) for value in row])
        book.save(content)
    except OSError:
        with contextlib.suppress(Exception):  # left open, its temporary file fails again at exit
            sheet.close()
        raise
    path.write_bytes(content.getbuffer())
