"""Signs of whether the rewards show the way by themselves. Arrays have an entry for each step."""

import numpy as np

NEARLY_ALL = 0.9
REPEATS = 10  # rewards are shaped unless they take each value this often, on average


def pays_to_stay(reward: np.ndarray, ended: np.ndarray) -> bool:
    """Then each ending is a lesson, as when a pole falls."""
    return bool(ended.any() and (reward[~ended] > 0).sum() > NEARLY_ALL * (~ended).sum())


def is_shaped(action: np.ndarray, reward: np.ndarray) -> bool:
    """Whether the rewards take many values, beyond a cost of the actuators' effort."""
    if len(np.unique(reward)) * REPEATS <= len(reward):
        return False
    if action.ndim == 1:
        return len(np.unique(reward)) > len(np.unique(action))
    efforts = np.c_[np.ones(len(action)), action, np.abs(action), np.square(action)]
    rest = reward - efforts @ np.linalg.lstsq(efforts, reward)[0]
    return bool(len(rest) and rest.std() > 1e-3 * reward.std())


def finds(reward: np.ndarray, ended: np.ndarray) -> int:
    """The steps that paid more than is usual, or put an end to costs."""
    usual = np.median(reward)
    is_relief = ended & (reward >= usual) & (usual < 0)
    return int(np.count_nonzero((reward > max(usual, 0)) | is_relief))
