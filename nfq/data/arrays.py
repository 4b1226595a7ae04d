"""Sources whose columns have types: dicts of arrays, DataFrames, NPZ, HDF5 and Parquet."""

import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nfq.base.errors import InputError
from nfq.base.imports import require
from nfq.config import DataConfig
from nfq.data import d3rlpy
from nfq.data.cells import MAX_LABELS
from nfq.data.log import Report
from nfq.data.table import Table, check_size
from nfq.spaces.labels import key

ONE_PER_ROW = ("episode", "terminated", "truncated", "done", "step", "time", "timestamp")
D4RL_RENAMED = {
    "actions": "action",
    "rewards": "reward",
    "terminals": "terminated",
    "timeouts": "truncated",
    "terminations": "terminated",  # these two are Minari's
    "truncations": "truncated",
    "episode_terminals": "truncated",  # d3rlpy 1 marks every end with it
}
D4RL_NAMES = (
    *("observations", "next_observations", *D4RL_RENAMED),
    *("dones", "episode_starts"),  # as other libraries add them
)


def read_npz(path: Path, config: DataConfig, report: Report) -> Table:
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(str(path), sum(part.file_size for part in archive.infolist()))
        with np.load(path, allow_pickle=False) as file:
            return from_arrays(str(path), file, config, report)
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} cannot be read as NPZ: {error}.\n"
            "Save arrays of numbers or strings with numpy.savez; objects are never unpickled."
        ) from None


def read_hdf5(path: Path, config: DataConfig, report: Report) -> Table:
    h5py = require("h5py", "minari")
    with h5py.File(path, "r") as file:
        names: list[str] = []
        file.visit(names.append)
        arrays = {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}
        check_size(str(path), sum(array.nbytes for array in arrays.values()))
        if d3rlpy.is_by_episode(arrays):
            arrays = d3rlpy.end_to_end(str(path), arrays)
        return from_arrays(str(path), arrays, config, report)


def from_arrays(
    source: str, arrays: Mapping[Any, Any], config: DataConfig, report: Report
) -> Table:
    """Arrays that cannot be columns are never read, if nothing says that they are needed."""
    names = {name: name for name in arrays}
    if {"observations", "actions"} <= names.keys() and config.action_names[0] not in names:
        names = {name: name for name in names if _belongs_with_d4rl(name, config)}
        for name, renamed in D4RL_RENAMED.items():
            if name in names and not _is_named(name, config) and renamed not in names.values():
                names[name] = renamed
    elif config.obs is not None and not (config.reward_fn or config.where or config.tag):
        names = {name: name for name in names if _may_be_needed(name, arrays, config)}
    columns = [(names[name], arrays[name]) for name in names]
    columns = [(x, y) for x, y in columns if getattr(y, "ndim", 1) or _is_named(x, config)]
    read = {name for name, _ in columns}
    report.ignored_columns += [str(name) for name in arrays if names.get(name) not in read]
    return from_columns(source, columns, config)


def _belongs_with_d4rl(name: object, config: DataConfig) -> bool:
    """Such files also hold the simulator's state and the policy's weights, which are left out."""
    if name in (*D4RL_NAMES, *ONE_PER_ROW) or _is_named(name, config):
        return True
    clocks = [config.time] if isinstance(config.time, str) else config.time or []
    if key(str(name)) in map(key, [*clocks, *config.where]):
        return True
    return name in (config.mask, f"next_{config.mask}")


def _is_named(name: object, config: DataConfig) -> bool:
    """Whether a setting names this array, or an entry of it."""
    marks = config.reward, config.terminated, config.truncated, config.episode
    named = [key(x) for x in (*config.action_names, *(config.obs or ()), *marks) if x]
    stem = key(str(name)).removeprefix("next_")
    return any(stem in (x, x.rpartition("_")[0]) for x in named)


def _may_be_needed(name: object, arrays: Mapping[Any, Any], config: DataConfig) -> bool:
    """Any array with a value for each action may be a clock, a flag or a mask."""
    if _is_named(name, config):
        return True
    try:
        lengths = {len(arrays[x]) for x in arrays if _is_named(x, config)}
        return len(arrays[name]) in lengths
    except (TypeError, ValueError):  # it has no length, or holds pickled objects
        return False


def read_parquet(path: Path, config: DataConfig) -> Table:
    try:
        scan = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
        rows = scan.select(pl.len()).collect().item()
        check_size(str(path), cells=rows * len(scan.collect_schema()))
        frame = scan.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path} cannot be read as Parquet: {cause}") from None
    return from_columns(str(path), frame.to_dict().items(), config)


