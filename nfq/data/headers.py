"""Which line of a sheet or a text names the columns, and the lines of units below it."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from nfq.config import DataConfig
from nfq.data.log import Report
from nfq.data.table import Table
from nfq.spaces.labels import key

HEADER_SEARCH = 200  # lines
MOST_MENTIONS = 3  # of the action's name. More lines that hold it are rows, and it is their tag.
MOST_UNIT_LINES = 5
SAMPLE = 50  # rows
AMOUNT = r"^\s*[-+\u2212]?[.,]?\d[\d\s.,']*([eE][-+]?\d+)?\s*$"
DATE_OR_TIME = r"^\s*(\d{1,4}[-./]\w{1,3}[-./](\d\d|\d{4})\b|\d\d?:\d\d)"
DATA = rf"{AMOUNT}|{DATE_OR_TIME}|^\s*\d{{4}}-\d\d-\d\d"
DROPOUT = r"(?i)^(nan|n/?a|null|bad.*|#\w.*)$"

Cells = Sequence[str | None]


def sought_name(config: DataConfig) -> str:
    """One that the header must hold."""
    return key(config.tag or config.action_names[0])


def header_scores(lines: Sequence[Cells], config: DataConfig) -> list[tuple[bool, bool, int]]:
    """Higher for the header than for the title lines above it and the rows below."""
    name = sought_name(config)
    keyed = [tuple(key(cell) for cell in cells if cell and cell.strip()) for cells in lines]
    has_name = [len(keys) > 1 and (name in keys or f"{name}_0" in keys) for keys in keyed]
    mentions = {keys for keys, has in zip(keyed, has_name, strict=True) if has}
    is_value = len(mentions) > MOST_MENTIONS
    scores = []
    for cells, keys, has in zip(lines, keyed, has_name, strict=True):
        has_reward = key(config.reward) in keys and not config.tag
        is_row = is_value and any(re.search(DATA, cell) for cell in cells if cell)
        scores.append((has and (has_reward or not is_row), has_reward, len(keys)))
    return scores


def drop_unit_lines(table: Table, report: Report) -> None:
    """Lines below the header with no number and no time, and with words above numbers."""
    count = 0
    while count < min(MOST_UNIT_LINES, len(table) - 1) and not _holds_data(table, count):
        count += 1
    if not count:
        return
    has_words_above_numbers = False
    for cells in table.frame[: count + SAMPLE]:
        words, below = cells[:count].str.strip_chars(), cells[count:].str.strip_chars()
        words, below = words.filter(words != ""), below.filter(below != "")
        if (words.is_in(below.implode()) & (words != "-")).any():  # it is a label
            return
        words = words.filter(~words.str.contains(DROPOUT))
        is_numeric = below.str.contains(AMOUNT).sum() > len(below) / 2
        has_words_above_numbers |= is_numeric and len(words) > 0
    if has_words_above_numbers:
        units = zip(table.header, table.frame[:count], strict=True)
        table.units = {name: cells.drop_nulls().to_list() for name, cells in units}
        report.skipped["units and the like, below the header"] += count
        table.take(np.arange(count, len(table)))


def _holds_data(table: Table, row: int) -> bool:
    if any(kind != pl.String for kind in table.frame.dtypes):
        return True
    cells = pl.Series(table.frame.row(row), dtype=pl.String)
    return bool(cells.str.contains(DATA).any())
