"""A log's transitions in the terms of a given `Spaces`: a policy's, an environment's or its own."""

import contextlib
import dataclasses
from typing import NamedTuple, cast

import numpy as np

from nfq.base.errors import InputError
from nfq.base.machine import memory_bytes
from nfq.data import Log
from nfq.policy.policy import Policy
from nfq.replay.rows import Rows
from nfq.spaces.actions import Head
from nfq.spaces.continuous import Continuous
from nfq.spaces.enumerated import Enumerated
from nfq.spaces.labels import column_order, label_index
from nfq.spaces.observations import Spaces

FEW_EPISODES = 10
BLOCKS, SHORTEST_BLOCK = 200, 50


def log_spaces(log: Log, history: int) -> Spaces:
    """An actuator's bounds are the least and the most that the log shows."""
    head: Head = Enumerated(log.actions)
    if log.actuators:
        shape = [] if log.is_one_number else [len(log.actuators)]
        head = Continuous(
            log.action.min(0).tolist(), log.action.max(0).tolist(), shape, log.actuators
        )
    return Spaces(log.obs_columns, dict(log.categories), head, history=history)


def match_actions(log: Log, spaces: Spaces) -> np.ndarray:
    """The logged actions as rows of `spaces` hold them."""
    head = cast(Enumerated | Continuous, spaces.head)
    if isinstance(head, Enumerated):
        places = [head.encode(action, "A logged action") for action in log.actions]
        return np.array(places, np.int32)[log.action]
    if len(log.actuators) != head.width:
        raise InputError(
            f"The log's actuators are {log.actuators!r:.200}, but {head.names!r:.200} are needed. "
            "Choose them with data.action=[...]."
        )
    order = column_order(head.names, log.actuators) or range(head.width)
    return head.from_units(log.action[:, order])


def with_logged_actions(log: Log, spaces: Spaces) -> Spaces:
    """Any other actions of the log are put after these."""
    if not isinstance(spaces.head, Enumerated):
        return spaces
    known = set()
    for label in spaces.head.labels():
        with contextlib.suppress(InputError):
            known.add(label_index("An action", log.actions, label))
    if not known:  # then they are spelt in another way, or belong to another task
        return spaces
    others = [action for at, action in enumerate(log.actions) if at not in known]
    if others and spaces.history:
        raise InputError(
            f"The log has the actions {others!r:.200}, which this policy's history cannot hold. "
            "Score on episodes without them, or train with this log too."
        )
    head = dataclasses.replace(spaces.head, actions=[*spaces.head.actions, *others])
    return dataclasses.replace(spaces, head=head)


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
        if name not in spaces.categories:
            if theirs:
                raise InputError(f"The log's column {name} holds labels, but must hold amounts.")
            continue
        found, places = np.unique(raw[:, at], return_inverse=True)
        labels = [theirs[int(index)] for index in found] if theirs else found.tolist()
        indices = [label_index(f"A logged {name}", spaces.categories[name], x) for x in labels]
        raw[:, at] = np.array(indices)[places]
    return raw


def _match_masks(log: Log, spaces: Spaces, action: np.ndarray) -> np.ndarray:
    """[2, N, actions]: those allowed before and after each step. [2, N, 0] for a log with none."""
    if log.masks and log.actuators:
        raise InputError(
            "Action masks need discrete actions. Set data.mask=null or actions=discrete."
        )
    masks = np.ones((2, len(action), spaces.head.width if log.masks else 0), bool)
    matched = 0
    for label, allowed in log.masks.items():
        with contextlib.suppress(InputError):  # such as an action that the log never took
            masks[:, :, spaces.head.encode(label)] = allowed
            matched += 1
    if log.masks and not matched:
        raise InputError(
            f"The log has masks for the actions {list(log.masks)!r:.200}, but its actions are "
            f"{log.actions!r:.200}. End each mask column's name with its action."
        )
    if log.masks and not (is_allowed := masks[0, np.arange(len(action)), action]).all():
        at = int(is_allowed.argmin())
        raise InputError(
            f"Transition {at + 1:,} of the log takes an action that its mask bars. A mask holds "
            "1 for each action that is allowed in that row's state."
        )
    return masks | ~masks.any(2, keepdims=True)


def distinct(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each kind, in a random order, and each row's place among those.

    Sorting one random projection is much faster than sorting whole rows.
    """
    span = np.ptp(points, axis=0).astype(float)
    direction = np.random.default_rng(0).random(len(span)) / np.where(span > 0, span, 1)
    fingerprints = (points - points.min(0)) @ direction
    _, firsts, places = np.unique(fingerprints.round(11), return_index=True, return_inverse=True)
    return firsts, places


class Logged(NamedTuple):
    rows: Rows[np.ndarray]  # [1, N]; the masks are empty unless the log has them
    follows: np.ndarray  # [N], whether the next row continues this one
    goes_on: np.ndarray  # [N], whether the next row is of the same episode of the log
    episode: np.ndarray  # [N]
    spaces: Spaces

    @classmethod
    def of(cls, log: Log, spaces: Spaces, gamma: float) -> "Logged":
        need = 32 * len(log.action) * spaces.features
        if need > memory_bytes():
            raise InputError(
                f"With {spaces.features:,} inputs this log needs about {need / 1e9:,.1f} GB. Use "
                "fewer columns (data.obs) or a shorter data.history."
            )
        raw = _match_columns(log, spaces, log.obs)
        next_raw = _match_columns(log, spaces, log.next_obs)
        action = match_actions(log, spaces)
        same_episode = np.diff(log.episode) == 0
        follows = np.append(same_episode & (next_raw[:-1] == raw[1:]).all(1), False)
        obs = spaces.first_state(raw).copy()
        earlier = np.flatnonzero(follows)
        for _ in range(spaces.history):  # each pass looks one more step back
            obs[earlier + 1] = spaces.next_state(obs[earlier], action[earlier], next_raw[earlier])
        next_obs = spaces.next_state(obs, action, next_raw)
        discount = np.where(log.terminated, 0, np.float32(gamma))
        mask, next_mask = _match_masks(log, spaces, action)
        rows = Rows(obs, action, log.reward, next_obs, discount, mask, next_mask)
        return cls(rows.at(None), follows, np.append(same_episode, False), log.episode, spaces)

    def in_blocks(self) -> "Logged":
        """With few episodes, long ones are cut into blocks of time that stand for them."""
        starts, count = self.starts, len(self.episode)
        if len(starts) >= FEW_EPISODES:
            return self
        age = np.arange(count) - starts[self.episode]
        length = max(count // BLOCKS, SHORTEST_BLOCK)
        return self._replace(episode=np.cumsum(age % length == 0) - 1)

    def with_masks(self) -> Rows[np.ndarray]:
        """The rows, with every action allowed where the log has no masks."""
        if self.rows.mask.size:
            return self.rows
        every_action = np.ones((*self.rows.reward.shape, self.spaces.head.width), bool)
        return self.rows._replace(mask=every_action, next_mask=every_action)

    def choices(self, policy: Policy, after: bool = False) -> np.ndarray:
        """[N]: what the policy would do in each row's state, or in its next one."""
        rows = self.rows.at(0)
        obs, mask = (rows.next_obs, rows.next_mask) if after else (rows.obs, rows.mask)
        return policy.choose(obs, mask[:, : policy.spaces.head.width])

    @property
    def starts(self) -> np.ndarray:
        """The first row of each episode."""
        return np.flatnonzero(np.diff(self.episode, prepend=-1))
