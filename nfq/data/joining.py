"""The transitions of all tables as one log."""

import functools
from dataclasses import replace

import numpy as np

from nfq.base.errors import InputError
from nfq.config import DataConfig
from nfq.data.cells import Values
from nfq.data.log import Log, Report
from nfq.data.part import Actuators, Part, as_actuators, looks_continuous, too_many
from nfq.data.stacking import matrix, stack
from nfq.spaces.labels import key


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
    forced = {key(name) for name in (*(config.categorical or ()), *parts[0].table.categorical)}
    states = [
        stack(
            [found[key(name)][i] for i in (0, 1) for found in by_key], key(name) in forced, report
        )
        for name in names
    ]
    categories = {name: s.labels for name, s in zip(names, states, strict=True) if s.labels}
    obs, next_obs = np.split(matrix([column.array for column in states]), 2)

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
        other_column=functools.partial(_other_column, parts) if config.reward_fn else None,
    )
    if isinstance(action, Values):
        return replace(log, actions=action.labels or [])
    return replace(log, actuators=action.names, is_one_number=action.is_one_number)


def _other_column(parts: list[Part], name: str) -> tuple[np.ndarray, np.ndarray]:
    now, after = zip(*(part.other_column(name) for part in parts), strict=True)
    return np.concatenate(now), np.concatenate(after)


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
