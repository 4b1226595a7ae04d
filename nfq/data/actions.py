"""A log's actions: classes, or the positions of continuous actuators."""

import json
from dataclasses import dataclass

import numpy as np

from nfq.base.errors import InputError
from nfq.data.cells import MAX_LABELS, Values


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
