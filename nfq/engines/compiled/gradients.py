"""The gradient of a layer's weights: the sum over rows of each delta times each input."""

from collections.abc import Callable, Sequence

from llvmlite.ir import IRBuilder, Value
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature

from nfq.base.jit import Floats, kernel
from nfq.engines.compiled.products import add_gradient
from nfq.engines.compiled.units import turn_over
from nfq.engines.compiled.vectors import LANES, WIDTH, Vectors, as_intrinsic, unpack


def _dot_block(outs: int, ins: int) -> Callable[..., None]:
    """`add_dots` for `outs` by `ins` (1 or 4) entries, from entry (o, i)."""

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

        vectors = [builder.load(total) for row in totals for total in row]
        sums = v.sum_each(vectors + vectors[:1] * (-len(vectors) % 4))
        for unit in range(outs):
            vector, lane = divmod(ins * unit, WIDTH)
            part = v.pick(sums[vector], sums[vector], list(range(lane, lane + ins)))
            entry = v.at(v.at(v.at(grad, builder.mul(o, fan_in)), fan_in, unit), i)
            result.store(builder.fadd(result.load(entry), part), entry)

    return as_intrinsic(emit)


OUTS = 4 if WIDTH == 16 else 3  # as many as fit the registers
_many_by_4, _1_by_4, _many_by_1, _1_by_1 = map(_dot_block, (OUTS, 1, OUTS, 1), (4, 4, 1, 1))


@kernel
def add_dots(
    grad: Floats,
    d: Floats,
    fan_out: int,
    d_stride: int,
    x: Floats,
    fan_in: int,
    x_stride: int,
    n: int,
    first: int,
) -> None:
    """grad[o, i] += d[o] . x[i] for i from `first` on, over n panels that lie a stride apart."""
    many, four = fan_out - fan_out % OUTS, fan_in - fan_in % 4
    for i in range(first, four, 4):
        for o in range(0, many, OUTS):
            _many_by_4(grad, fan_in, d, d_stride, x, x_stride, n, o, i)
        for o in range(many, fan_out):
            _1_by_4(grad, fan_in, d, d_stride, x, x_stride, n, o, i)
    for i in range(four, fan_in):
        for o in range(0, many, OUTS):
            _many_by_1(grad, fan_in, d, d_stride, x, x_stride, n, o, i)
        for o in range(many, fan_out):
            _1_by_1(grad, fan_in, d, d_stride, x, x_stride, n, o, i)


@kernel
def add_outer(
    grad: Floats,
    d: Floats,
    fan_out: int,
    x: Floats,
    fan_in: int,
    stride: int,
    n: int,
    turned: Floats,
) -> None:
    """`add_dots`, but faster for a wide layer, where summing each dot's lanes would cost the most.

    Its inputs are turned over, LANES of them at a time, so that the lanes run along them.
    """
    wide = fan_in - fan_in % LANES if fan_out >= LANES else 0
    for i in range(0, wide, LANES):
        for p in range(n):
            turn_over(turned, p * LANES * LANES, x, p * stride + i * LANES)
        add_gradient(fan_out, grad[i:], fan_in, d, stride, turned, n)
    add_dots(grad, d, fan_out, stride, x, fan_in, stride, n, wide)
