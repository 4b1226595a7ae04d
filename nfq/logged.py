"""A log's transitions in the terms of a given `Spaces`: a policy's, an environment's or its own."""

import dataclasses
from typing import NamedTuple

import numpy as np

from nfq.buffer import Rows
from nfq.data import Log
from nfq.errors import InputError
from nfq.spaces import Spaces, column_order, label_index


def log_spaces(log: Log, history: int) -> Spaces:
    return Spaces(log.obs_columns, dict(log.categories), log.actions, history=history)


def match_actions(log: Log, spaces: Spaces) -> np.ndarray:
    """For each of the log's actions, its place in `spaces.actions`."""
    return np.array([label_index("A logged action", spaces.actions, a) for a in log.actions])


def with_logged_actions(log: Log, spaces: Spaces) -> Spaces:
    """Where the log has all of these actions and more, the others are put after them."""
    try:
        known = {label_index("An action", log.actions, a) for a in spaces.action_labels()}
    except InputError:
        return spaces
    others = [action for at, action in enumerate(log.actions) if at not in known]
    if others and spaces.history:
        raise InputError(
            f"The log has the actions {others!r:.200}, which this policy's history cannot hold. "
            "Score on episodes without them, or train with this log too."
        )
    return dataclasses.replace(spaces, actions=[*spaces.actions, *others])


def _match_columns(log: Log, spaces: Spaces, values: np.ndarray) -> np.ndarray:
    """[N, the log's columns] -> raw observations. By name, or by place for an environment."""
    order = column_order(spaces.columns, log.obs_columns)
    if not order and spaces.leaves is not None and len(log.obs_columns) == len(spaces.columns):
        order = list(range(len(spaces.columns)))
    if not order:
        raise InputError(
            f"The log's observation columns are {log.obs_columns!r:.200}, but "
            f"{spaces.columns!r:.200} are needed. Choose them with data.obs=[...]."
        )
    raw = values[:, order]
    for at, name in enumerate(spaces.columns):
        theirs = log.categories.get(log.obs_columns[order[at]])
        if theirs is None and name not in spaces.categories:
            continue
        found, places = np.unique(raw[:, at], return_inverse=True)
        labels = [theirs[int(index)] for index in found] if theirs else found.tolist()
        if name not in spaces.categories:
            raise InputError(f"The log's column {name} holds labels, but must hold amounts.")
        indices = [label_index(f"A logged {name}", spaces.categories[name], x) for x in labels]
        raw[:, at] = np.array(indices)[places]
    return raw


class Logged(NamedTuple):
    rows: Rows  # [1, N], with no masks
    follows: np.ndarray  # [N], whether the next row continues this one
    episode: np.ndarray  # [N]
    spaces: Spaces

    @classmethod
    def of(cls, log: Log, spaces: Spaces, gamma: float) -> "Logged":
        from nfq.machine import memory_bytes

        if (need := 32 * len(log.action) * spaces.features) > memory_bytes():
            raise InputError(
                f"With {spaces.features:,} inputs this log needs about {need / 1e9:,.1f} GB. Use "
                "fewer columns (data.obs) or a shorter data.history."
            )
        raw, next_raw = (_match_columns(log, spaces, x) for x in (log.obs, log.next_obs))
        action = match_actions(log, spaces).astype(np.int32)[log.action]
        follows = np.append((np.diff(log.episode) == 0) & (next_raw[:-1] == raw[1:]).all(1), False)
        obs, later = spaces.first_state(raw).copy(), np.flatnonzero(follows)
        for _ in range(spaces.history):  # each pass looks one more step back
            obs[later + 1] = spaces.next_state(obs[later], action[later], next_raw[later])
        discount, no_mask = np.float32(gamma) * ~log.terminated, np.zeros((len(raw), 0), bool)
        next_obs = spaces.next_state(obs, action, next_raw)
        columns = obs, action, log.reward, next_obs, discount, no_mask, no_mask
        return cls(Rows(*(column[None] for column in columns)), follows, log.episode, spaces)

    @property
    def starts(self) -> np.ndarray:
        """The first row of each episode."""
        return np.flatnonzero(np.diff(self.episode, prepend=-1))
