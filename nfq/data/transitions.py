"""The transitions of each table, and those of all tables as one log."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from nfq.base.errors import InputError
from nfq.config import DataConfig
from nfq.data import cells, episodes
from nfq.data.actions import Actuators, as_actuators, looks_continuous, too_many
from nfq.data.cells import Label, Values
from nfq.data.columns import Columns, find_columns
from nfq.data.log import Log, Report
from nfq.data.numbers import Notation, find_notation, numbers
from nfq.data.table import Table, key
from nfq.model.labels import spelling_key

TOTALS = r"(?i)^\s*(grand )?(totals?|sum|summe|gesamt|average|mean)\W*$"


@dataclass
class Part:
    """The transitions of one table. Labels are not yet numbered as in the other tables."""

    source: str
    obs: dict[str, tuple[Values, Values]]  # column -> before and after the action
    action: Values | Actuators
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    first: np.ndarray  # starts an episode
    masks: dict[str, np.ndarray]


def transitions(table: Table, config: DataConfig, actions: str, report: Report) -> Part:
    columns = find_columns(table, config)
    report.ignored_columns += columns.ignored
    if config.obs and list(map(key, config.obs)) != list(map(key, columns.obs)):
        report.notes.append(f"{table.source}: data.obs is taken in file order, {columns.obs}.")
    _refuse_totals(table, columns)
    if columns.next_obs and columns.episode:
        episodes.group_by_id(table, columns.episode, report)
    amounts = [
        *columns.obs,
        *columns.next_obs,
        columns.reward,
        columns.action,
        *columns.actuators[1:],
    ]
    notation = find_notation(table, [name for name in amounts if name], config.decimal)
    if notation.mark == ",":
        report.notes.append(f"{table.source}: the decimal mark is a comma.")
    terminated, unsure_terminated = cells.flags(table, columns.terminated)
    truncated, unsure_truncated = cells.flags(table, columns.truncated)
    flagged = terminated | truncated
    everywhere = np.ones(len(table), bool)

    def observe(name: str, role: str, needed: np.ndarray = everywhere) -> Values:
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

    def consecutive(name: str) -> tuple[Values, Values]:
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
            obs = list(pool.map(consecutive, columns.obs))
            episodes.check_clocks(table, columns, last, notation, report)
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
        raise InputError(
            f"{table.source}, line {short[0]}: fewer cells than the header has, so values may be "
            "in the wrong columns.\nGive the line a cell for each column."
        )
    rewards = reward.result() if reward else np.zeros(len(table))
    per_row = rewards, terminated, truncated, np.roll(last, 1)
    masks = _masks(table, columns, keep, terminated)
    named = dict(zip(columns.obs, obs, strict=True))
    rewards, terminated, truncated, first = (values[keep] for values in per_row)
    return Part(table.source, named, chosen, rewards, terminated, truncated, first, masks)


def _read_action(
    table: Table, columns: Columns, keep: np.ndarray, notation: Notation, actions: str
) -> Values | Actuators:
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
    return Actuators(columns.actuators, _matrix(positions))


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


def join(parts: list[Part], config: DataConfig, actions: str, report: Report) -> Log:
    if not any(len(part.reward) for part in parts):
        raise InputError(
            f"{', '.join(report.sources)}: no row has a successor, so there are no transitions.\n"
            "An episode needs two rows, a terminated row, or next_ columns."
        )
    parts = [part for part in parts if len(part.reward)]
    names = list(parts[0].obs)
    by_key = [{key(name): pair for name, pair in part.obs.items()} for part in parts]
    for part, found in zip(parts, by_key, strict=True):
        if found.keys() != by_key[0].keys():
            raise InputError(
                f"{part.source} has the observations {list(part.obs)}, but {parts[0].source} has "
                f"{names}.\nChoose the ones they share with data.obs."
            )
    forced = {key(str(name)) for name in config.categorical or []}
    states = [
        stack(
            [found[key(name)][i] for i in (0, 1) for found in by_key], key(name) in forced, report
        )
        for name in names
    ]
    categories = {name: s.labels for name, s in zip(names, states, strict=True) if s.labels}
    obs, next_obs = np.split(_matrix([column.array for column in states]), 2)

    name = config.action_names[0]
    action = _join_actions(parts, name, key(name) in forced, actions, report)
    first = np.concatenate([part.first for part in parts])
    log = Log(
        obs_columns=names,
        categories=categories,
        actions=[],
        obs=obs,
        action=action.array if isinstance(action, Values) else action.positions,
        reward=np.concatenate([part.reward for part in parts], dtype=np.float32),
        next_obs=next_obs,
        terminated=np.concatenate([part.terminated for part in parts]),
        truncated=np.concatenate([part.truncated for part in parts]),
        episode=first.cumsum(dtype=np.int32) - 1,
        report=report,
        masks=_join_masks(parts),
    )
    if isinstance(action, Values):
        return replace(log, actions=action.labels or [])
    return replace(log, actuators=action.names, is_one_number=action.is_one_number)


def _join_actions(
    parts: list[Part], name: str, is_categorical: bool, actions: str, report: Report
) -> Values | Actuators:
    labelled = [part.action for part in parts if isinstance(part.action, Values)]
    if len(labelled) == len(parts) and actions != "continuous":
        classes = stack(labelled, is_categorical, report)
        if is_categorical or not looks_continuous(classes):
            return classes
        if actions == "discrete" or not (actuators := as_actuators(name, classes)):
            raise too_many(classes)
        return actuators

    pieces = []
    for part in parts:
        piece = part.action
        if isinstance(piece, Values):
            if not (amounts := as_actuators(name, stack([piece], True, report))):
                raise InputError(
                    f"{piece.origin}: continuous actions must be finite numbers, or vectors of "
                    "them of one size. For labels, set actions=discrete."
                )
            piece = amounts
        pieces.append(piece)
        if list(map(key, piece.names)) != list(map(key, pieces[0].names)):
            raise InputError(
                f"{part.source} has the actuators {piece.names}, but {parts[0].source} has "
                f"{pieces[0].names}."
            )
    return replace(pieces[0], positions=np.concatenate([piece.positions for piece in pieces]))


def _join_masks(parts: list[Part]) -> dict[str, np.ndarray]:
    """An action that a table has no column for is allowed in all its rows."""
    labels = dict.fromkeys(label for part in parts for label in part.masks)
    return {
        label: np.hstack([x.masks.get(label, np.ones((2, len(x.reward)), bool)) for x in parts])
        for label in labels
    }


def _matrix(columns: list[np.ndarray], block: int = 8192) -> np.ndarray:
    """np.stack along axis 1, in blocks of rows that stay in the cache."""
    matrix = np.empty((len(columns[0]), len(columns)), np.float32)
    for start in range(0, len(matrix), block):
        rows = slice(start, start + block)
        np.stack([column[rows] for column in columns], axis=1, out=matrix[rows])
    return matrix


def stack(pieces: list[Values], exact: bool, report: Report) -> Values:
    """Pieces of one column end to end, numbered by the sorted labels that occur in them."""
    counts: dict[Label, int] = {}
    kinds = {}
    for piece in pieces:
        if piece.labels is None:
            kinds["numbers"] = piece.origin
            continue
        tally = np.bincount(piece.array, minlength=len(piece.labels))
        for i in np.flatnonzero(tally):
            label = piece.labels[i]
            counts[label] = counts.get(label, 0) + int(tally[i])
            kinds["text" if isinstance(label, str) else "numbers"] = piece.origin
    if len(kinds) > 1:
        raise InputError(
            f"{kinds['text']} holds text, but {kinds['numbers']} holds numbers.\n"
            "If both are labels, name the column in data.categorical."
        )
    if not counts:
        return Values(pieces[0].origin, np.concatenate([piece.array for piece in pieces]))

    commonest: dict[Label, Label] = {}
    spelling = {}
    for label in sorted(sorted(counts), key=lambda label: -counts[label]):
        spelling[label] = commonest.setdefault(_label_key(label, exact), label)
        if spelling[label] != label:
            report.notes.append(f"{pieces[0].origin}: {label!r} was read as {spelling[label]!r}.")
    labels = sorted(commonest.values())
    index = {label: i for i, label in enumerate(labels)}
    arrays = [
        np.array([index.get(spelling.get(s, s), 0) for s in piece.labels or []], np.int32)[
            piece.array
        ]
        for piece in pieces
    ]
    return Values(pieces[0].origin, np.concatenate(arrays), labels)


def _label_key(label: Label, exact: bool) -> Label:
    """The same for two spellings of one label."""
    if not isinstance(label, str):
        return label
    if exact:
        return re.sub(r"^(-?\d+)\.0$", r"\1", label)
    return spelling_key(label)