def from_pandas(source: str, frame: Any, config: DataConfig) -> Table:
    if any(frame.index.names):
        frame = frame.reset_index(
            [name for name in frame.index.names if name and name not in frame.columns]
        )
    columns = []
    for name, cells in frame.items():
        plain = isinstance(cells.dtype, np.dtype) and cells.dtype != object
        columns.append((name, cells.to_numpy() if plain else cells.to_numpy(object, na_value=None)))
    return from_columns(source, columns, config)


def from_columns(source: str, columns: Iterable[tuple[Any, Any]], config: DataConfig) -> Table:
    header: list[str] = []
    series: list[pl.Series] = []
    for name, values in columns:
        try:
            for flat_name, cells in _flatten(str(name).strip(), values, config):
                header.append(flat_name)
                series.append(cells.alias(str(len(series))))
        except InputError as error:
            raise InputError(f"{source}, {error}") from None
        except (ValueError, TypeError, pl.exceptions.PolarsError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(
                f"{source}, column {name!r}: expected a number, a label or a vector of one size "
                f"in each row ({cause})."
            ) from None
        if len(series[-1]) != len(series[0]):
            raise InputError(
                f"{source}: column {name!r} has {len(series[-1]):,} rows, but {header[0]!r} has "
                f"{len(series[0]):,}. Give one row per step in every column."
            )
        check_size(source, cells=len(series) * len(series[0]))
    frame = pl.DataFrame(series)
    return Table(source, header, frame, np.arange(frame.height), "row index")


def _flatten(name: str, values: Any, config: DataConfig) -> Iterator[tuple[str, pl.Series]]:
    """One column as it is, or a vector per row as name_0, name_1 and so on."""
    if isinstance(values, pl.Series):
        if not values.dtype.is_nested():
            text = values.dtype in (pl.Categorical, pl.Enum, pl.Null, pl.Binary)
            yield name, values.cast(pl.String) if text else values
            return
        values = values.to_list()
    array = np.asarray(values)
    if array.dtype == object and array.size and np.ndim(array.flat[0]):
        array = np.array(array.tolist())
    if array.ndim == 0 or 0 in array.shape[1:] or array.dtype.kind in "cV":
        raise ValueError(f"got {array.dtype} of shape {array.shape}")
    if array.ndim == 1:
        yield name, _series(array)
        return
    check_size(f"column {name!r}", cells=array.size)
    flat = array.reshape(len(array), np.prod(array.shape[1:]))
    if (
        isinstance(config.action, str)
        and key(name) == key(config.action)
        and _may_be_classes(flat, config)
    ):
        yield name, _vector_labels(array, flat)
    elif flat.shape[1] == 1 and key(name) in (key(config.reward), *ONE_PER_ROW):
        yield name, _series(flat[:, 0])
    else:
        yield from ((f"{name}_{i}", _series(cells)) for i, cells in enumerate(flat.T))


def _may_be_classes(vectors: np.ndarray, config: DataConfig) -> bool:
    if vectors.dtype.kind != "f" or config.categorical:
        return True
    return len(np.unique(np.nan_to_num(vectors[:10_000]), axis=0)) <= MAX_LABELS


def _series(array: np.ndarray) -> pl.Series:
    kind = array.dtype.kind
    if kind == "O":
        # NaN is not equal to itself, and is how pandas marks missing text.
        return pl.Series([None if v is None or v != v else str(v) for v in array], dtype=pl.String)
    if kind in "US":
        return pl.Series(array.astype(str).tolist(), dtype=pl.String)
    if kind in "Mm":
        return pl.Series(array.astype(f"{kind}8[us]"))
    if kind == "f" and array.itemsize not in (4, 8):
        return pl.Series(array.astype(np.float64))
    return pl.Series(np.ascontiguousarray(array, array.dtype.newbyteorder("=")))


def _vector_labels(array: np.ndarray, flat: np.ndarray) -> pl.Series:
    """Each row as JSON text, or missing if it holds a NaN."""
    if array.dtype.kind == "f":
        array = array + 0.0  # -0.0 and 0.0 are one action
    rows = pl.DataFrame({str(i): _series(cells) for i, cells in enumerate(flat.T)})
    codes = rows.to_struct().rank("dense").to_numpy() - 1
    labels = [json.dumps(array[i].tolist()) for i in np.unique(codes, return_index=True)[1]]
    return pl.Series([None if "NaN" in s else s for s in labels], dtype=pl.String).gather(codes)
