"""The HDF5 files of d3rlpy 2, which hold separate arrays for each episode."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from nfq.base.errors import InputError


def is_by_episode(arrays: Mapping[str, Any]) -> bool:
    return {"num_episodes", "actions_0", "rewards_0", "terminated_0"} <= arrays.keys()


def end_to_end(source: str, arrays: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Under D4RL's names. An episode that did not terminate was cut."""
    try:
        episodes = [_episode(arrays, number) for number in range(int(arrays["num_episodes"][()]))]
        joined = {name: np.concatenate([x[name] for x in episodes]) for name in episodes[0]}
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"{source} cannot be read as d3rlpy's episodes: {error}") from None
    if joined["actions"].shape[1:] == (1,) and (joined["actions"] % 1 == 0).all():  # discrete
        joined["actions"] = joined["actions"][:, 0].astype(int)
    return joined


def _episode(arrays: Mapping[str, Any], number: int) -> dict[str, np.ndarray]:
    actions, rewards = (np.asarray(arrays[f"{x}_{number}"]) for x in ("actions", "rewards"))
    observations = arrays.get(f"observations_{number}")
    if observations is None:  # a tuple, with an array for each part
        names = (f"observations_{number}_{part}" for part in itertools.count())
        parts = [arrays[name] for name in itertools.takewhile(arrays.__contains__, names)]
        observations = np.hstack([np.reshape(part, (len(part), -1)) for part in parts])
    if not len(observations) == len(actions) == len(rewards):
        raise ValueError(f"the arrays of episode {number} differ in length")
    is_last = np.arange(len(actions)) == len(actions) - 1
    has_terminated = bool(arrays[f"terminated_{number}"][()])
    return {
        "observations": np.asarray(observations),
        "actions": actions,
        "rewards": rewards,
        "terminals": is_last & has_terminated,
        "timeouts": is_last & (not has_terminated),
    }
