"""A smooth curve over an amount from -1 to 1: a quadratic B-spline, in NumPy and torch alike.

It is linear in its coefficients, as a table of values is. It may have several peaks, and the
highest is known exactly, since each segment is a parabola.
"""

import numpy as np

from nfq.networks import arrays
from nfq.networks.arrays import Array

SEGMENTS = 4
COEFFICIENTS = SEGMENTS + 2
LEAST_BEND = 1e-12  # a segment that bends less, or upwards, peaks at one of its ends


def basis(amount: Array) -> Array:
    """[...] -> [..., COEFFICIENTS], the weight of each in the curve's value. They add up to 1."""
    place = (amount[..., None] + 1) * (SEGMENTS / 2)
    distance = abs(place + 0.5 - arrays.counting(amount, COEFFICIENTS))
    return ((1.5 - distance).clip(0) ** 2 - 3 * (0.5 - distance).clip(0) ** 2) / 2


def peaks(coefficients: Array) -> tuple[Array, Array]:
    """[..., SEGMENTS]: the amount at which each segment is highest, and its value there."""
    left, middle, right = coefficients[..., :-2], coefficients[..., 1:-1], coefficients[..., 2:]
    slope, bend = (right - left) / 2, 2 * middle - left - right
    shift = (slope / bend.clip(LEAST_BEND)).clip(-0.5, 0.5)  # from the segment's middle
    amount = (arrays.counting(shift, SEGMENTS) + 0.5 + shift) * (2 / SEGMENTS) - 1
    return amount, middle + slope * shift - bend * (shift * shift + 0.25) / 2


def best_amount(coefficients: np.ndarray) -> np.ndarray:
    amounts, values = peaks(coefficients)
    return np.take_along_axis(amounts, values.argmax(-1)[..., None], -1)[..., 0]
