"""From whatever names or holds a log to its tables."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl

from nfq.base import shell
from nfq.base.errors import InputError
from nfq.config import DataConfig
from nfq.data.arrays import (
    from_arrays,
    from_columns,
    from_pandas,
    read_hdf5,
    read_npz,
    read_parquet,
)
from nfq.data.excel import read_excel
from nfq.data.headers import drop_unit_lines
from nfq.data.log import Report
from nfq.data.minari import minari_folder, read_minari
from nfq.data.table import Table, check_size
from nfq.data.text import read_text


def tables(source: object, config: DataConfig, report: Report) -> Iterator[Table]:
    """One table for each source, read when it is asked for, with no empty rows."""
    sources = [_locate(s) for s in (source if isinstance(source, list | tuple) else [source])]
    if not sources:
        raise InputError("The list of logs is empty. Name at least one in data.path.")
    paths = [s for s in sources if isinstance(s, Path)]
    seen = set()
    for path in paths:
        if path.resolve() in seen:
            raise InputError(f"{path} is given twice. Name each log once.")
        seen.add(path.resolve())
    everything = str(paths[0]) if len(paths) == 1 else f"{len(sources)} logs together"
    check_size(everything, sum(path.stat().st_size for path in paths))

    cells = 0
    for number, item in enumerate(sources, 1):
        table = _read(item, f"log {number}" if len(sources) > 1 else "the log", config, report)
        cells += len(table) * len(table.header)
        check_size(everything, cells=cells)
        if len(table):
            report.skipped["empty"] += table.drop_blank_rows()
        if not config.literal:
            drop_unit_lines(table, report)
        if not len(table):
            raise InputError(f"{table.source} has no rows. A log is a header and a row per step.")
        report.sources.append(table.source)
        yield table


def _locate(source: object) -> object:
    if isinstance(source, str) and source.startswith("minari:"):
        return minari_folder(source.removeprefix("minari:"))
    if not isinstance(source, str | os.PathLike):
        return source
    path = Path(os.path.expanduser(source))
    if not os.path.exists(path):
        where = "" if path.is_absolute() else f" in {Path.cwd()}"
        hint = " Patterns are not expanded: list the files." if "*" in path.name else ""
        raise InputError(f"There is no file {shell.quote(str(path))}{where}.{hint}")
    return path


def _read(source: object, name: str, config: DataConfig, report: Report) -> Table:
    if isinstance(source, Path):
        try:
            return _read_file(source, config, report)
        except OSError as error:
            raise InputError(f"{source} cannot be read: {error.strerror or error}.") from None
    if isinstance(source, pl.DataFrame):
        return from_columns(name, source.to_dict().items(), config)
    if isinstance(source, Mapping):
        return from_arrays(name, source, config, report)
    if hasattr(source, "columns") and hasattr(source, "iloc"):
        return from_pandas(name, source, config)
    raise InputError(
        f"A log is a path, a DataFrame, a dict of arrays or a list of those, "
        f"and not {type(source).__name__}."
    )


def _read_file(path: Path, config: DataConfig, report: Report) -> Table:
    """The first bytes decide where they can: many an .xls export is really text."""
    if path.is_dir():
        return read_minari(path, config)
    if not path.is_file():
        raise InputError(f"{path} is not a regular file. Save the log to a file first.")
    with path.open("rb") as file:
        start = file.read(4)
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml"):
        raise InputError(f"{path} holds settings, and is no log. Give it as preset={path}.")
    if suffix == ".npz":
        return read_npz(path, config, report)
    if start == b"\x89HDF":
        return read_hdf5(path, config, report)
    if suffix == ".parquet" or start == b"PAR1":
        return read_parquet(path, config)
    if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return read_excel(path, config, report)
    return read_text(path, config, report)
