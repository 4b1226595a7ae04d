"""One sheet of a workbook."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nfq.base.errors import InputError
from nfq.base.imports import require
from nfq.config import DataConfig
from nfq.data.headers import HEADER_SEARCH, header_scores
from nfq.data.log import Report
from nfq.data.table import Table, check_size
from nfq.spaces.labels import key


def read_excel(path: Path, config: DataConfig, report: Report) -> Table:
    fastexcel = require("fastexcel", "excel")
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_size(str(path), sum(part.file_size for part in archive.infolist()))
        book = fastexcel.read_excel(path.read_bytes())
        sheet, text = _choose_sheet(path, book, config)
        numbers = _load(book, sheet, "float")
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path} cannot be read as a workbook: {cause}") from None
    if len(book.sheet_names) > 1:
        report.notes.append(f"{path}: only the sheet {sheet!r} was read.")

    # As text, numbers come with nine decimals. Those that lose by it are spelt out again.
    frame = text.select(
        pl.when(cells.cast(pl.Float64, strict=False) != exact)
        .then(exact.cast(pl.String))
        .otherwise(cells)
        .alias(cells.name)
        for cells, exact in zip(text, numbers, strict=True)
    )
    above = _header_row(text, config)
    report.skipped["above the header"] += above
    header = [" ".join((name or "").strip().splitlines()) for name in text.row(above)]
    lines = np.arange(above + 2, frame.height + 1)
    return Table(f"{path}, sheet {sheet!r}", header, frame[above + 1 :], lines, "row")


def _load(book: Any, sheet: str, dtype: str) -> pl.DataFrame:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()


def _header_row(text: pl.DataFrame, config: DataConfig) -> int:
    scores = header_scores(text.head(HEADER_SEARCH).rows(), config)
    return scores.index(max(scores))


def _choose_sheet(path: Path, book: Any, config: DataConfig) -> tuple[str, pl.DataFrame]:
    """The sheet that data.sheet names, or else the only one with an action column."""
    names = [n for n in book.sheet_names if not config.sheet or key(n) == key(str(config.sheet))]
    sheets = {name: text for name in names if (text := _load(book, name, "string")).height}
    logs = [
        name
        for name, text in sheets.items()
        if len(sheets) == 1 or max(header_scores(text.head(HEADER_SEARCH).rows(), config))[0]
    ]
    if len(logs) != 1:
        named = f" named {config.sheet!r}" if config.sheet else ""
        raise InputError(
            f"{path}: {len(logs) or 'no'} sheets{named} hold a log with a column "
            f"{config.tag or config.action!r}.\n"
            f"Choose one with data.sheet=NAME: {', '.join(book.sheet_names)}."
        )
    return logs[0], sheets[logs[0]]
