"""Delimited text, in any common encoding and with any common separator."""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import charset_normalizer
import numpy as np
import polars as pl

from nfq.base.errors import InputError
from nfq.config import DataConfig
from nfq.data.headers import HEADER_SEARCH, MOST_MENTIONS, header_scores, sought_name
from nfq.data.log import Report
from nfq.data.table import MAX_CELLS, Table, check_size
from nfq.spaces.labels import key

SEPARATORS = ",;\t| "
# Given a free choice, the detector takes a short Western file for one in some other code page.
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_OPEN_QUOTE = re.compile(r'(^|[,;\t|] ?)"[^"]*$')
BLOCK = 2**18  # bytes that stay in the cache
FORMATS = "nfq reads CSV and other delimited text, Excel, Parquet, NPZ, HDF5 and Minari datasets."


def read_text(path: Path, config: DataConfig, report: Report) -> Table:
    data = _as_utf8(path, config, report)
    top = data[: 2**20].decode(errors="ignore").split("\n")[:HEADER_SEARCH]
    _refuse_controls(path, data)
    above, below, separator, header = _find_header(top, config)
    report.skipped["above the header"] += above
    if len(data) > MAX_CELLS:
        check_size(str(path), cells=data.count(b"\n") * len(header))

    schema = {str(i): pl.String for i in range(len(header))}
    padded = separator == " " or any(f'{separator} "' in line for line in top)
    parsed = None if padded else _parse_fast(data, below, separator, schema)
    frame, lines = parsed or _parse_slowly(path, data, below, separator, schema)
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


def _as_utf8(path: Path, config: DataConfig, report: Report) -> bytes:
    """Which is what Polars reads. Each line ends with a line feed."""
    allowed = [_codec(config.encoding)] if config.encoding else ENCODINGS
    found = charset_normalizer.from_bytes(path.read_bytes(), cp_isolation=allowed, threshold=1)
    # Its own ranking takes some UTF-8 for Windows-1252, as in a file whose minus signs are U+2212.
    match = min(found, key=lambda match: match.encoding != "utf_8", default=None)
    if match is None:
        raise InputError(
            f"{path} is not a log in a known format, nor text in {config.encoding or 'Unicode'}.\n"
            f"{FORMATS} If it is text, name its encoding with data.encoding."
        )
    if match.encoding == "cp1252" and not config.encoding:
        report.notes.append(
            f"{path} is not UTF-8 and was read as Windows-1252. data.encoding names another."
        )
    data = bytes(match.raw) if match.encoding == "utf_8" else str(match).encode()
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data.removeprefix(codecs.BOM_UTF8)


def _codec(name: str) -> str:
    try:
        return codecs.lookup(name).name.removesuffix("-sig")
    except LookupError:
        raise InputError(f"data.encoding={name} is not an encoding, such as cp1250.") from None


def _refuse_controls(path: Path, data: bytes) -> None:
    """No log has them, but a damaged file may."""
    codes = np.frombuffer(data, np.uint8)
    for start in range(0, len(codes), BLOCK):
        block = codes[start : start + BLOCK]
        beyond_return = block - 0x0E  # those below it wrap around
        is_control = (block < ord("\t")) | (beyond_return < 0x1B - 0x0E)
        if is_control.any():
            place = start + int(is_control.argmax())
            line = data.count(b"\n", 0, place) + 1
            raise InputError(
                f"{path}, line {line}: the control character {chr(data[place])!r}. The file is "
                "damaged there, or needs data.encoding, or is not a log in a known format.\n"
                + FORMATS
            )


class _Header(NamedTuple):
    above: int  # lines before it
    below: int  # lines before the first row
    separator: str
    names: list[str]


def _find_header(top: list[str], config: DataConfig) -> _Header:
    best, found = None, _Header(0, 1, ",", [""])
    records = list(_records(top))
    likely = [record for record in records if sought_name(config) in key(record[2])]
    # Where the name is a tag in the rows, the header lacks it.
    candidates = likely if 0 < len(likely) <= MOST_MENTIONS else records
    for separator in SEPARATORS:
        lines = [_cells(line, separator) for _, _, line in candidates]
        scored = zip(candidates, lines, header_scores(lines, config), strict=True)
        for (above, below, _), cells, (action, reward, width) in scored:
            # Any title has spaces, so they count only as a last resort.
            has_both = action and reward
            score = (has_both, action, separator != " " and width > 1, reward, width, -above)
            if cells and (best is None or score > best):
                best, found = score, _Header(above, below, separator, [x.strip() for x in cells])
    return found


def _cells(line: str, separator: str) -> list[str]:
    text = line.removeprefix("# ")[: csv.field_size_limit()]  # NumPy's savetxt writes a comment
    return next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])


def _records(top: list[str]) -> Iterator[tuple[int, int, str]]:
    """Where each begins and ends, and its text. A line break inside quotes becomes a space."""
    start = 0
    while start < len(top):
        end = start + 1
        if top[start].count('"') % 2 and _OPEN_QUOTE.search(top[start]):
            quotes = itertools.accumulate(line.count('"') for line in top[start:])
            end = next((start + at + 1 for at, count in enumerate(quotes) if count % 2 == 0), end)
        yield start, end, " ".join(top[start:end])
        start = end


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
    if b'"' in data and frame.height != data.count(b"\n", 0, -1) + 1 - skip:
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
    width = len(schema)
    frames, rows = [], []
    lines = [skip + 1]  # where each row begins, and where the next one would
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
