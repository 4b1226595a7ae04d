"""What Gymnasium nests: arrays in Dicts and Tuples, and environments in wrappers."""

from collections.abc import Iterator

import gymnasium as gym
from gymnasium import spaces as gs

from nfq.base.errors import InputError

Keys = list[str | int]


def leaves(space: gym.Space, role: str) -> Iterator[tuple[Keys, gym.Space]]:
    """Each with the way to it. `role` is "observation" or "action"."""
    if isinstance(space, gs.Dict | gs.Tuple):
        for key, part in space.items() if isinstance(space, gs.Dict) else enumerate(space):
            yield from (([key, *keys], leaf) for keys, leaf in leaves(part, role))
    elif isinstance(space, gs.Box | gs.Discrete | gs.MultiDiscrete | gs.MultiBinary):
        yield [], space
    else:
        raise InputError(
            f"The {role} holds a {type(space).__name__} space. nfq takes Box, Discrete, "
            "MultiDiscrete, MultiBinary, Tuple and Dict: convert it with a "
            f"gymnasium.{role.capitalize()}Wrapper."
        )


def wrappers(env: gym.Env) -> Iterator[gym.Wrapper]:
    """From the outermost in."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
