"""Vectors written into single cells, as Python and NumPy print them."""

import polars as pl

from nfq.config import DataConfig
from nfq.data.table import Table, check_size
from nfq.spaces.labels import key

VECTOR = (
    r"(?s)^\s*(?:array\(|tensor\()?"
    r"[\[(]([-+\d\s.,eE\[\]naif]*\d[^\])]*)[\])]"  # the entries
    r"[\])\s]*(?:,\s*\w+=.*)?$"  # then at most a dtype or a device: "(1) low" is a label
)


def spread_vectors(table: Table, config: DataConfig) -> None:
    """A column of them becomes name_0, name_1 and so on. Labels and the action stay whole."""
    whole = [*config.action_names, *(config.categorical or ())]
    whole = [key(prefix + name) for name in whole for prefix in ("", "next_")]
    header: list[str] = []
    columns: list[pl.Series] = []
    for name, cells in zip(table.header, table.frame, strict=True):
        first = cells[:10].drop_nulls()[:1]
        is_wanted = config.obs is None or any(
            key(name).removeprefix("next_") in (key(x), key(x).rpartition("_")[0])
            for x in config.obs
        )
        may_spread = cells.dtype == pl.String and key(name) not in whole and is_wanted
        if may_spread and first.str.contains(VECTOR).any():
            parts = _entries(table, name, cells)
        else:
            parts = {name: cells}
        header += parts
        columns += parts.values()
    table.header = header
    table.frame = pl.DataFrame([cells.alias(str(at)) for at, cells in enumerate(columns)])


def _entries(table: Table, name: str, cells: pl.Series) -> dict[str, pl.Series]:
    entries = cells.str.extract(VECTOR).str.extract_all(r"[^\s,\[\]]+")
    sizes = entries.list.len()
    size = sizes.drop_nulls()[0]
    is_given = cells.str.strip_chars().fill_null("") != ""
    if (is_odd := (sizes.ne_missing(size) & is_given).to_numpy()).any():
        table.fail(name, is_odd, f"is not a vector of {size} numbers, as the first one is")
    check_size(table.source, cells=size * len(table))
    # Python writes a point, whatever the mark of the other columns.
    numbers = entries.list.eval(pl.element().cast(pl.Float64, strict=False))
    return {f"{name}_{at}": numbers.list.get(at) for at in range(size)}
