"""Layer normalisation of a panel's units, and its backward pass. Each lane is one row."""

from collections.abc import Sequence

from llvmlite.ir import IRBuilder, Value
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature

from nfq.model.arrays import NORM_EPSILON
from nfq.update.compiled.vectors import LANES, Vectors, as_intrinsic, unpack


def _normalise(
    context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
) -> None:
    """x becomes z = (x - mean) / spread. `kept` gets z too, and then 1 / spread."""
    x, kept, units = unpack(context, builder, signature, values)
    v = Vectors(builder, LANES)
    total, squares = v.accumulator(), v.accumulator()
    with cgutils.for_range(builder, units) as unit:
        v.add(total, v.load(v.at(x, unit.index, LANES)))
    mean = v.mean(total, units)
    with cgutils.for_range(builder, units) as unit:
        deviation = builder.fsub(v.load(v.at(x, unit.index, LANES)), mean)
        v.add_product(squares, deviation, deviation)
    variance = builder.fadd(v.mean(squares, units), v.constant(NORM_EPSILON))
    gain = builder.fdiv(v.constant(1), v.sqrt(variance))
    with cgutils.for_range(builder, units) as unit:
        place = v.at(x, unit.index, LANES)
        z = builder.fmul(builder.fsub(v.load(place), mean), gain)
        v.store(z, place)
        v.store(z, v.at(kept, unit.index, LANES))
    v.store(gain, v.at(kept, units, LANES))


def _normalise_backward(
    context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
) -> None:
    """The slope d at z becomes that at x: (d - mean(d) - z * mean(d * z)) / spread."""
    d, kept, units = unpack(context, builder, signature, values)
    v = Vectors(builder, LANES)
    total, along_z = v.accumulator(), v.accumulator()
    with cgutils.for_range(builder, units) as unit:
        slope = v.load(v.at(d, unit.index, LANES))
        v.add(total, slope)
        v.add_product(along_z, slope, v.load(v.at(kept, unit.index, LANES)))
    mean, projection = v.mean(total, units), v.mean(along_z, units)
    gain = v.load(v.at(kept, units, LANES))
    with cgutils.for_range(builder, units) as unit:
        place = v.at(d, unit.index, LANES)
        z = v.load(v.at(kept, unit.index, LANES))
        shared = builder.fadd(mean, builder.fmul(z, projection))
        v.store(builder.fmul(builder.fsub(v.load(place), shared), gain), place)


normalise = as_intrinsic(_normalise)
normalise_backward = as_intrinsic(_normalise_backward)
