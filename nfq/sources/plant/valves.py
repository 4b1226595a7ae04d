"""What lies between an actuator's command and its stem: friction, and a limit to its speed."""

from typing import NamedTuple

import numpy as np

from nfq.base.jit import Doubles, entry, kernel


class Valve(NamedTuple):
    """In the actuator's units."""

    backlash: float = 0.0  # the travel that a reversal loses
    stiction: float = 0.0  # the further push that frees it once it has stopped
    rate: float = np.inf  # its largest move in a row

    @property
    def fastest(self) -> float:
        """The largest step of the command that the stem keeps up with."""
        return self.rate + self.backlash + self.stiction

    def stems(self, commands: np.ndarray) -> np.ndarray:
        if self == Valve():
            return commands
        stems = np.array(commands, float)
        _follow_all(stems, np.array(self, float))
        return stems


@kernel
def follow(valve: Doubles, command: float, stem: float, last_move: float) -> float:
    """The stem's move. `valve` holds the fields of a `Valve`."""
    push, slack = command - stem, valve[0] / 2
    is_sliding = push * last_move > 0
    if abs(push) <= (slack if is_sliding else slack + valve[1]):
        return 0.0
    distance = min(abs(push) - slack, valve[2])
    return distance if push > 0 else -distance


@entry
def _follow_all(positions: Doubles, valve: Doubles) -> None:
    move = 0.0
    for row in range(1, len(positions)):
        move = follow(valve, positions[row], positions[row - 1], move)
        positions[row] = positions[row - 1] + move
