"""The transitions of one table."""

import json
from dataclasses import dataclass, replace

import numpy as np

from nfq.base.errors import InputError
from nfq.data import cells
from nfq.data.cells import MAX_LABELS, Values
from nfq.data.numbers import Notation
from nfq.data.successors import SURE, find_successors
from nfq.data.table import Table


@dataclass
class Actuators:
    names: list[str]
    positions: np.ndarray  # [N, actuators] float32
    is_one_number: bool = False


def looks_continuous(action: Values) -> bool:
    labels = action.labels or []
    fractions = any(isinstance(label, float) and label % 1 for label in labels)
    limit = min(MAX_LABELS, max(32, len(action.array) / 2)) if fractions else MAX_LABELS
    return len(labels) > limit


def too_many(action: Values) -> InputError:
    return InputError(
        f"{action.origin}: {len(action.labels or []):,} different actions in "
        f"{len(action.array):,} transitions are too many to be classes.\n"
        "Set actions=continuous if they are amounts, or name another column with data.action. "
        "To keep them all as labels, name the column in data.categorical."
    )


def as_actuators(name: str, action: Values) -> Actuators | None:
    """From labels that are numbers, or vectors of one size as JSON. None for any others."""
    try:
        amounts = [json.loads(x) if isinstance(x, str) else x for x in action.labels or []]
        with np.errstate(over="ignore"):
            table = np.array(amounts, np.float32)
    except (TypeError, ValueError):
        return None
    if not np.isfinite(table).all():
        return None
    positions = table.reshape(len(table), -1)[action.array]
    if table.ndim == 1:
        return Actuators([name], positions, is_one_number=True)
    return Actuators([f"{name}_{at}" for at in range(positions.shape[1])], positions)


@dataclass
class Part:
    """Labels are not yet numbered as in the other tables."""

    source: str
    obs: dict[str, tuple[Values, Values]]  # column -> before and after the action
    action: Values | Actuators
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    first: np.ndarray  # starts an episode
    masks: dict[str, np.ndarray]
    table: Table
    notation: Notation
    rows: np.ndarray  # each transition's, in the table
    is_standalone: bool  # the table has next_ columns

    def take(self, kept: np.ndarray) -> "Part":
        """An episode ends where a transition is left out."""
        action = self.action
        return replace(
            self,
            obs={name: (now[kept], after[kept]) for name, (now, after) in self.obs.items()},
            action=action[kept]
            if isinstance(action, Values)
            else replace(action, positions=action.positions[kept]),
            reward=self.reward[kept],
            terminated=self.terminated[kept],
            truncated=self.truncated[kept],
            first=(self.first | ~np.roll(kept, 1))[kept],
            masks={label: mask[:, kept] for label, mask in self.masks.items()},
            rows=self.rows[kept],
        )

    def other_column(self, wanted: str) -> tuple[np.ndarray, np.ndarray]:
        """Any column, before and after each action."""
        table = self.table
        if not (name := table.find(wanted)):
            raise KeyError(wanted)
        following = next(iter(find_successors(table, [name], SURE)), None)
        ends = np.append(self.first[1:], True) & (self.terminated | self.is_standalone)
        later = self.rows if following else np.where(ends, self.rows, self.rows + 1)

        def read(name: str, rows: np.ndarray) -> np.ndarray:
            needed = np.bincount(rows, minlength=len(table)) > 0
            found = cells.observation(table, name, needed, self.notation, categorical=False)[rows]
            return np.array(found.labels)[found.array] if found.labels else found.array

        return read(name, self.rows), read(following or name, later)
