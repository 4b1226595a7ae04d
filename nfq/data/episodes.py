"""Where episodes end, and which rows make transitions."""

import numpy as np
import polars as pl

from nfq.data.cells import distinct, flags
from nfq.data.columns import Columns
from nfq.data.dates import changes_zone
from nfq.data.log import Report
from nfq.data.table import Table
from nfq.spaces.labels import key


def id_ends(table: Table, name: str | None, start_flags: str | None = None) -> np.ndarray:
    """[rows] whether the next row has another episode id or a start's flag, or there is none."""
    is_start, doubt = flags(table, start_flags)
    if start_flags and doubt.any():
        table.fail(start_flags, doubt, "is not a flag", "Write 1 in an episode's first row, or 0.")
    ends = np.roll(is_start, -1)
    if name is not None:
        cells = table[name]
        starts = np.append(True, cells[1:].ne_missing(cells[:-1]).to_numpy())
        if (empty := table.blank(name, starts)).any():
            table.fail(name, empty, "is missing", "Give every row its episode.")
        rows = np.flatnonzero(starts)[1:]
        ends[rows - 1] |= (_ids(cells.gather(rows - 1)) != _ids(cells.gather(rows))).to_numpy()
    ends[-1] = True
    return ends


def _ids(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String:
        return cells
    return cells.str.strip_chars().str.replace(r"^(\d+)[.,]0$", "$1")


def _returning(table: Table, name: str, ends: np.ndarray) -> np.ndarray:
    """[rows] whether a row takes up an episode id again after rows with other ids."""
    starts = np.flatnonzero(np.roll(ends, 1))
    mask = np.zeros(len(table), bool)
    mask[starts] = ~_ids(table[name].gather(starts)).is_first_distinct().to_numpy()
    return mask


def group_by_id(table: Table, name: str, report: Report) -> None:
    """Bring together the rows of each episode. Safe only where each row stands alone."""
    if _returning(table, name, id_ends(table, name)).any():
        codes = distinct(_ids(table[name]))[1]
        first_row = np.unique(codes, return_index=True)[1]
        table.take(np.argsort(first_row[codes], kind="stable"))
        report.notes.append(f"{table.source}: interleaved rows were grouped by {name!r}.")


def standalone_ends(
    table: Table, columns: Columns, flagged: np.ndarray, chained: np.ndarray, report: Report
) -> np.ndarray:
    """With next_ columns: [rows] whether a row is the last of its episode.

    chained is whether a row's next_obs is the following row's obs.
    """
    last = id_ends(table, columns.episode, columns.starts) | flagged
    last |= table.breaks
    if columns.episode is None:
        last |= ~chained
    elif (gaps := ~last & ~chained).any():
        report.notes.append(
            f"{table.source}: in {gaps.sum():,} rows, first in {table.unit} "
            f"{table.lines[gaps.argmax()]}, the next_ columns differ from the episode's next row. "
            "Steps are missing or out of order, which matters for data.history."
        )
    return last


def consecutive_rows(
    table: Table, columns: Columns, terminated: np.ndarray, flagged: np.ndarray, report: Report
) -> tuple[np.ndarray, np.ndarray]:
    """Without next_ columns: [rows] whether a row makes a transition, and whether it is last."""
    ends = id_ends(table, columns.episode, columns.starts)
    # A flag ends the episode, unless the next row is there to give the final observation.
    after_flag = np.roll(flagged & ~ends, 1)
    idle = table.blank(columns.action, after_flag | flagged)
    final = ends & ~flagged if columns.episode else False
    closing = after_flag & ~np.roll(idle, 1) & (idle | final)
    last = ends | closing | (flagged & ~np.roll(closing, -1))

    if columns.episode:
        new_ids = id_ends(table, columns.episode) if columns.starts else ends
        _refuse_interleaving(table, columns.episode, new_ids, flagged | closing)
        if (splits := last & ~ends).any():
            report.notes.append(
                f"{table.source}: {splits.sum():,} flags, the first in {table.unit} "
                f"{table.lines[splits.argmax()]}, end an episode although its id goes on."
            )
    last |= table.breaks
    keep = ~last | (terminated & ~closing)
    alone = int((np.roll(last, 1) & ~keep).sum())
    report.empty_episodes += alone
    report.dropped["the only row of an episode, with no successor"] += alone
    report.dropped["the last row of an episode, used as a successor"] += int((~keep).sum()) - alone
    return keep, last


def _refuse_interleaving(table: Table, name: str, ends: np.ndarray, finished: np.ndarray) -> None:
    """An id may be used again only once its episode has ended with a flag."""
    if not _returning(table, name, ends).any():
        return
    ids = _ids(table[name].filter(ends))
    left_open = ~ids.is_last_distinct().to_numpy() & ~finished[ends]  # [runs of one id]
    if left_open.any():
        run = int(left_open.argmax())
        again = np.flatnonzero((ids == ids[run]).to_numpy()[run + 1 :])[0] + run + 1
        start = np.flatnonzero(ends)[again - 1] + 1
        table.fail(
            name,
            np.arange(len(table)) == start,
            "comes back after other episodes",
            f"If episodes are interleaved, sort the rows by {name!r} and then by time. "
            "If numbering starts again, give each part as a file of its own.",
        )


def check_clocks(table: Table, last: np.ndarray, report: Report) -> None:
    """Refuse rows that are out of time order, as far as a clock column shows it."""
    for name, clock in table.clocks.items():
        back = np.append(False, (clock[1:] < clock[:-1]) & ~last[:-1])
        if back.any():
            back &= ~changes_zone(table[name])
        # Wall clocks are put back now and then; step counts are not.
        if back.sum() > (0 if key(name) == "step" else len(table) // 100):
            fix = (
                "Sort the rows oldest first, and mark each new episode in a column episode. "
                "If the order is right, remove this column."
            )
            table.fail(name, back, "is earlier than the row before it", fix)
        if back.any():
            report.notes.append(
                f"{table.source}: {name!r} goes back in {back.sum():,} rows, first in "
                f"{table.unit} {table.lines[back.argmax()]}. The rows were used in file order."
            )
