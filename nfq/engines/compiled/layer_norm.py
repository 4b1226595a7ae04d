"""Layer normalisation of a panel's units, and its backward pass. Each lane is one row."""

from collections.abc import Sequence

from llvmlite.ir import IRBuilder, Value
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature

from nfq.engines.compiled.vectors import LANES, Vectors, as_intrinsic, unpack
from nfq.networks.arrays import NORM_EPSILON


@as_intrinsic
def normalise(
    context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
) -> None:
    """`kept` gets z = (x - mean) / spread, and after it 1 / spread. x becomes z, or its ReLU."""
    x, kept, units, is_relu = unpack(context, builder, signature, values)
    v = Vectors(builder, LANES)
    mean = v.mean(units, lambda total, unit: v.add(total, v.load(v.at(x, unit, LANES))))

    def deviation(unit: Value) -> Value:
        return builder.fsub(v.load(v.at(x, unit, LANES)), mean)

    variance = v.mean(units, lambda total, at: v.add_product(total, deviation(at), deviation(at)))
    gain = builder.fdiv(v.constant(1), v.sqrt(builder.fadd(variance, v.constant(NORM_EPSILON))))
    is_relu = builder.icmp_signed("!=", is_relu, is_relu.type(0))
    with cgutils.for_range(builder, units) as unit:
        z = builder.fmul(deviation(unit.index), gain)
        v.store(z, v.at(kept, unit.index, LANES))
        v.store(builder.select(is_relu, v.relu(z), z), v.at(x, unit.index, LANES))
    v.store(gain, v.at(kept, units, LANES))


@as_intrinsic
def normalise_backward(
    context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
) -> None:
    """The delta d at z becomes that at x: (d - mean(d) - z * mean(d * z)) / spread."""
    d, kept, units = unpack(context, builder, signature, values)
    v = Vectors(builder, LANES)

    def delta(unit: Value) -> Value:
        return v.load(v.at(d, unit, LANES))

    def z(unit: Value) -> Value:
        return v.load(v.at(kept, unit, LANES))

    mean = v.mean(units, lambda total, unit: v.add(total, delta(unit)))
    projection = v.mean(units, lambda total, unit: v.add_product(total, delta(unit), z(unit)))
    gain = v.load(v.at(kept, units, LANES))
    with cgutils.for_range(builder, units) as unit:
        shared = builder.fsub(delta(unit.index), mean)
        along_z = builder.fmul(z(unit.index), projection)
        v.store(builder.fmul(builder.fsub(shared, along_z), gain), v.at(d, unit.index, LANES))
