"""A layer's three matrix products, in blocks whose sums stay in registers."""

from collections.abc import Callable, Sequence

from llvmlite.ir import IRBuilder, Value
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature

from nfq.base.jit import kernel
from nfq.engines.compiled.vectors import LANES, WIDTH, Vectors, as_intrinsic, unpack

# The largest block keeps enough sums going to hide the latency of a multiply-add, and still fits
# the registers.
UNITS = 8 if WIDTH == 16 else 6


def _add_products(
    v: Vectors, totals: list[Value], w: Value, along: Value, across: Value, x: Value, depth: Value
) -> None:
    """totals[u] += sum over j < depth of w[u * across + j * along] * x[j]."""
    with cgutils.for_range(v.builder, depth) as loop:
        inputs = v.load(v.at(x, loop.index, LANES))
        column = v.at(w, v.builder.mul(loop.index, along))
        for unit, total in enumerate(totals):
            v.add_product(total, v.broadcast(v.at(column, across, unit)), inputs)


def _forward_block(v: Vectors, units: int, first: Value, *arguments: Value) -> None:
    """out[u] = bias[u] + sum over j < fan_in of w[u, j] * x[j], and then perhaps its ReLU."""
    out, w, bias, x, fan_in, is_relu = arguments
    builder, bias = v.builder, v.at(bias, first)
    totals = [v.accumulator(v.broadcast(v.at(bias, unit))) for unit in range(units)]
    _add_products(v, totals, v.at(w, builder.mul(first, fan_in)), first.type(1), fan_in, x, fan_in)
    with v.only_if(is_relu):
        for total in totals:
            builder.store(v.relu(builder.load(total)), total)
    for unit, total in enumerate(totals):
        v.store(builder.load(total), v.at(v.at(out, first, LANES), unit, LANES))


def _backward_block(v: Vectors, units: int, first: Value, *arguments: Value) -> None:
    """out[u] = sum over j < fan_out of w[j, u] * d[j], and then perhaps 0 where h[u] is."""
    out, w, fan_in, d, fan_out, h, is_relu = arguments
    builder = v.builder
    totals = [v.accumulator() for _ in range(units)]
    _add_products(v, totals, v.at(w, first), fan_in, first.type(1), d, fan_out)
    with v.only_if(is_relu):
        for unit, total in enumerate(totals):
            activation = v.load(v.at(v.at(h, first, LANES), unit, LANES))
            builder.store(v.where_positive(activation, builder.load(total)), total)
    for unit, total in enumerate(totals):
        v.store(builder.load(total), v.at(v.at(out, first, LANES), unit, LANES))


def _gradient_block(v: Vectors, units: int, first: Value, *arguments: Value) -> None:
    """grad[u, i] += sum over rows of d[u, row] * x[row, i], for LANES inputs i.

    The panels of d lie a stride apart, and x has a row for each of their lanes.
    """
    grad, fan_in, d, stride, x, panels = arguments
    builder, lanes = v.builder, first.type(LANES)
    totals = [v.accumulator() for _ in range(units)]
    with cgutils.for_range(builder, panels) as p:
        deltas = v.at(v.at(d, first, LANES), builder.mul(p.index, stride))
        inputs = v.at(x, p.index, LANES * LANES)
        _add_products(v, totals, deltas, first.type(1), lanes, inputs, lanes)
    for unit, total in enumerate(totals):
        entries = v.at(v.at(grad, builder.mul(first, fan_in)), fan_in, unit)
        v.store(builder.fadd(v.load(entries), builder.load(total)), entries)


def _in_blocks(block: Callable[..., None]) -> Callable[..., None]:
    """A kernel of (units, *arguments), which covers any number of units with blocks."""

    def of_size(units: int) -> Callable[..., None]:
        def emit(
            context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
        ) -> None:
            block(Vectors(builder, LANES), units, *unpack(context, builder, signature, values))

        return as_intrinsic(emit)

    many, four, two, one = map(of_size, (UNITS, 4, 2, 1))

    def product(units: int, *arguments: object) -> None:
        first = 0
        while units - first >= UNITS and units - first != UNITS + 2:  # 4 + 4 is faster than 6 + 2
            many(first, *arguments)
            first += UNITS
        while units - first >= 4:
            four(first, *arguments)
            first += 4
        if units - first >= 2:
            two(first, *arguments)
        if units % 2:
            one(units - 1, *arguments)

    product.__qualname__ = block.__name__
    return kernel(product)


multiply = _in_blocks(_forward_block)
multiply_back = _in_blocks(_backward_block)
add_gradient = _in_blocks(_gradient_block)
