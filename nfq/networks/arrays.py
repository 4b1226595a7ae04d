"""Operations that take NumPy arrays and torch tensors alike.

A network that is written with these and with ordinary arithmetic acts in NumPy and trains in torch.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

Array = TypeVar("Array", np.ndarray, "Tensor")

NORM_EPSILON = 1e-5

# tanh(x) = x * P(x^2) / Q(x^2) within the limit: a minimax fit, as close as float32's rounding.
# Highest power first. For the compiled engine and the C export, which have no library to call.
TANH_LIMIT = 7.9
TANH_FIT = (
    (1.54896355e-08, 2.20669428e-05, 0.00358164327, 0.134528587, 1.0),
    (8.62371929e-07, 0.000342798425, 0.0262023386, 0.467861884, 1.0),
)


def linear(x: Array, matrix: Array, bias: Array) -> Array:
    """[P, N, in], [P, out, in] and [P, 1, out] -> [P, N, out]."""
    if isinstance(x, np.ndarray):
        return x @ matrix.mT + bias
    if len(x) == 1:  # the batched product would give the matrix's gradient transposed
        return bias.squeeze(0).addmm(x.squeeze(0), matrix.squeeze(0).mT)[None]
    return bias.baddbmm(x, matrix.mT)


def for_each_seed(apply: Callable[[Array, Array], Array], weights: Array, obs: Array) -> Array:
    """For a network that takes one seed's weights and rows at a time."""
    if len(weights) == 1:  # the gradient of taking them apart would be a copy
        return apply(weights.squeeze(0), obs.squeeze(0))[None]
    outputs = [apply(*one) for one in zip(weights, obs, strict=True)]
    if isinstance(weights, np.ndarray):
        return np.stack(outputs)
    import torch

    return torch.stack(outputs)


def activate(name: str, x: Array) -> Array:
    """May overwrite x."""
    if not isinstance(x, np.ndarray):
        return getattr(x, f"{name}_")()
    if name == "relu":
        return np.maximum(x, 0, out=x)
    if name == "tanh":
        return np.tanh(x, out=x)
    return 0.5 + 0.5 * np.tanh(0.5 * x)  # the sigmoid, in a form that cannot overflow


def layer_norm(x: Array, axes: int = 1) -> Array:
    """The units on the last axes get mean 0 and variance 1 (Ba et al., 2016), with no gain."""
    if isinstance(x, np.ndarray):
        last = tuple(range(-axes, 0))
        deviation = x - x.mean(last, keepdims=True)
        return deviation / np.sqrt((deviation * deviation).mean(last, keepdims=True) + NORM_EPSILON)
    import torch

    return torch.nn.functional.layer_norm(x, x.shape[-axes:], eps=NORM_EPSILON)


def mean(x: Array) -> Array:
    """Over the last axis, which stays with length 1."""
    if isinstance(x, np.ndarray):
        return x.mean(-1, keepdims=True)
    return x.mean(-1, keepdim=True)


def highest(x: Array, allowed: Array | None = None, axis: int = -1) -> Array:
    if isinstance(x, np.ndarray):
        return (x if allowed is None else np.where(allowed, x, -np.inf)).max(axis)
    return (x if allowed is None else x.masked_fill(~allowed, -np.inf)).amax(axis)


def counting(x: Array, count: int) -> Array:
    """0, 1, 2 and so on, as numbers like those of x."""
    if isinstance(x, np.ndarray):
        return np.arange(count, dtype=x.dtype)
    import torch

    return torch.arange(count, dtype=x.dtype, device=x.device)


def split(x: Array, sizes: Sequence[int]) -> Sequence[Array]:
    """Views of the parts of the last axis."""
    if isinstance(x, np.ndarray):
        ends = itertools.accumulate(sizes)
        return [x[..., end - size : end] for size, end in zip(sizes, ends, strict=True)]
    return x.split_with_sizes(list(sizes), -1)


def join(x: Array, y: Array) -> Array:
    """Along the last axis."""
    if isinstance(x, np.ndarray):
        return np.concatenate([x, y], -1)
    import torch

    return torch.cat([x, y], -1)
