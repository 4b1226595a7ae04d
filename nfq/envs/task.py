"""A task: how to make its environment, and what is known about it."""

from collections.abc import Callable
from dataclasses import dataclass

import gymnasium as gym

from nfq.envs.base import Envs
from nfq.envs.dynamics import Dynamics
from nfq.spaces.observations import Spaces

EnvFn = Callable[[], gym.Env]


@dataclass
class Task:
    make: EnvFn
    spaces: Spaces
    mask_width: int  # the number of actions if some may be barred, else 0
    mask_method: str | None  # set where the mask comes from a method, and not from info
    threshold: float | None
    time_limit: int | None
    may_reshape_reward: (
        bool  # the user's wrappers may change the rewards that the threshold is meant for
    )
    is_builtin: bool  # no other code is in it, so its instances share no state
    dynamics: Dynamics | None  # set where the task can be stepped as a batch
    make_batch: Callable[[int], Envs] | None = None  # from a number of slots; for a plant's model
    lives: str | None = None  # the entry of info that counts them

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
