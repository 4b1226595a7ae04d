"""A log as the trainer takes it, and its description."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Rules:
    """What a caller needs of a log, beyond the keys under data."""

    needs_reward: bool = True
    required: dict[str, list[str]] = field(default_factory=dict)  # a key -> the columns it names
    only_amounts: bool = False  # the actions too. ON and OFF are 1 and 0, and labels are left out.
    is_time_series: bool = False  # rows at a fixed rate, in which each follows from the one before


@dataclass
class Report:
    """What reading met on the way, so that nothing is left out or changed silently."""

    sources: list[str] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)  # reason -> rows with no transition
    skipped: Counter[str] = field(default_factory=Counter)  # reason -> lines that are not rows
    ignored_columns: list[str] = field(default_factory=list)
    empty_episodes: int = 0  # episodes of one unterminated row
    notes: list[str] = field(default_factory=list)
    filled: Counter[str] = field(default_factory=Counter)  # column -> cells held from before
    repeated_rows: int = 0  # by data.period
    gaps: int = 0  # in the clock
    periods: list[float] = field(default_factory=list)  # the usual step of each clock, in seconds


@dataclass(frozen=True)
class Log:
    """One row per transition. Those of an episode are contiguous and in time order."""

    obs_columns: list[str]
    categories: dict[str, list[str]]  # categorical observation column -> its sorted labels
    actions: list[int | float | str]  # distinct and sorted; empty for continuous actions
    obs: np.ndarray  # [N, C] float32; a categorical column holds the label's index
    action: np.ndarray  # [N] int32, an index into actions; or [N, actuators] float32
    reward: np.ndarray  # [N] float32
    next_obs: np.ndarray  # [N, C] float32; obs where a terminated row has no successor
    terminated: np.ndarray  # [N] bool
    truncated: np.ndarray  # [N] bool
    episode: np.ndarray  # [N] int32, from 0 with no gaps
    report: Report = field(default_factory=Report)
    # An action, as its column spells it -> [2, N] bool: whether it was allowed before and after.
    masks: dict[str, np.ndarray] = field(default_factory=dict)
    actuators: list[str] = field(default_factory=list)  # the names of continuous actions' columns
    is_one_number: bool = False  # such an action is a lone number, and not a vector
    # Kept for data.reward_fn: from a name to that column before and after each action.
    other_column: Callable[[str], tuple[np.ndarray, np.ndarray]] | None = None

    @property
    def previous(self) -> np.ndarray:
        """[N]: the transition before each, or itself at the start of an episode."""
        numbers = np.arange(len(self.episode))
        return np.where(np.diff(self.episode, prepend=-1) == 0, numbers - 1, numbers)


def describe(log: Log) -> dict[str, Any]:
    """How a log was understood, in values that JSON can hold."""
    report = log.report
    counts = [] if log.actuators else np.bincount(log.action, minlength=len(log.actions)).tolist()
    ranges = {
        name: _range(log.obs[:, i], log.next_obs[:, i])
        for i, name in enumerate(log.obs_columns)
        if name not in log.categories
    }
    return {
        "sources": report.sources,
        "rows": len(log.action) + report.dropped.total() - report.repeated_rows,
        "episodes": int(log.episode[-1]) + 1 + report.empty_episodes,
        "empty_episodes": report.empty_episodes,
        "transitions": len(log.action),
        "terminals": int(log.terminated.sum()),
        "truncations": int((log.truncated & ~log.terminated).sum()),
        "dropped_rows": dict(+report.dropped),
        "skipped_lines": dict(+report.skipped),
        "filled_cells": dict(+report.filled),
        "repeated_rows": report.repeated_rows,
        "gaps": report.gaps,
        "period": report.periods[0] if report.periods else None,
        "obs_columns": log.obs_columns,
        "ignored_columns": list(dict.fromkeys(report.ignored_columns)),
        "obs_ranges": ranges,
        "categories": log.categories,
        "action_counts": dict(zip(map(str, log.actions), counts, strict=True)),
        "action_ranges": {name: _range(log.action[:, i]) for i, name in enumerate(log.actuators)},
        "masked_actions": list(log.masks),
        "reward_sum": _total(log.reward),
        "reward_range": _range(log.reward),
        "notes": report.notes,
    }


def _range(*arrays: np.ndarray) -> list[float]:
    # Going through text gives 0.1 for the float32 0.1, and not 0.10000000149.
    return [float(str(min(a.min() for a in arrays))), float(str(max(a.max() for a in arrays)))]


def _total(values: np.ndarray) -> float:
    """The sum, less the trailing digits that only float32 rounding put there."""
    size = np.abs(values).sum(dtype=np.float64) or 1.0
    return round(float(values.sum(dtype=np.float64)), max(4, 6 - int(np.log10(size))))
