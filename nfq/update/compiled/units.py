"""Moves all the lanes of one unit at once: from unit j of panel x to unit i of panel `out`.

For a loop this short, LLVM's own check that the two do not overlap costs more than the move.
"""

from collections.abc import Sequence

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba.core.base import BaseContext
from numba.core.typing import Signature

from nfq.update.compiled.vectors import LANES, WIDTH, Vectors, as_intrinsic, unpack


@as_intrinsic
def copy_scaled(
    context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
) -> None:
    """out[i] = (x[j] - mean[j]) * gain[j], where x holds bytes or floats."""
    out, i, x, j, mean, gain = unpack(context, builder, signature, values)
    v, element = Vectors(builder, LANES), x.type.pointee
    source = builder.bitcast(v.at(x, j, LANES), ir.VectorType(element, LANES).as_pointer())
    raw = builder.load(source, align=1)
    if isinstance(element, ir.IntType):
        raw = builder.uitofp(raw, v.type)
    centred = builder.fsub(raw, v.broadcast(v.at(mean, j)))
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
    # Each round interleaves the first half of the rows with the second, like a riffle shuffle.
    riffle = [at + side for at in range(LANES) for side in (0, LANES)]
    for _ in range(LANES.bit_length() - 1):
        pairs = zip(rows[:WIDTH], rows[WIDTH:], strict=True)
        rows = [v.pick(a, b, half) for a, b in pairs for half in (riffle[:LANES], riffle[LANES:])]
    for n, row in enumerate(rows):
        builder.store(row, builder.bitcast(v.at(v.at(out, i, LANES), n, LANES), pointer), align=1)
