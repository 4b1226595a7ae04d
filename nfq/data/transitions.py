"""From a table's cells to its transitions."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import polars as pl

from nfq.base.errors import InputError
from nfq.config import DataConfig
from nfq.data import cells, conditions, episodes, tags, wild
from nfq.data.cells import Values
from nfq.data.cleaning import Cleaner
from nfq.data.columns import Columns, find_columns
from nfq.data.log import Report, Rules
from nfq.data.numbers import Notation, find_notation, numbers
from nfq.data.part import Actuators, Part
from nfq.data.stacking import matrix, stack
from nfq.data.table import Table, check_size, listed
from nfq.spaces.labels import key

ONLY_AMOUNTS = "With data.missing=drop or hold, words count as dropouts. data.obs chooses columns."
TOTALS = r"(?i)^\s*(grand )?(totals?|sum|summe|gesamt|average|mean)\W*$"

VECTOR = (
    r"(?s)^\s*(?:array\(|tensor\()?"
    r"[\[(]([-+\d\s.,eE\[\]naif]*\d[^\])]*)[\])]"  # the entries
    r"[\])\s]*(?:,\s*\w+=.*)?$"  # then at most a dtype or a device: "(1) low" is a label
)


def transitions(
    table: Table, config: DataConfig, rules: Rules, actions: str, report: Report
) -> Part:
    if config.tag or config.value:
        table, config = tags.widen(table, config, rules, report)
    spread_vectors(table, config)
    columns = find_columns(table, config, rules)
    if config.tag:
        report.skipped["times with only other tags"] += table.drop_blank_rows(columns.values)
        if not len(table):
            raise InputError(f"{table.source} has no readings of {listed(columns.values)}.")
    report.ignored_columns += columns.ignored(table)
    asked, found = list(map(key, config.obs or ())), list(map(key, columns.obs))
    if asked != found and sorted(asked) == sorted(found) and not rules.required:
        report.notes.append(f"{table.source}: data.obs is taken in file order, {columns.obs}.")
    _refuse_totals(table, columns)
    if columns.next_obs and columns.episode:
        episodes.group_by_id(table, columns.episode, report)
    notation = find_notation(table, columns.values, config.decimal)
    if notation.mark == ",":
        report.notes.append(f"{table.source}: the decimal mark is a comma.")
    conditions.note_poor_quality(table, config, notation, report)
    Cleaner(table, columns, config, notation, report).clean(actions)
    part = _read_part(table, columns, notation, actions, report)
    return part if config.literal else wild.without_wild(part, columns, report)


def _read_part(
    table: Table, columns: Columns, notation: Notation, actions: str, report: Report
) -> Part:
    terminated, unsure_terminated = cells.flags(table, columns.terminated)
    truncated, unsure_truncated = cells.flags(table, columns.truncated)
    flagged = terminated | truncated
    everywhere = np.ones(len(table), bool)

    def observe(name: str, role: str, needed: np.ndarray = everywhere) -> Values:
        if columns.rules.only_amounts:
            return Values(name, numbers(table, name, needed, notation, ONLY_AMOUNTS))
        return cells.observation(table, name, needed, notation, role in columns.categorical)

    def standalone(name: str, following: str) -> tuple[Values, Values]:
        given = ~table.blank(following, terminated)
        both = [observe(name, name)]
        if given.any():
            both.append(observe(following, name, given)[given])
        values = stack(both, name in columns.categorical, report)
        after = values.array[: len(table)].copy()
        after[given] = values.array[len(table) :]
        return values[: len(table)], replace(values, array=after)

    def consecutive(name: str, keep: np.ndarray, last: np.ndarray) -> tuple[Values, Values]:
        values = observe(name, name)
        after = np.where(last, values.array, np.roll(values.array, -1))
        return values[keep], replace(values, array=after[keep])

    # Parsing numbers takes most of the time, and Polars and NumPy release the GIL.
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        if columns.next_obs:
            obs = list(pool.map(standalone, columns.obs, columns.next_obs))
            chained = np.all([np.roll(now.array, -1) == after.array for now, after in obs], axis=0)
            keep = everywhere
            last = episodes.standalone_ends(table, columns, flagged, chained, report)
        else:
            keep, last = episodes.consecutive_rows(table, columns, terminated, flagged, report)
            obs = list(pool.map(lambda name: consecutive(name, keep, last), columns.obs))
            episodes.check_clocks(table, last, report)
            # A last row makes no transition, so its time limit passes to the one before it.
            truncated = truncated | (np.roll(truncated & ~keep, -1) & ~last)
        _check_flags(table, columns, columns.terminated, unsure_terminated, keep)
        _check_flags(table, columns, columns.truncated, unsure_truncated, keep)
        action = pool.submit(_read_action, table, columns, keep, notation, actions)
        reward = None
        if columns.reward:
            reward = pool.submit(numbers, table, columns.reward, keep, notation)
    chosen = action.result()
    short = table.lines[np.isin(table.lines, table.short_lines) & keep]
    if short.size:
        table.refuse_short_line(short[0])
    rewards = reward.result() if reward else np.zeros(len(table))
    return Part(
        source=table.source,
        obs=dict(zip(columns.obs, obs, strict=True)),
        action=chosen,
        reward=rewards[keep],
        terminated=terminated[keep],
        truncated=truncated[keep],
        first=np.roll(last, 1)[keep],
        masks=_masks(table, columns, keep, terminated),
        table=table,
        notation=notation,
        rows=np.flatnonzero(keep),
        is_standalone=bool(columns.next_obs),
    )


def _read_action(
    table: Table, columns: Columns, keep: np.ndarray, notation: Notation, actions: str
) -> Values | Actuators:
    if columns.rules.only_amounts and not columns.actuators:
        position = numbers(table, columns.action, keep, notation, ONLY_AMOUNTS)[keep]
        return Actuators([columns.action], position[:, None], is_one_number=True)
    if not columns.actuators:
        forced = columns.action in columns.categorical
        return cells.actions(table, columns.action, keep, notation, forced)[keep]
    if actions == "discrete":
        raise InputError(
            f"{table.source}: a column for each actuator ({', '.join(columns.actuators):.200}) "
            "makes the actions continuous.\nSet actions=continuous, or name one column of classes "
            "with data.action."
        )
    positions = [numbers(table, name, keep, notation)[keep] for name in columns.actuators]
    return Actuators(columns.actuators, matrix(positions))


def _masks(
    table: Table, columns: Columns, keep: np.ndarray, ends: np.ndarray
) -> dict[str, np.ndarray]:
    """`ends` are the rows that have no next state."""

    def allowed(name: str, needed: np.ndarray) -> np.ndarray:
        flags, doubt = cells.flags(table, name)
        if (doubt & needed).any():
            table.fail(
                name, doubt & needed, "is not a flag", "Write 1 for an allowed action, or 0."
            )
        return flags | doubt

    masks = {}
    for label, name in columns.masks.items():
        now = allowed(name, keep)
        if label in columns.next_masks:
            after = allowed(columns.next_masks[label], keep & ~ends)
        else:
            after = np.roll(now, -1)
        masks[label] = np.stack([now, after | ends])[:, keep]
    return masks


def _check_flags(
    table: Table, columns: Columns, name: str | None, doubt: np.ndarray, keep: np.ndarray
) -> None:
    """A row that makes no transition may lack its flag. Other text may mean a termination."""
    if name and doubt.any():
        unused = doubt & ~keep
        doubt = doubt & ~table.blank(name, unused) & ~table.blank(columns.action, unused)
        if doubt.any():
            table.fail(name, doubt, "is not a flag", "Write 1 or 0, true or false, yes or no.")


def _refuse_totals(table: Table, columns: Columns) -> None:
    """A row of totals under a log would otherwise pass for the last observation."""
    for name in {table.header[0], *columns.clocks} - {columns.action, *columns.categorical}:
        text = table[name]
        found = text.dtype == pl.String and text[-1:].str.contains(TOTALS).any()
        if found and (text == text[-1]).sum() == 1:
            last_row = np.arange(len(table)) == len(table) - 1
            table.fail(name, last_row, "starts a row of totals", "Remove the row.")


def spread_vectors(table: Table, config: DataConfig) -> None:
    """A column of vectors, as Python prints them, becomes name_0, name_1 and so on.

    Labels and the action stay whole.
    """
    whole = [*config.action_names, *(config.categorical or ())]
    whole = [key(prefix + name) for name in whole for prefix in ("", "next_")]
    wanted = {stem for x in config.obs or () for stem in (key(x), key(x).rpartition("_")[0])}
    header: list[str] = []
    columns: list[pl.Series] = []
    for name, column in zip(table.header, table.frame, strict=True):
        first = column[:10].drop_nulls()[:1]
        is_wanted = config.obs is None or key(name).removeprefix("next_") in wanted
        may_spread = column.dtype == pl.String and key(name) not in whole and is_wanted
        if may_spread and first.str.contains(VECTOR).any():
            parts = _entries(table, name, column)
        else:
            parts = {name: column}
        header += parts
        columns += parts.values()
    table.set_columns(header, pl.DataFrame([x.alias(str(at)) for at, x in enumerate(columns)]))


def _entries(table: Table, name: str, column: pl.Series) -> dict[str, pl.Series]:
    entries = column.str.extract(VECTOR).str.extract_all(r"[^\s,\[\]]+")
    sizes = entries.list.len()
    size = sizes.drop_nulls()[0]
    is_given = column.str.strip_chars().fill_null("") != ""
    if (is_odd := (sizes.ne_missing(size) & is_given).to_numpy()).any():
        table.fail(name, is_odd, f"is not a vector of {size} numbers, as the first one is")
    check_size(table.source, cells=size * len(table))
    # Python writes a point, whatever the mark of the other columns.
    numbers = entries.list.eval(pl.element().cast(pl.Float64, strict=False))
    return {f"{name}_{at}": numbers.list.get(at) for at in range(size)}
