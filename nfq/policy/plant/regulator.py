"""A plant's controller around its network: a linear law, whose moves the network scales.

The law reads only errors and changes, so a plant at rest on its setpoints is left alone, and any
steady error moves the actuators on. Scaling its moves keeps both. Arrays are [lanes, ...].
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nfq.policy.plant.controller import Controller
from nfq.policy.plant.curve import Curve, along

AUTHORITY = 2.0  # the network multiplies or divides a move by at most this


class Memory(NamedTuple):
    readings: np.ndarray  # of the columns that are used
    positions: np.ndarray  # where the actuators stand
    earlier: np.ndarray  # where they stood at the newest reading
    held: np.ndarray  # the rows since each actuator last moved
    levels: np.ndarray  # the signals and the actuators, each along its curve
    state: np.ndarray  # a linear filter of the levels' changes


@dataclass(eq=False)
class Regulator(Controller):
    used: list[int]  # the columns that it reads
    signals: list[int]  # places among those. A setpoint comes once for each column that tracks it.
    curves: list[Curve]  # for each signal, then for each actuator
    transition: np.ndarray  # [state + levels, state]: from the state and the changes, to the next
    # [levels + state + 1, outputs]. The outputs are the actuators' moves, then how far each limit
    # is about to be passed, then the gaps. In a search there is one for each group of lanes.
    law: np.ndarray
    retreats: np.ndarray  # [limits, actuators]: the move for passing a limit by 1
    typical_moves: np.ndarray  # [actuators]
    settings: list[np.ndarray | None]  # for each actuator, its few positions; None for any
    min_dwell: np.ndarray  # [actuators]
    is_free: bool  # the network adds moves of its own, for an objective that is not tracking

    @property
    def read(self) -> list[int]:
        return self.used

    def feature_names(self) -> list[str]:
        names = self.actuators.names
        return [
            *(self.columns[at] for at in self.used),
            *(f"last {name}" for name in names),
            *(f"the law's move of {name}" for name in names),
            *(f"whether {name} may move" for name in names),
            *(f"the law's move of {name}, squashed" for name in names),
            *self.gap_names,
            *(f"{name}, squashed" for name in self.gap_names),
        ]

    def start(self, readings: np.ndarray, positions: np.ndarray) -> Memory:
        state = np.zeros((len(readings), self.transition.shape[1]), np.float32)
        held = np.tile(self.min_dwell, (len(readings), 1))
        levels = self._levels(readings, positions)
        return Memory(readings, positions, positions.copy(), held, levels, state)

    def observe(self, memory: Memory, readings: np.ndarray) -> Memory:
        positions = memory.positions
        levels = self._levels(readings, positions)
        state = np.hstack([memory.state, levels - memory.levels]) @ self.transition
        held = np.where(positions == memory.earlier, memory.held, 0) + 1
        return Memory(readings, positions, positions, held, levels, state)

    def features(self, memory: Memory) -> np.ndarray:
        moves, gaps = self.proposal(memory)
        may_move = memory.held >= self.min_dwell
        squashed = [x / (1 + np.abs(x)) for x in (moves / self.typical_moves, gaps)]
        parts = memory.readings, memory.positions, moves, may_move, squashed[0], gaps, squashed[1]
        return np.hstack(parts, dtype=np.float32)

    def inputs(self, memory: Memory) -> np.ndarray:
        return np.hstack([memory.levels, memory.state, np.ones((len(memory.state), 1), np.float32)])

    def proposal(self, memory: Memory) -> tuple[np.ndarray, np.ndarray]:
        """The law's moves, in the actuators' units, and the gaps."""
        count, width, limits = len(memory.state), self.actuators.width, self.retreats.shape[-2]
        groups = (*self.law.shape[:-2], -1)
        inputs = self.inputs(memory)
        outputs = inputs.reshape(*groups, inputs.shape[1]) @ self.law
        pushes = outputs[..., :width]
        if limits:
            pushes = pushes + np.maximum(outputs[..., width : width + limits], 0) @ self.retreats
        pushes = pushes.reshape(count, width).astype(float)
        aims = along(self._inverses, along(self.curves[-width:], memory.positions) + pushes)
        return aims - memory.positions, outputs.reshape(count, -1)[:, width + limits :]

    def move(self, memory: Memory, action: np.ndarray) -> np.ndarray:
        moves = self.proposal(memory)[0]
        if self.is_free:
            moves = moves + self.max_move * action * np.abs(action)
        else:
            moves = moves * AUTHORITY**action
        moved = self.within_limits(memory.positions, moves)
        return nearest_settings(moved, memory.positions, memory.held, self.settings, self.min_dwell)

    def action_for(self, memory: Memory, positions: np.ndarray) -> np.ndarray:
        moves, proposed = positions - memory.positions, self.proposal(memory)[0]
        if self.is_free:
            return self.signed_root(moves - proposed)
        factor = np.divide(moves, proposed, out=np.ones_like(moves), where=proposed != 0)
        action = np.log(factor.clip(1 / AUTHORITY, AUTHORITY)) / np.log(AUTHORITY)
        return action.astype(np.float32)

    @functools.cached_property
    def _inverses(self) -> list[Curve]:
        return [curve.inverse for curve in self.curves[-self.actuators.width :]]

    def _levels(self, readings: np.ndarray, positions: np.ndarray) -> np.ndarray:
        values = np.hstack([readings[:, self.signals], positions])
        return along(self.curves, values).astype(np.float32)


def nearest_settings(
    wanted: np.ndarray,
    positions: np.ndarray,
    held: np.ndarray,
    settings: list[np.ndarray | None],
    min_dwell: np.ndarray,
) -> np.ndarray:
    """An actuator with a few settings takes the nearest, once it has dwelt long enough."""
    moved = wanted.copy()
    for at, choices in enumerate(settings):
        if choices is not None:
            aim = np.where(held[:, at] >= min_dwell[at], wanted[:, at], positions[:, at])
            moved[:, at] = choices[np.searchsorted((choices[1:] + choices[:-1]) / 2, aim)]
    return moved
