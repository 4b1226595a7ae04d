"""Turns a Gymnasium observation space into nfq's plain description of it."""

import math
from typing import Literal

import gymnasium as gym
import numpy as np
from gymnasium import spaces as gs

from nfq.base.errors import InputError
from nfq.envs.nesting import Keys, leaves
from nfq.spaces.actions import Head
from nfq.spaces.cameras import Camera, CameraSpaces
from nfq.spaces.images import ImageSpaces
from nfq.spaces.observations import Leaf, Spaces

MAX_FEATURES = 16_384
MAX_PIXELS = 2**20
SHORTEST_SIDE = 8  # of an image, unless the observation holds no larger one


# Whether the network takes the observation as an image: a dense one, a user's module, convolutions.
Images = Literal["never", "if_it_is_one", "always"]


def describe(
    observations: gym.Space,
    head: Head,
    history: int,
    images: Images = "never",
    is_stacked: bool = False,
) -> Spaces:
    """`is_stacked`: each array has a first axis of past steps."""
    if images == "always" or (images == "if_it_is_one" and _looks_like_image(observations)):
        return _describe_images(observations, head, history, is_stacked)
    found = list(leaves(observations, "observation"))
    width = sum(gs.flatdim(space) for _, space in found)
    if not 0 < width <= MAX_FEATURES:
        raise InputError(
            f"The observation makes {width:,} network inputs, and nfq takes 1 to {MAX_FEATURES:,}. "
            "For images set net=cnn, and for Atari preset=atari or env.kwargs.obs_type=ram. "
            "Otherwise reduce it with a gymnasium.ObservationWrapper."
        )
    shape = observations.shape if isinstance(observations, gs.Box) else ()
    return _describe_readings(found, head, history, shape)


def _describe_readings(
    found: list[tuple[Keys, gym.Space]], head: Head, history: int = 0, shape: tuple[int, ...] = ()
) -> Spaces:
    columns: list[str] = []
    categories = {}
    described = []
    for keys, space in found:
        names = _column_names(keys, space, taken=set(columns))
        columns += names
        starts = []
        if isinstance(space, gs.Discrete | gs.MultiDiscrete):
            starts = np.ravel(space.start).tolist()
            counts = np.ravel(space.n if isinstance(space, gs.Discrete) else space.nvec).tolist()
            for name, start, count in zip(names, starts, counts, strict=True):
                categories[name] = list(range(start, start + count))
        described.append(Leaf(keys, starts, len(space.shape or ())))
    return Spaces(columns, categories, head, described, history, shape)


def _has_image_shape(space: gym.Space) -> bool:
    return isinstance(space, gs.Box | gs.MultiBinary) and len(space.shape) in (2, 3, 4)


def _is_bytes(space: gym.Space) -> bool:
    if isinstance(space, gs.Box):
        is_whole = np.dtype(space.dtype).kind != "f"
        return is_whole and bool((space.low >= 0).all() and (space.high <= 255).all())
    return True


def _looks_like_image(space: gym.Space) -> bool:
    """A small table of floats does not: each of its entries may have a unit of its own."""
    is_one = _has_image_shape(space) and len(space.shape or ()) < 4
    return is_one and (_is_bytes(space) or gs.flatdim(space) > MAX_FEATURES)


def _describe_images(space: gym.Space, head: Head, history: int, is_stacked: bool) -> ImageSpaces:
    found = list(leaves(space, "observation"))
    tables = [_camera(keys, leaf) for keys, leaf in found if _has_image_shape(leaf)]
    if not tables:
        raise InputError(
            "net=cnn needs an image: a Box of [height, width], with channels before or after them "
            f"if it has any. The observation is {space!r:.200}. Leave out net=cnn."
        )
    if is_stacked:  # a stack of readings has two axes too
        tables = [x for x in tables if len(x.shape) > 2] or tables
    cameras = [x for x in tables if min(x.frames.height, x.frames.width) >= SHORTEST_SIDE]
    cameras = cameras or [x for x in tables if x.dtype == "uint8"] or tables
    height, width = np.max([(x.frames.height, x.frames.width) for x in cameras], 0).tolist()
    pixels = (history + 1) * height * width * sum(camera.channels for camera in cameras)
    if not 0 < pixels <= MAX_PIXELS:
        raise InputError(
            f"A state has {pixels:,} pixel values, and nfq takes 1 to {MAX_PIXELS:,}. Shrink the "
            "image with gymnasium.wrappers.ResizeObservation, or lower env.history."
        )
    if not cameras[0].keys:
        return ImageSpaces.of(cameras[0].shape, cameras[0].dtype, head, history)
    others = [(keys, leaf) for keys, leaf in found if all(keys != x.keys for x in cameras)]
    if (count := sum(gs.flatdim(leaf) for _, leaf in others)) > MAX_FEATURES:
        raise InputError(
            f"Beside its images the observation makes {count:,} network inputs, and nfq takes "
            f"{MAX_FEATURES:,}. Reduce it with a gymnasium.ObservationWrapper."
        )
    return CameraSpaces.around(cameras, _describe_readings(others, head), history)


def _camera(keys: Keys, space: gym.Space) -> Camera:
    return Camera(keys, space.shape or (), "uint8" if _is_bytes(space) else "float32")


def _column_names(keys: Keys, space: gym.Space, taken: set[str]) -> list[str]:
    stem = "_".join(map(str, ["obs", *keys]))
    names = [f"{stem}_{at}" for at in range(math.prod(space.shape))] if space.shape else [stem]
    for at in range(len(names)):
        while names[at] in taken:  # as with the keys "a_0" and "a"
            names[at] += "_"
    return names
