"""The transitions of one table."""

from dataclasses import dataclass, replace

import numpy as np

from nfq.data import cells
from nfq.data.actions import Actuators
from nfq.data.cells import Values
from nfq.data.numbers import Notation
from nfq.data.successors import SURE, find_successors
from nfq.data.table import Table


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
