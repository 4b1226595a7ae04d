"""The action head for actuators that take any value between their bounds."""

import functools
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from nfq.base.archive import Json
from nfq.base.errors import InputError
from nfq.spaces.form import Form

MOST_NOISE = 0.3  # of the range. With more, most actions would be clipped to a bound


@dataclass(frozen=True)
class Continuous:
    """Rows hold each actuator as a number from -1 at its lower bound to 1 at its upper one."""

    low: list[float]
    high: list[float]
    shape: list[int]  # as the user takes an action
    names: list[str]  # of the actuators, as a log's columns
    dtype: str | None = None  # an environment's. For a log it is None, and a lone number a float.
    form: Form | None = None  # set where the environment takes a Dict or a Tuple of Boxes

    kind: ClassVar = "continuous"  # as the key `actions` says it
    is_discretised: ClassVar = False

    def describe(self) -> Json:
        actuators = {"low": self.low, "high": self.high, "shape": self.shape, "names": self.names}
        saved = {"actuators": actuators, "action_dtype": self.dtype}
        return saved | ({"action_form": self.form.describe()} if self.form else {})

    @classmethod
    def read_from(cls, saved: Json) -> Self:
        x = saved["actuators"]
        form = Form.read_from(saved["action_form"]) if "action_form" in saved else None
        return cls(x["low"], x["high"], x["shape"], x["names"], saved["action_dtype"], form)

    @property
    def width(self) -> int:
        return len(self.low)

    @property
    def chances(self) -> int:
        return self.width

    @functools.cached_property
    def _bounds(self) -> np.ndarray:
        return np.array([self.low, self.high], float)

    @functools.cached_property
    def middle(self) -> np.ndarray:
        return self._bounds[0] / 2 + self._bounds[1] / 2

    @functools.cached_property
    def half_range(self) -> np.ndarray:
        return self._bounds[1] / 2 - self._bounds[0] / 2

    @functools.cached_property
    def is_whole(self) -> bool:
        return np.dtype(self.dtype).kind != "f"

    def empty_column(self, shape: tuple[int, ...]) -> np.ndarray:
        return np.zeros((*shape, self.width), np.float32)

    def to_units(self, action: np.ndarray) -> np.ndarray:
        """[..., width]. Rounding never takes it past a bound, and NaN becomes the lower one."""
        values = self.middle + self.half_range * action
        values = np.fmin(np.fmax(values, self._bounds[0]), self._bounds[1])
        return (values.round() if self.is_whole else values).astype(self.dtype)

    def from_units(self, values: np.ndarray) -> np.ndarray:
        half_range = np.where(self.half_range > 0, self.half_range, np.inf)
        return ((values - self.middle) / half_range).astype(np.float32)

    def decode(self, action: Any) -> Any:
        values = self.to_units(action).reshape(self.shape)
        if self.form:
            return self.form.build(values)
        return values.item() if self.dtype is None and not self.shape else values

    def decode_each(self, actions: np.ndarray) -> list[Any]:
        """For an environment."""
        values = self.to_units(actions).reshape(-1, *self.shape)
        return list(map(self.form.build, values) if self.form else values)

    def encode(self, value: Any, name: str = "The action") -> np.ndarray:
        return self.from_units(self.read(value, name))

    def places_of(self, other: Any) -> list[int]:
        """Where each of another head's outputs lies among this one's."""
        if other.width != self.width:
            raise InputError(
                f"The policy has {other.width} actuators, but the environment has {self.width}."
            )
        return list(range(self.width))

    def every_action(self) -> np.ndarray:
        raise InputError("Continuous actions cannot be listed. Use policy.value(obs, action).")

    def read(self, value: Any, name: str = "The action") -> np.ndarray:
        """[width], in the user's units."""
        try:
            if self.form:
                value = self.form.flatten(value)
            elif hasattr(value, "keys"):
                value = [value[name] for name in self.names]
            values = np.asarray(value, float).reshape(self.width)
        except (KeyError, IndexError, TypeError, ValueError):
            values = np.array([np.nan])
        if not np.isfinite(values).all():
            raise InputError(
                f"{name} is {value!r:.200}, but must be a finite number for each of "
                f"{self.names!r:.200}."
            )
        return values

    def log_columns(self, action: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(self.names, self.to_units(action).T, strict=True))

    def mask_columns(self, mask: np.ndarray) -> dict[str, np.ndarray]:
        return {}

    def classes(self, action: np.ndarray) -> np.ndarray:
        """No two actions are alike, so they are not told apart."""
        return np.zeros(len(action), int)

    def as_features(self, action: np.ndarray) -> np.ndarray:
        return action

    def feature_names(self) -> list[str]:
        return [f"{name}, from -1 to 1" for name in self.names]

    def read_mask(self, mask: object) -> np.ndarray:
        if mask is not None:
            raise InputError("An action_mask needs discrete actions. Set actions=discrete.")
        return np.ones(self.width, bool)

    def random(self, chance: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return (2 * chance - 1).astype(np.float32)

    def sample(self, rng: np.random.Generator, mask: np.ndarray) -> np.ndarray:
        return self.random(rng.random(self.width), mask)

    def first_allowed(self, mask: np.ndarray) -> np.ndarray:
        return self.empty_column((len(mask),))

    def or_allowed(self, action: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return action

    def constants(self, taken: np.ndarray) -> list[np.ndarray]:
        at_rest = self.from_units(np.zeros(self.width)).clip(-1, 1)
        usual = taken.sum(0) / max(len(taken), 1)
        return [at_rest, usual, -np.ones_like(usual), np.ones_like(usual)]

    def draw_exploration(
        self, rng: np.random.Generator, epsilon: float, draws: np.ndarray
    ) -> np.ndarray:
        """[N, width] of Gaussian noise, whose standard deviation is epsilon of the range."""
        normal = rng.standard_normal((draws.shape[1], self.width), np.float32)
        return 2 * min(epsilon, MOST_NOISE) * normal

    def steer(self, drawn: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return mask

    def explore(
        self, best: np.ndarray, drawn: np.ndarray, mask: np.ndarray, tolerance: float = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Also says which actions count as the best: those within that share of the range."""
        action = np.minimum(np.maximum(best + drawn, -1), 1)
        return action, np.square(action - best).sum(1) < self.width * (2 * tolerance) ** 2

    def float32_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Rounded inwards, so that an exported action never passes the true ones."""
        low, high = self._bounds.astype(np.float32)
        inner_low = np.where(low < self._bounds[0], np.nextafter(low, high), low)
        inner_high = np.where(high > self._bounds[1], np.nextafter(high, low), high)
        return inner_low, inner_high
