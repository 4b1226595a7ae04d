"""Moves all the lanes of one unit at once: from unit j of panel x to unit i of panel `out`.

For a loop this short, LLVM's own check that the two do not overlap costs more than the move.
"""

import itertools
from collections.abc import Sequence

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature

from nfq.engines.compiled.vectors import LANES, WIDTH, Vectors, as_intrinsic, unpack


@as_intrinsic
def copy_scaled(
    context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
) -> None:
    """out[i] = (x[j] - mean[j]) * gain[j], where x holds bytes or floats."""
    out, i, x, j, mean, gain = unpack(context, builder, signature, values)
    v, element = Vectors(builder, LANES), x.type.pointee
    source = builder.bitcast(v.at(x, j, LANES), ir.VectorType(element, LANES).as_pointer())
    raw = builder.load(source, align=1)
    centred = builder.fsub(v.as_floats(raw), v.broadcast(v.at(mean, j)))
    v.store(builder.fmul(centred, v.broadcast(v.at(gain, j))), v.at(out, i, LANES))


@as_intrinsic
def copy_relu(
    context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
) -> None:
    """out[i] = max(x[j], 0)."""
    out, i, x, j = unpack(context, builder, signature, values)
    v = Vectors(builder, LANES)
    v.store(v.relu(v.load(v.at(x, j, LANES))), v.at(out, i, LANES))


@as_intrinsic
def add_unit(
    context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
) -> None:
    """out[i] += x[j]."""
    out, i, x, j = unpack(context, builder, signature, values)
    v = Vectors(builder, LANES)
    place = v.at(out, i, LANES)
    v.store(builder.fadd(v.load(place), v.load(v.at(x, j, LANES))), place)


@as_intrinsic
def transpose(
    context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
) -> None:
    """out[i + n, lane] = x[starts[lane] + j + n] for n < LANES, on bytes or floats."""
    out, i, x, starts, j = unpack(context, builder, signature, values)
    v, pointer = Vectors(builder, LANES), ir.VectorType(x.type.pointee, LANES).as_pointer()
    sources = [v.at(v.at(x, j), builder.load(v.at(starts, lane))) for lane in range(LANES)]
    rows = [builder.load(builder.bitcast(source, pointer), align=1) for source in sources]
    for n, row in enumerate(v.transposed(rows)):
        builder.store(row, builder.bitcast(v.at(v.at(out, i, LANES), n, LANES), pointer), align=1)


@as_intrinsic
def turn_over(
    context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
) -> None:
    """The LANES by LANES floats that begin at x[j], transposed, to begin at out[i]."""
    out, i, x, j = unpack(context, builder, signature, values)
    v = Vectors(builder, WIDTH)  # a quarter at a time fits the registers
    for down, right in itertools.product((0, WIDTH), repeat=2):
        rows = [v.load(v.at(v.at(x, j), (down + n) * LANES + right)) for n in range(WIDTH)]
        for n, row in enumerate(v.transposed(rows)):
            v.store(row, v.at(v.at(out, i), (right + n) * LANES + down))


@as_intrinsic
def gather(
    context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
) -> None:
    """out[j, lane] = (table[rows[lane], j] - mean[j]) * gain[j]. Spare lanes repeat the last."""
    out, table, width, rows, count, mean, gain = unpack(context, builder, signature, values)
    v, last = Vectors(builder, 8), builder.sub(count, count.type(1))  # 8 rows fit the registers

    def start_of_row(lane: Value) -> Value:
        at = builder.select(builder.icmp_signed("<", lane, last), lane, last)
        return v.at(table, builder.mul(builder.sext(builder.load(v.at(rows, at)), at.type), width))

    with cgutils.for_range_slice(builder, *map(count.type, (0, LANES, v.width))) as (first, _):
        starts = [start_of_row(builder.add(first, first.type(n))) for n in range(v.width)]
        with cgutils.for_range(builder, width) as j:
            raw = ir.VectorType(table.type.pointee, v.width)(None)
            for n, start in enumerate(starts):
                raw = builder.insert_element(raw, builder.load(v.at(start, j.index)), first.type(n))
            centred = builder.fsub(v.as_floats(raw), v.broadcast(v.at(mean, j.index)))
            scaled = builder.fmul(centred, v.broadcast(v.at(gain, j.index)))
            v.store(scaled, v.at(v.at(out, j.index, LANES), first))
