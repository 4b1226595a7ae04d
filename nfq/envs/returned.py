"""What an environment's reset and step must return, with the usual slips named."""

import math
from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np

from nfq.base.errors import EnvError, InputError

STEP = "(observation, reward, terminated, truncated, info)"


class Returned(NamedTuple):
    obs: object
    reward: float
    terminated: bool
    truncated: bool
    info: Any

    @property
    def success(self) -> float:
        """1 or 0 by is_success, or NaN where info has none."""
        if "is_success" not in self.info:
            return math.nan
        return float(np.all(self.info["is_success"]))


def read_reset(result: object) -> Returned:
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise InputError(
            f"The environment's reset must return (observation, info), and its step {STEP}. Its "
            f"reset returned {result!r:.100}."
        )
    return Returned(result[0], 0.0, False, False, result[1])


def split_step(result: Any) -> tuple[Any, ...]:
    try:
        obs, reward, terminated, truncated, info = result
    except (TypeError, ValueError):
        raise EnvError(f"It must return {STEP}, but {_instead(result)}") from None
    return obs, reward, terminated, truncated, info


def read_step(result: object) -> Returned:
    obs, reward, terminated, truncated, info = split_step(result)
    if not isinstance(info, Container):
        raise EnvError(f"Its info must be a dict, but is {info!r:.80}. Return {{}} for none.")
    terminated, truncated = _flag("terminated", terminated), _flag("truncated", truncated)
    return Returned(obs, _reward(reward), terminated, truncated, info)


def _instead(result: object) -> str:
    if result is None:
        return "it returned None. Is the return statement missing?"
    if isinstance(result, tuple) and len(result) == 4:
        return "it returned 4 values, as in the old Gym. Split done into terminated and truncated."
    return f"it returned {result!r:.100}."


def _reward(reward: Any) -> float:
    try:
        return float(reward.item() if isinstance(reward, np.ndarray) else reward)
    except (TypeError, ValueError):
        is_vector = np.size(reward) > 1
        fix = " Weigh the parts of a vector into one, with a wrapper." if is_vector else ""
        raise EnvError(f"Its reward must be one number, but is {reward!r:.80}.{fix}") from None


def _flag(name: str, flag: object) -> bool:
    if isinstance(flag, bool):
        return flag
    if isinstance(flag, list | tuple | dict | str) or np.size(flag) != 1:  # type: ignore[arg-type]
        raise EnvError(f"Its {name} must be True or False, but is {flag!r:.80}.")
    return bool(flag)
