"""An observation that is a Dict or a Tuple with images in it, and perhaps other readings.

The images become the channels of one picture, each in its top left corner.
"""

import functools
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nfq.base.archive import Json
from nfq.base.errors import InputError
from nfq.spaces.images import Frames, ImageSpaces, read_image
from nfq.spaces.observations import Fault, Leaf, Spaces


class Camera(NamedTuple):
    keys: list[str | int]  # the way to its image
    shape: tuple[int, ...]
    dtype: str  # uint8 or float32

    @property
    def leaf(self) -> Leaf:
        return Leaf(self.keys, [], len(self.shape))

    @property
    def frames(self) -> Frames:
        return Frames.of(self.shape, 1)

    @property
    def channels(self) -> int:
        return self.frames.stack * self.frames.channels


@dataclass
class CameraSpaces(ImageSpaces):
    """A state is history + 1 pictures, oldest first, and then as many rows of readings."""

    cameras: list[Camera] = field(kw_only=True)
    readings: Spaces = field(kw_only=True)  # of one step

    @classmethod
    def around(cls, cameras: list[Camera], readings: Spaces, history: int) -> "CameraSpaces":
        height = max(camera.frames.height for camera in cameras)
        width = max(camera.frames.width for camera in cameras)
        shape = height, width, sum(camera.channels for camera in cameras)
        columns = [f"pixel_{at}" for at in range(height * width * shape[2])] + readings.columns
        leaves = [camera.leaf for camera in cameras] + (readings.leaves or [])
        common = columns, readings.categories, readings.head, leaves, history, shape
        return cls(*common, cameras=cameras, readings=readings)

    def describe(self) -> Json:
        cameras = [{"keys": x.keys, "shape": x.shape, "dtype": x.dtype} for x in self.cameras]
        return {"cameras": cameras, "readings": self.readings.describe(), "history": self.history}

    @classmethod
    def read_from(cls, saved: Json) -> Spaces:
        cameras = [Camera(x["keys"], tuple(x["shape"]), x["dtype"]) for x in saved["cameras"]]
        return cls.around(cameras, Spaces.read_from(saved["readings"]), saved["history"])

    @property
    def frames(self) -> Frames:
        height, width, channels = self.shape
        return Frames(self.history + 1, height, width, channels, channels_first=False)

    @functools.cached_property
    def _pixels(self) -> int:
        """Of one step."""
        return len(self.columns) - len(self.readings.columns)

    @property
    def pixel_dtype(self) -> str:
        return "uint8" if all(camera.dtype == "uint8" for camera in self.cameras) else "float32"

    @property
    def camera_of_pixel(self) -> np.ndarray:
        channels = [camera.channels for camera in self.cameras]
        return np.resize(np.arange(len(channels)).repeat(channels), self._pixels)

    @property
    def state_shape(self) -> tuple[int, ...]:
        return (self.features,)

    @property
    def values_in_observation(self) -> int:
        return sum(camera.frames.pixels for camera in self.cameras) + len(self.readings.columns)

    def is_amount(self) -> np.ndarray:
        readings = np.tile(self.readings.is_amount(), self.history + 1)
        return np.append(np.zeros(self.frames.pixels, bool), readings)

    def feature_names(self) -> list[str]:
        steps = self.history + 1
        pictures = [steps, *self.shape] if self.history else list(self.shape)
        return [f"the pixels of {pictures}, flattened", *self.readings.feature_names() * steps]

    def places_in_state(self, features: np.ndarray) -> np.ndarray:
        steps = np.arange(self.history + 1)[:, None]
        return self.frames.pixels + steps * self.readings.width + features

    def raw(self, obs: object) -> np.ndarray:
        if isinstance(obs, np.ndarray) and obs.shape == (len(self.columns),):
            return obs.astype(np.float32)
        raw = np.zeros(len(self.columns), np.float32)
        picture, first = raw[: self._pixels].reshape(self.shape), 0
        for camera in self.cameras:
            try:
                image = camera.leaf.find(obs)
            except (KeyError, IndexError, TypeError, ValueError) as error:
                raise InputError(f"Cannot read the observation {obs!r:.200}: {error}") from None
            maps = camera.frames.as_maps(read_image(image, camera.shape, camera.dtype)[None])[0]
            height, width, channels = maps.shape
            picture[:height, :width, first : first + channels] = maps
            first += channels
        if self.readings.columns:
            raw[self._pixels :] = self.readings.raw(obs)
        return raw

    def find_fault(self, raw: np.ndarray) -> Fault | None:
        if self.pixel_dtype == "uint8":
            return self.readings.find_fault(raw[:, self._pixels :])
        return Spaces.find_fault(self, raw)

    def first_state(self, raw: np.ndarray) -> np.ndarray:
        pixels, readings = raw[:, : self._pixels], self.readings.encode(raw[:, self._pixels :])
        return np.hstack([pixels] * (self.history + 1) + [readings] * (self.history + 1))

    def next_state(self, state: np.ndarray, action: np.ndarray, raw: np.ndarray) -> np.ndarray:
        pixels, readings = raw[:, : self._pixels], self.readings.encode(raw[:, self._pixels :])
        older_pixels = state[:, self._pixels : self.frames.pixels]
        older_readings = state[:, self.frames.pixels + self.readings.width :]
        return np.hstack([older_pixels, pixels, older_readings, readings])
