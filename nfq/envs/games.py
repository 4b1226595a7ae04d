"""Atari and MinAtar, whose ids exist only once their libraries have registered them."""

from typing import Any

import gymnasium as gym
import numpy as np

from nfq.base.imports import require


def register_game(env_id: str) -> None:
    if env_id in gym.registry:
        return
    if env_id.startswith("MinAtar/"):
        require("minatar.gym", "minatar").register_envs()
    elif env_id.startswith("ALE/") or "NoFrameskip-" in env_id:
        ale = require("ale_py", "atari")
        ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)  # or it prints a banner


class RepeatableMinAtar(gym.Wrapper):
    """MinAtar's sticky action outlives a reset, so an episode would depend on the one before."""

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        self.env.get_wrapper_attr("game").last_action = 0
        return self.env.reset(seed=seed, options=options)


class QuickAtariReset(gym.Wrapper):
    """A reset with a seed loads the game anew, which takes as long as hundreds of steps.

    Without sticky actions the emulator draws no random numbers, so restoring it is as good.
    """

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.ale = env.get_wrapper_attr("ale")
        self.loaded = self.ale.cloneState()

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        if seed is None or self.ale.getFloat("repeat_action_probability"):
            return self.env.reset(seed=seed, options=options)
        self.ale.restoreState(self.loaded)
        self.unwrapped.np_random = np.random.default_rng(seed)  # for the no-ops at the start
        return self.env.reset(options=options)
