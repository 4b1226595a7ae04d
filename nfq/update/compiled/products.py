"""The two matrix products, in blocks whose sums stay in registers."""

from collections.abc import Callable, Sequence

from llvmlite.ir import IRBuilder, Value
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature

from nfq.base.jit import Floats, kernel
from nfq.update.compiled.vectors import LANES, WIDTH, Vectors, as_intrinsic, unpack


def _multiply_block(units: int) -> Callable[..., None]:
    """`multiply` for the output units from `first` to `first + units`."""

    def emit(
        context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
    ) -> None:
        out, w, bias, along, across, x, depth, first = unpack(context, builder, signature, values)
        v = Vectors(builder, LANES)
        out, w = v.at(out, first, LANES), v.at(w, builder.mul(first, across))
        bias = v.at(bias, first)
        totals = [v.accumulator(v.broadcast(v.at(bias, unit))) for unit in range(units)]
        with cgutils.for_range(builder, depth) as loop:
            inputs = v.load(v.at(x, loop.index, LANES))
            column = v.at(w, builder.mul(loop.index, along))
            for unit, total in enumerate(totals):
                v.add_product(total, v.broadcast(v.at(column, across, unit)), inputs)
        for unit, total in enumerate(totals):
            v.store(builder.load(total), v.at(out, unit, LANES))

    return as_intrinsic(emit)


def _outer_block(outs: int, ins: int) -> Callable[..., None]:
    """`add_outer` for `outs` by `ins` (1 or 4) entries, from entry (o, i)."""

    def emit(
        context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
    ) -> None:
        arguments = unpack(context, builder, signature, values)
        grad, fan_in, d, d_stride, x, x_stride, panels, o, i = arguments
        v, result = Vectors(builder, WIDTH), Vectors(builder, ins)
        d, x = v.at(d, o, LANES), v.at(x, i, LANES)
        totals = [[v.accumulator() for _ in range(ins)] for _ in range(outs)]
        with cgutils.for_range(builder, panels) as loop:
            d_panel = v.at(d, builder.mul(loop.index, d_stride))
            x_panel = v.at(x, builder.mul(loop.index, x_stride))
            for half in 0, WIDTH:
                deltas = [v.load(v.at(d_panel, unit * LANES + half)) for unit in range(outs)]
                for unit in range(ins):
                    inputs = v.load(v.at(x_panel, unit * LANES + half))
                    for row, delta in zip(totals, deltas, strict=True):
                        v.add_product(row[unit], delta, inputs)

        padded = [builder.load(total) for row in totals for total in (row * 4)[:4]]
        sums = v.sum_each(padded)
        for unit in range(outs):
            vector, lane = divmod(4 * unit, WIDTH)
            part = v.pick(sums[vector], sums[vector], list(range(lane, lane + ins)))
            entry = v.at(v.at(v.at(grad, builder.mul(o, fan_in)), fan_in, unit), i)
            result.store(builder.fadd(result.load(entry), part), entry)

    return as_intrinsic(emit)


# The largest blocks keep enough sums going to hide the latency of a multiply-add, and still fit
# the registers. The others finish the edges.
UNITS, OUTS = (8, 4) if WIDTH == 16 else (6, 3)
_multiply_many, _multiply_4, _multiply_2, _multiply_1 = map(_multiply_block, (UNITS, 4, 2, 1))
_outer_many, _outer_1x4, _outer_1x1 = map(_outer_block, (OUTS, 1, 1), (4, 4, 1))


@kernel
def multiply(
    out: Floats, units: int, w: Floats, bias: Floats, along: int, across: int, x: Floats, depth: int
) -> None:
    """out[u, row] = bias[u] + sum over j < depth of w[u * across + j * along] * x[j, row]."""
    unit = 0
    while units - unit >= UNITS and units - unit != UNITS + 2:  # 4 + 4 is faster than 6 + 2
        _multiply_many(out, w, bias, along, across, x, depth, unit)
        unit += UNITS
    while units - unit >= 4:
        _multiply_4(out, w, bias, along, across, x, depth, unit)
        unit += 4
    if units - unit >= 2:
        _multiply_2(out, w, bias, along, across, x, depth, unit)
    if units % 2:
        _multiply_1(out, w, bias, along, across, x, depth, units - 1)


@kernel
def add_outer(
    grad: Floats,
    d: Floats,
    fan_out: int,
    d_stride: int,
    x: Floats,
    fan_in: int,
    x_stride: int,
    n: int,
) -> None:
    """grad[o, i] += sum over rows of d[o, row] * x[i, row], on n panels that lie a stride apart."""
    for i in range(0, fan_in - 3, 4):
        for o in range(0, fan_out - OUTS + 1, OUTS):
            _outer_many(grad, fan_in, d, d_stride, x, x_stride, n, o, i)
        for o in range(fan_out - fan_out % OUTS, fan_out):
            _outer_1x4(grad, fan_in, d, d_stride, x, x_stride, n, o, i)
    for i in range(fan_in - fan_in % 4, fan_in):
        for o in range(fan_out):
            _outer_1x1(grad, fan_in, d, d_stride, x, x_stride, n, o, i)
