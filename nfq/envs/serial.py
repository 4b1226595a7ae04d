"""Gymnasium environments, stepped one after another in this process."""

import sys
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from nfq.base.errors import EnvError, explain
from nfq.envs.base import Outcome, as_outcome, outcome_record
from nfq.model.spaces import Spaces


def close_env(env: gym.Env) -> None:
    """The work is done by now, so a failure is only reported."""
    try:
        env.close()
    except Exception as error:
        print(f"The environment failed in close: {explain(error)}", file=sys.stderr)


class SerialEnvs:
    """`Envs` that makes each slot's environment when it is first used."""

    def __init__(self, make: Callable[[], gym.Env], spaces: Spaces, mask_width: int) -> None:
        self.make, self.spaces, self.mask_width = make, spaces, mask_width
        self.record = outcome_record(len(spaces.columns), mask_width)
        self.envs: dict[int, gym.Env] = {}

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> Outcome:
        return as_outcome(self.run(slots, seeds, resetting=True))

    def step(self, slots: np.ndarray, actions: np.ndarray) -> Outcome:
        return as_outcome(self.run(slots, actions, resetting=False))

    def run(self, slots: np.ndarray, arguments: np.ndarray, resetting: bool) -> np.ndarray:
        call = self._reset if resetting else self._step
        try:
            results = [call(*pair) for pair in zip(slots.tolist(), arguments.tolist(), strict=True)]
            with np.errstate(over="ignore"):  # the caller reports what does not fit
                return np.array(results, self.record)
        except (Exception, SystemExit) as error:
            method = "reset" if resetting else "step"
            raise EnvError(f"The environment failed in {method}: {explain(error)}") from error

    def _reset(self, slot: int, seed: int) -> tuple[Any, ...]:
        if slot not in self.envs:
            self.envs[slot] = self.make()
        obs, info = self.envs[slot].reset(seed=seed)
        return self._record(obs, 0.0, False, False, info)

    def _step(self, slot: int, action: int) -> tuple[Any, ...]:
        return self._record(*self.envs[slot].step(self.spaces.head.decode(action)))

    def _record(
        self, obs: Any, reward: Any, terminated: Any, truncated: Any, info: Any
    ) -> tuple[Any, ...]:
        mask: Any = ()
        if self.mask_width:
            mask = self.spaces.head.read_mask(info.get("action_mask"))
            if not mask.any():
                if not (terminated or truncated):
                    raise EnvError("info['action_mask'] allows no action, but the episode goes on.")
                mask = ~mask
        elif "action_mask" in info:
            raise EnvError("info has an action_mask now, so it needs one at reset too.")
        reward = reward.item() if isinstance(reward, np.ndarray) else reward
        return self.spaces.raw(obs), float(reward), bool(terminated), bool(truncated), mask

    def close(self) -> None:
        while self.envs:
            close_env(self.envs.popitem()[1])
