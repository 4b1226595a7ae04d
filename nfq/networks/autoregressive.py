"""The network for an action of several parts. It scores each part given those before it.

A trunk makes the sums that go into the last hidden layer. Once a part is settled it is added to
those sums, and the layer is activated anew for the next, as in NADE (Larochelle and Murray, 2011).
So a further part costs far less than a pass through the network.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from nfq.base.archive import Arrays, Json
from nfq.config import Config
from nfq.networks import arrays, spline
from nfq.networks.arrays import Array
from nfq.networks.build import build_network, read_network, usual_initialisation
from nfq.networks.dense import Dense, DenseLayer, DensePart
from nfq.networks.module_source import Trust
from nfq.networks.network import Network
from nfq.spaces.observations import Spaces


class Part(NamedTuple):
    size: int  # of its scores: a choice's values, or the coefficients of an amount's curve
    start: int  # of a choice's entries in a mask
    is_amount: bool

    def features(self, taken: Array) -> Array:
        """[P, N] -> [P, N, size], the weight of each score in that of what was taken."""
        if self.is_amount:
            return spline.basis(taken)
        return (1 - abs(taken[..., None] - arrays.counting(taken, self.size))).clip(0)  # one-hot

    def allowed(self, mask: Array) -> Array | None:
        if self.is_amount or not mask.shape[-1]:
            return None
        return mask[..., self.start : self.start + self.size]

    def highest(self, scores: Array, mask: Array) -> Array:
        options = spline.peaks(scores)[1] if self.is_amount else scores
        return arrays.highest(options, self.allowed(mask))

    def best(self, scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
        if self.is_amount:
            return spline.best_amount(scores)
        allowed = self.allowed(mask)
        scores = scores if allowed is None else np.where(allowed, scores, -np.inf)
        return scores.argmax(-1).astype(np.float32)


@dataclass(frozen=True)
class Autoregressive:
    """The flat weights are the trunk's, the value's, each part's scores', and the embeddings."""

    trunk: Network
    value_layer: Dense  # it also says how the last hidden layer is normalised and activated
    sizes: tuple[int, ...]  # of the choices
    amounts: int
    shrink: float  # the factor on the scores

    @classmethod
    def build(
        cls, config: Config, spaces: Spaces, sizes: list[int], amounts: int
    ) -> "Autoregressive":
        net = config.net
        *hidden, width = net.hidden
        trunk = build_network(replace(net, hidden=hidden, shrink=1), spaces, width, "fan_in")
        options: dict[str, Any] = {"activation": net.activation, "layer_norm": net.layer_norm}
        value_layer = Dense(width, (), 1, initialisation=usual_initialisation(config), **options)
        return cls(trunk, value_layer, tuple(sizes), amounts, net.shrink)

    @functools.cached_property
    def parts(self) -> list[Part]:
        starts = np.cumsum([0, *self.sizes]).tolist()
        choices = [Part(*x, is_amount=False) for x in zip(self.sizes, starts, strict=False)]
        return choices + [Part(spline.COEFFICIENTS, 0, is_amount=True)] * self.amounts

    @functools.cached_property
    def layers(self) -> list[Dense]:
        """All that follow the trunk. The last part needs no embedding."""
        width = self.value_layer.inputs
        scores = [replace(self.value_layer, outputs=part.size) for part in self.parts]
        embeddings = [Dense(x.size, (), width, initialisation="small_output") for x in self.parts]
        return [self.value_layer, *scores, *embeddings[:-1]]

    @functools.cached_property
    def _sizes(self) -> list[int]:
        return [self.trunk.size, *(layer.size for layer in self.layers)]

    def split(self, weights: Array) -> tuple[Array, Array, Sequence[Array], Sequence[Array]]:
        """Views of [P, size]: the trunk's, the value's, each part's scores', and the embeddings."""
        views, end = arrays.split(weights, self._sizes), 2 + len(self.parts)
        return views[0], views[1], views[2:end], views[end:]

    def apply(self, weights: Array, obs: Array) -> Array:
        """[P, N, width], the sums that the other methods begin with."""
        return self.trunk.apply(self.split(weights)[0], obs)

    def value(self, weights: Array, sums: Array) -> Array:
        """[P, N], that of the best action."""
        return self.value_layer.apply(self.split(weights)[1], self._activated(sums))[..., 0]

    def scores(self, weights: Array, sums: Array, action: Array) -> Iterator[tuple[Part, Array]]:
        """Each part's [P, N, size]. The caller may fill in `action` [P, N, parts] as they come."""
        _, _, scorers, embeddings = self.split(weights)
        for at, part in enumerate(self.parts):
            scorer = self.layers[1 + at]
            yield part, self.shrink * scorer.apply(scorers[at], self._activated(sums))
            if at < len(embeddings):
                embedding = self.layers[1 + len(self.parts) + at]
                sums = sums + embedding.apply(embeddings[at], part.features(action[..., at]))

    def _activated(self, sums: Array) -> Array:
        copy = arrays.layer_norm(sums) if self.value_layer.layer_norm else sums + 0
        return arrays.activate(self.value_layer.activation, copy)

    # The rest is for building it, saving it and exporting it. See `Network`.

    @property
    def size(self) -> int:
        return sum(self._sizes)

    @property
    def units(self) -> int:
        return self.trunk.units + (1 + len(self.parts)) * self.value_layer.inputs

    @property
    def constants(self) -> Arrays:
        return self.trunk.constants

    def initial_weights(self, rng: np.random.Generator) -> np.ndarray:
        networks: list[Network] = [self.trunk, *self.layers]
        return np.concatenate([network.initial_weights(rng) for network in networks])

    def describe(self) -> Json:
        layers = {"trunk": self.trunk.describe(), "value_layer": self.value_layer.describe()}
        return layers | {"sizes": self.sizes, "amounts": self.amounts, "shrink": self.shrink}

    @classmethod
    def read_from(cls, saved: Json, trust: Trust) -> "Autoregressive":
        trunk = read_network(saved["trunk"], trust)
        value_layer = Dense.read_from(saved["value_layer"])
        return cls(trunk, value_layer, tuple(saved["sizes"]), saved["amounts"], saved["shrink"])

    def net_keys(self) -> Json:
        keys = self.value_layer.net_keys() | self.trunk.net_keys()
        return keys | {"hidden": [*keys["hidden"], self.value_layer.inputs], "shrink": self.shrink}

    def plain_layers(self, weights: np.ndarray) -> list[Any]:
        return self.trunk.plain_layers(weights[: self.trunk.size])

    def later_layers(
        self, weights: np.ndarray
    ) -> tuple[DenseLayer, list[DenseLayer], list[DenseLayer]]:
        """From one network's [size]: the value's, each part's scores', and the embeddings."""
        pairs = zip(self.layers, arrays.split(weights, self._sizes)[1:], strict=True)
        value, *rest = [layer.plain_layers(own)[0] for layer, own in pairs]
        return value, rest[: len(self.parts)], rest[len(self.parts) :]

    def dense_parts(self) -> list[DensePart]:
        return []
