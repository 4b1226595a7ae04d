"""`networks.convolutional.strips` on a panel, with the ReLU before it, and its backward pass."""

from collections.abc import Sequence

import numpy as np
from llvmlite.ir import IRBuilder, Value
from numba.core.base import BaseContext
from numba.core.typing import Signature

from nfq.base.jit import Floats, Ints, kernel
from nfq.engines.compiled.layers import clear
from nfq.engines.compiled.vectors import LANES, Vectors, as_intrinsic, unpack
from nfq.networks.convolutional import CELL, cells_along


def strips_of_units(rows: int, columns: int, filters: int) -> Ints:
    """[units, 3]: where each unit's row, its column and its cell lie among the pooled units."""
    row, column, number = np.indices((rows, columns, filters), np.int32).reshape(3, -1)
    cell = row // CELL * cells_along(columns) + column // CELL
    places = row, rows + column, rows + columns + cell
    return np.stack([place * filters + number for place in places], 1)


@as_intrinsic
def _raise_to(
    context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
) -> None:
    """tops[i] = max(tops[i], maps[j]). The NaNs of a diverged network come through."""
    tops, i, maps, j = unpack(context, builder, signature, values)
    v = Vectors(builder, LANES)
    top, x = v.load(v.at(tops, i, LANES)), v.load(v.at(maps, j, LANES))
    v.store(builder.select(builder.fcmp_unordered(">", x, top), x, top), v.at(tops, i, LANES))


@as_intrinsic
def _move_if_highest(
    context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
) -> None:
    """Where maps[j] is tops[i], at_maps[j] takes over at_tops[i], which a tie then finds empty."""
    tops, at_tops, i, maps, at_maps, j = unpack(context, builder, signature, values)
    v = Vectors(builder, LANES)
    top, x = v.load(v.at(tops, i, LANES)), v.load(v.at(maps, j, LANES))
    source, target = v.at(at_tops, i, LANES), v.at(at_maps, j, LANES)
    moved = builder.select(builder.fcmp_ordered("==", x, top), v.load(source), v.constant(0))
    v.store(builder.fadd(v.load(target), moved), target)
    v.store(builder.fsub(v.load(source), moved), source)


@kernel
def pool(strips: Ints, maps: Floats, tops: Floats) -> None:
    clear(tops)
    for unit in range(len(strips)):
        for place in strips[unit]:
            _raise_to(tops, place, maps, unit)


@kernel
def pool_backward(
    strips: Ints, maps: Floats, tops: Floats, at_tops: Floats, at_maps: Floats
) -> None:
    """Torch shares a delta among ties. Their windows are equal, so it gets the same gradient."""
    clear(at_maps[: len(strips) * LANES])
    for unit in range(len(strips)):
        for place in strips[unit]:
            _move_if_highest(tops, at_tops, place, maps, at_maps, unit)
