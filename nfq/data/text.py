"""Delimited text, in any common encoding and with any common separator."""

import codecs
import contextlib
import csv
import io
import re
from pathlib import Path

import numpy as np
import polars as pl

from nfq.config import DataConfig
from nfq.data.log import Report
from nfq.data.table import HEADER_SEARCH, MAX_CELLS, Table, check_size, header_score, key
from nfq.errors import InputError

SEPARATORS = ",;\t| "
BYTE_ORDER_MARKS = {  # UTF-32 first, since its mark starts with that of UTF-16
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def read_text(path: Path, config: DataConfig, report: Report) -> Table:
    data = _utf8(path, report)
    top = data[: 2**20].decode(errors="ignore").split("\n")[:HEADER_SEARCH]
    above, separator, header = _find_header(top, config)
    report.skipped["above the header"] += above
    if len(data) > MAX_CELLS:
        check_size(str(path), cells=data.count(b"\n") * len(header))

    schema = {str(i): pl.String for i in range(len(header))}
    padded = separator == " " or any(f'{separator} "' in line for line in top)
    parsed = None if padded else _parse_fast(data, above + 1, separator, schema)
    frame, lines = parsed or _parse_slowly(path, data, above + 1, separator, schema)
    # Semicolons mostly come from places where 1.234 is a thousand and more.
    decimal = None if separator == ";" else "."
    short = _short_lines(data, separator, frame, lines)
    return Table(str(path), header, frame, lines, decimal=decimal, short_lines=short)


def _short_lines(data: bytes, separator: str, frame: pl.DataFrame, lines: np.ndarray) -> list[int]:
    """Lines that lack a cell, unless leaving off the last one is the habit of this file."""
    suspects = lines[frame.to_series(-1).is_null().to_numpy()]
    if not 0 < len(suspects) <= len(lines) / 2:
        return []
    ends = np.append(np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")), len(data))
    mark, needed = separator.encode(), frame.width - 1
    return [n for n in suspects.tolist() if data.count(mark, ends[n - 2], ends[n - 1]) < needed]


def _utf8(path: Path, report: Report) -> bytes:
    """The file as UTF-8, with a line feed at the end of each line."""
    data = path.read_bytes()
    encoding = next((e for mark, e in BYTE_ORDER_MARKS.items() if data.startswith(mark)), None)
    if encoding is None and b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    decoded = encoding is None and data.isascii()
    for guess in [] if decoded else [encoding] if encoding else ["utf-8", "cp1252"]:
        with contextlib.suppress(UnicodeDecodeError):
            data, decoded = data.decode(guess).encode(), True
            if guess == "cp1252":
                report.notes.append(f"{path} is not UTF-8 and was read as Windows-1252.")
            break
    if not decoded or re.search(rb"[\x01-\x08]", data[:4096]):
        raise InputError(
            f"{path} is not a log in a known format or encoding. "
            "Save it as CSV in UTF-8, or as Excel, Parquet or NPZ."
        )
    if re.search(rb"\r[^\n]", data[: 2**16]):
        data = re.sub(rb"\r+\n|\r", b"\n", data)
    # Fixed-width exports pad with NUL, and DOS ends a file with Ctrl-Z.
    return data.replace(b"\0", b"").rstrip(b"\x1a")


def _find_header(top: list[str], config: DataConfig) -> tuple[int, str, list[str]]:
    """The number of lines above the header, its separator, and its names."""
    best, found = None, (0, ",", [""])
    likely = [(i, line) for i, line in enumerate(top) if key(config.action) in key(line)]
    for number, line in likely or enumerate(top):
        for separator in SEPARATORS:
            # NumPy's savetxt writes the header as a comment.
            text = line.removeprefix("# ").rstrip("\r")[: csv.field_size_limit()]
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
            action, reward, width = header_score(cells, config)
            # Any title has spaces, so they count only as a last resort.
            score = (action and reward, action, separator != " " and width > 1, reward, width)
            if cells and (best is None or score > best):
                best, found = score, (number, separator, [cell.strip() for cell in cells])
    return found


def _parse_fast(
    data: bytes, skip: int, separator: str, schema: dict
) -> tuple[pl.DataFrame, np.ndarray] | None:
    """Every cell as text, and each row's line. None if the file is irregular."""
    try:
        frame = pl.read_csv(
            data, has_header=False, separator=separator, skip_lines=skip, schema=schema
        )
    except pl.exceptions.PolarsError:
        return None
    if b'"' in data and frame.height != data.count(b"\n") + (data[-1:] != b"\n") - skip:
        return None  # a cell spans lines, or a stray quote swallowed some
    return frame, np.arange(skip + 1, skip + 1 + frame.height)


def _parse_slowly(
    path: Path, data: bytes, skip: int, separator: str, schema: dict
) -> tuple[pl.DataFrame, np.ndarray]:
    """The same with the standard library, which can say where a fault is."""
    text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="\n")
    for _ in range(skip):
        text.readline()
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    width, frames, rows, lines = len(schema), [], [], [skip + 1]
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[width:]):
                raise InputError(
                    f"{path}, line {lines[-1]}: {len(cells)} cells, but the header has {width}.\n"
                    f"Put quotes around a value that contains {separator!r}."
                )
            rows.append((cells + [None] * width)[:width])
            lines.append(skip + reader.line_num + 1)
            if len(rows) == 50_000:  # Python strings take several times the memory
                frames.append(pl.DataFrame(rows, schema, orient="row"))
                rows = []
    except csv.Error as error:
        raise InputError(f"{path}, line {lines[-1]}: a quote is not closed ({error}).") from None
    frames.append(pl.DataFrame(rows, schema, orient="row"))
    return pl.concat(frames), np.array(lines[:-1])
