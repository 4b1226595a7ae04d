"""Turns Gymnasium's spaces into nfq's plain description of them."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Literal

import gymnasium as gym
import numpy as np
from gymnasium import spaces as gs

from nfq.base.errors import InputError
from nfq.spaces.actions import Head
from nfq.spaces.continuous import Continuous
from nfq.spaces.enumerated import Enumerated
from nfq.spaces.images import ImageSpaces
from nfq.spaces.observations import Leaf, Spaces

MAX_FEATURES = 16_384
MAX_PIXELS = 2**20
MAX_ACTIONS = 4096


# Whether the network takes the observation as an image: a dense one, a user's module, convolutions.
Images = Literal["never", "if_it_is_one", "always"]


def describe(
    env: gym.Env, levels: int, history: int, actions: str = "discrete", images: Images = "never"
) -> Spaces:
    observations = env.observation_space
    if images == "always" or (images == "if_it_is_one" and _looks_like_image(observations)):
        return _describe_image(observations, _head(env.action_space, levels, actions), history)
    leaves = list(_leaves(observations, []))
    width = sum(gs.flatdim(space) for _, space in leaves)
    if not 0 < width <= MAX_FEATURES:
        raise InputError(
            f"The observation makes {width:,} network inputs, and nfq takes 1 to {MAX_FEATURES:,}. "
            "For an image set net=cnn, and for Atari preset=atari or env.kwargs.obs_type=ram. "
            "Otherwise reduce it with a gymnasium.ObservationWrapper."
        )
    columns: list[str] = []
    categories = {}
    described = []
    for keys, space in leaves:
        names = _column_names(keys, space, taken=set(columns))
        columns += names
        starts = []
        if isinstance(space, gs.Discrete | gs.MultiDiscrete):
            starts = np.ravel(space.start).tolist()
            counts = np.ravel(space.n if isinstance(space, gs.Discrete) else space.nvec).tolist()
            for name, start, count in zip(names, starts, counts, strict=True):
                categories[name] = list(range(start, start + count))
        described.append(Leaf(keys, starts, len(space.shape or ())))
    shape = observations.shape if isinstance(observations, gs.Box) else ()
    head = _head(env.action_space, levels, actions)
    return Spaces(columns, categories, head, described, history, shape)


def _has_image_shape(space: gym.Space) -> bool:
    return isinstance(space, gs.Box | gs.MultiBinary) and len(space.shape) in (2, 3)


def _is_bytes(space: gym.Space) -> bool:
    if isinstance(space, gs.Box):
        is_whole = np.dtype(space.dtype).kind != "f"
        return is_whole and bool((space.low >= 0).all() and (space.high <= 255).all())
    return True


def _looks_like_image(space: gym.Space) -> bool:
    """A small table of floats does not: each of its entries may have a unit of its own."""
    return _has_image_shape(space) and (_is_bytes(space) or gs.flatdim(space) > MAX_FEATURES)


def _describe_image(space: gym.Space, head: Head, history: int) -> ImageSpaces:
    if not (space.shape and _has_image_shape(space)):
        raise InputError(
            "net=cnn needs one image: a Box of [height, width], with channels before or after them "
            f"if it has any. The observation is {space!r:.200}. Pick the image out with a wrapper, "
            "stack frames with env.history, or leave out net=cnn."
        )
    pixels = (history + 1) * math.prod(space.shape)
    if not 0 < pixels <= MAX_PIXELS:
        raise InputError(
            f"A state has {pixels:,} pixel values, and nfq takes 1 to {MAX_PIXELS:,}. Shrink the "
            "image with gymnasium.wrappers.ResizeObservation, or lower env.history."
        )
    return ImageSpaces.of(space.shape, "uint8" if _is_bytes(space) else "float32", head, history)


def _column_names(keys: list[str | int], space: gym.Space, taken: set[str]) -> list[str]:
    stem = "_".join(map(str, ["obs", *keys]))
    names = [f"{stem}_{at}" for at in range(math.prod(space.shape))] if space.shape else [stem]
    for at in range(len(names)):
        while names[at] in taken:  # as with the keys "a_0" and "a"
            names[at] += "_"
    return names


def _leaves(space: gym.Space, keys: list[str | int]) -> Iterator[tuple[list[str | int], gym.Space]]:
    if isinstance(space, gs.Dict | gs.Tuple):
        for key, part in space.items() if isinstance(space, gs.Dict) else enumerate(space):
            yield from _leaves(part, [*keys, key])
    elif isinstance(space, gs.Box | gs.Discrete | gs.MultiDiscrete | gs.MultiBinary):
        yield keys, space
    else:
        raise InputError(
            f"The observation holds a {type(space).__name__} space. nfq takes Box, Discrete, "
            "MultiDiscrete, MultiBinary, Tuple and Dict: convert it with a "
            "gymnasium.ObservationWrapper."
        )


def _discrete_parts(space: gym.Space) -> dict[str | int, gs.Discrete]:
    """Those of a Tuple or a Dict that holds nothing else."""
    if not isinstance(space, gs.Dict | gs.Tuple):
        return {}
    parts = space.items() if isinstance(space, gs.Dict) else enumerate(space)
    discrete = {key: part for key, part in parts if isinstance(part, gs.Discrete)}
    return discrete if len(discrete) == len(space) else {}


def _head(space: gym.Space, levels: int, actions: str) -> Head:
    if not isinstance(space, gs.Box):
        if actions == "continuous":
            raise InputError(f"actions=continuous needs a Box action space, but this is {space}.")
        return _enumerate(space, levels)
    if not space.is_bounded():
        raise InputError(
            f"The action space, {space}, has an infinite bound. nfq needs finite bounds: "
            "give the Box the actuators' real limits, in the environment or in a "
            "gymnasium.ActionWrapper."
        )
    is_small_grid = math.prod(map(len, _grid(space, levels))) <= MAX_ACTIONS
    if actions == "discrete" or (actions == "auto" and is_small_grid):
        return _enumerate(space, levels)
    names = [f"action_{at}" for at in range(space.low.size)]
    low, high = space.low.ravel().tolist(), space.high.ravel().tolist()
    return Continuous(low, high, list(space.shape), names, str(space.dtype))


def _grid(space: gs.Box, levels: int) -> list[Sequence[float]]:
    grid = np.linspace(space.low.ravel(), space.high.ravel(), levels, dtype=float).T
    grid = grid if space.dtype is None or space.dtype.kind == "f" else grid.round()
    return [np.unique(axis.astype(space.dtype)).tolist() for axis in grid]


def _enumerate(space: gym.Space, levels: int) -> Enumerated:
    axes: list[Sequence[float]]
    fix = "Offer fewer with a gymnasium.ActionWrapper."
    if isinstance(space, gs.Discrete):
        axes = [range(space.start, space.start + space.n)]
    elif isinstance(space, gs.MultiDiscrete):
        axes = [range(a, a + n) for a, n in zip(space.start.flat, space.nvec.flat, strict=True)]
    elif parts := _discrete_parts(space):
        axes = [range(part.start, part.start + part.n) for part in parts.values()]
    elif isinstance(space, gs.MultiBinary):
        axes = [range(2)] * math.prod(space.shape)
    elif isinstance(space, gs.Box):
        axes = _grid(space, levels)
        fix = f"Lower env.levels (now {levels}), or set actions=continuous."
    else:
        raise InputError(
            f"The action space is {space}. nfq takes Discrete, MultiDiscrete, MultiBinary, a "
            "Tuple or Dict of Discrete, and Box with finite bounds: convert it with a "
            "gymnasium.ActionWrapper."
        )
    count = math.prod(len(axis) for axis in axes)
    if count > MAX_ACTIONS:
        raise InputError(f"There are {count:,} actions, and nfq takes {MAX_ACTIONS:,}. {fix}")
    if isinstance(space, gs.Discrete):
        return Enumerated(list(axes[0]))
    if isinstance(space, gs.Dict) and not all(isinstance(name, str) for name in space):
        raise InputError(f"The action space is {space}, but a Dict's keys must be strings.")
    if parts := _discrete_parts(space):
        return Enumerated(list(map(list, itertools.product(*axes))), keys=list(parts))
    combinations = np.array(list(itertools.product(*axes))).reshape(count, *(space.shape or ()))
    return Enumerated(combinations.tolist(), str(space.dtype))
