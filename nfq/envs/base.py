"""A task, and what the trainer needs from a batch of its environments."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import gymnasium as gym
import numpy as np

from nfq.base.errors import EnvError
from nfq.envs.dynamics import Dynamics
from nfq.envs.goals import Goals
from nfq.spaces.observations import Spaces

EnvFn = Callable[[], gym.Env]


class Outcome(NamedTuple):
    raw: np.ndarray  # [N, columns] float32, or an image's uint8
    reward: np.ndarray  # [N] float32
    terminated: np.ndarray
    truncated: np.ndarray
    mask: np.ndarray  # [N, actions] bool, or [N, 0] if the environment gives no action_mask
    unwrapped_reward: np.ndarray  # [N] float32, before the user's wrappers
    lost_life: np.ndarray  # [N] bool: see env.lives
    success: np.ndarray  # [N] float32: info's is_success, or NaN where it has none

    @classmethod
    def plain(cls, raw: np.ndarray, reward: np.ndarray, truncated: np.ndarray) -> "Outcome":
        """With no mask, wrapper, life, success or termination."""
        reward, never = np.asarray(reward, np.float32), np.zeros(len(raw), bool)
        no_mask, unknown = np.empty((len(raw), 0), bool), np.full(len(raw), np.nan, np.float32)
        return cls(raw, reward, never, truncated, no_mask, reward, never, unknown)

    @property
    def is_over(self) -> np.ndarray:
        return self.terminated | self.truncated


def outcome_record(spaces: Spaces, mask_width: int) -> np.dtype:
    """One row of an Outcome."""
    raw = spaces.dtype, (len(spaces.columns),)
    kinds = [raw, "f4", "?", "?", ("?", (mask_width,)), "f4", "?", "f4"]
    return np.dtype(list(zip(Outcome._fields, kinds, strict=True)), align=True)


def as_outcome(records: np.ndarray) -> Outcome:
    return Outcome(*(np.ascontiguousarray(records[name]) for name in Outcome._fields))


class Envs(Protocol):
    """Numbered slots, any of which can be stepped. Nothing resets by itself.

    Gymnasium's vector classes step every row and reset on their own, so they can neither rest a
    solved seed nor give each episode the seed that lets a resumed run replay it.
    """

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> Outcome: ...

    def step(self, slots: np.ndarray, actions: np.ndarray) -> Outcome: ...

    def close(self) -> None: ...


class ActionSubset:
    """`Envs` whose action i is action `kept[i]` of the ones that it wraps."""

    def __init__(self, envs: Envs, kept: np.ndarray) -> None:
        self.envs, self.kept = envs, kept

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> Outcome:
        return self._narrow(self.envs.reset(slots, seeds))

    def step(self, slots: np.ndarray, actions: np.ndarray) -> Outcome:
        return self._narrow(self.envs.step(slots, self.kept[actions]))

    def _narrow(self, outcome: Outcome) -> Outcome:
        if not outcome.mask.size:
            return outcome
        mask = outcome.mask[:, self.kept]
        if not (mask.any(1) | outcome.is_over).all():
            raise EnvError(
                "The action_mask allows only actions that the log never took. Log some episodes "
                "with them, or set collect.steps to try them."
            )
        return outcome._replace(mask=mask)

    def close(self) -> None:
        self.envs.close()


@dataclass
class Task:
    make: EnvFn
    spaces: Spaces
    mask_width: int  # the number of actions if some may be barred, else 0
    mask_method: str | None  # set where the mask comes from a method, and not from info
    threshold: float | None
    time_limit: int | None
    may_reshape_reward: bool  # the user's wrappers may change what the threshold is meant for
    is_builtin: bool  # no other code is in it, so its instances share no state
    dynamics: Dynamics | None  # set where the task can be stepped as a batch
    make_batch: Callable[[int], Envs] | None = None  # from a number of slots; for a plant's model
    lives: str | None = None  # the entry of info that counts them
    levels: int | None = None  # env.levels, as it was used
    goals: Goals | None = None
    notes: list[str] = field(default_factory=list)  # for the user

    @classmethod
    def of_batches(cls, make_batch: Callable[[int], Envs], spaces: Spaces, length: int) -> "Task":
        """One that has no Gymnasium environment."""
        return cls(
            make=gym.Env,
            spaces=spaces,
            mask_width=0,
            mask_method=None,
            threshold=None,
            time_limit=length,
            may_reshape_reward=False,
            is_builtin=False,
            dynamics=None,
            make_batch=make_batch,
        )
