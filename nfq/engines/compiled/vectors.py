"""Portable vector code in LLVM's own terms, which it maps onto whatever the CPU has.

Activations lie in panels: `panel[unit * LANES + row]` for LANES rows. Vectors run along the
rows, so any layer width works without padding.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils, codegen, config
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic


def _cpu_features() -> str:
    """Those that Numba compiles for, which NUMBA_CPU_NAME=generic switches off."""
    chosen = getattr(config, "CPU_FEATURES", None)
    return str(codegen.get_host_cpu_features() if chosen is None else chosen)


# Floats in a register. With AVX-512 there are also 32 registers rather than 16.
WIDTH = 16 if "+avx512f" in _cpu_features() else 8
LANES = 2 * WIDTH


class Vectors:
    """Emits instructions on vectors of `width` floats."""

    def __init__(self, builder: IRBuilder, width: int) -> None:
        self.builder, self.width = builder, width
        self.type = ir.VectorType(ir.FloatType(), width)

    def at(self, pointer: Value, offset: Value | int, times: int = 1) -> Value:
        offset = ir.IntType(64)(offset) if isinstance(offset, int) else offset
        return self.builder.gep(pointer, [self.builder.mul(offset, offset.type(times))])

    def load(self, pointer: Value) -> Value:
        return self.builder.load(self.builder.bitcast(pointer, self.type.as_pointer()), align=4)

    def store(self, value: Value, pointer: Value) -> None:
        self.builder.store(value, self.builder.bitcast(pointer, self.type.as_pointer()), align=4)

    def as_floats(self, x: Value) -> Value:
        is_unsigned = isinstance(x.type.element, ir.IntType)
        return self.builder.uitofp(x, self.type) if is_unsigned else x

    def pick(self, a: Value, b: Value, lanes: list[int]) -> Value:
        return self.builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), len(lanes))(lanes))

    def broadcast(self, pointer: Value) -> Value:
        lane = ir.IntType(32)(0)
        one = self.builder.insert_element(self.type(None), self.builder.load(pointer), lane)
        return self.pick(one, one, [0] * self.width)

    def accumulator(self, start: Value | None = None) -> Value:
        return cgutils.alloca_once_value(self.builder, start or self.type(None))

    def constant(self, number: float) -> Value:
        return self.type([float(number)] * self.width)

    def sqrt(self, x: Value) -> Value:
        signature = ir.FunctionType(self.type, [self.type])
        name = f"llvm.sqrt.v{self.width}f32"
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, [x])

    def relu(self, x: Value) -> Value:
        """NaN stays NaN."""
        zero = self.constant(0)
        return self.builder.select(self.builder.fcmp_ordered("<", x, zero), zero, x)

    def where_positive(self, gate: Value, x: Value) -> Value:
        """Elsewhere 0."""
        zero = self.constant(0)
        return self.builder.select(self.builder.fcmp_ordered(">", gate, zero), x, zero)

    def only_if(self, flag: Value) -> AbstractContextManager[object]:
        return self.builder.if_then(self.builder.icmp_signed("!=", flag, flag.type(0)))

    def mean(self, count: Value, add_term: Callable[[Value, Value], None]) -> Value:
        """Of what add_term(total, at) adds for at < count. Four sums hide each other's latency."""
        builder, four = self.builder, count.type(4)
        totals = [self.accumulator() for _ in range(4)]
        whole = builder.sub(count, builder.srem(count, four))
        with cgutils.for_range_slice(builder, count.type(0), whole, four) as (at, _):
            for offset, total in enumerate(totals):
                add_term(total, builder.add(at, at.type(offset)))
        with cgutils.for_range(builder, count, start=whole) as rest:
            add_term(totals[0], rest.index)
        a, b, c, d = map(builder.load, totals)
        divisor = cgutils.alloca_once_value(builder, builder.sitofp(count, ir.FloatType()))
        total = builder.fadd(builder.fadd(a, b), builder.fadd(c, d))
        return builder.fdiv(total, self.broadcast(divisor))

    def add(self, total: Value, x: Value) -> None:
        self.builder.store(self.builder.fadd(self.builder.load(total), x), total)

    def add_product(self, total: Value, a: Value, b: Value) -> None:
        signature = ir.FunctionType(self.type, [self.type] * 3)
        name = f"llvm.fmuladd.v{self.width}f32"
        fma = cgutils.get_or_insert_function(self.builder.module, signature, name)
        self.builder.store(self.builder.call(fma, [a, b, self.builder.load(total)]), total)

    def transposed(self, rows: list[Value]) -> list[Value]:
        """Of `width` rows. Each round interleaves their halves, like a riffle shuffle."""
        width, half = self.width, self.width // 2
        riffle = [at + side for at in range(width) for side in (0, width)]
        for _ in range(width.bit_length() - 1):
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [self.pick(a, b, x) for a, b in pairs for x in (riffle[:width], riffle[width:])]
        return rows

    def sum_each(self, vectors: list[Value]) -> list[Value]:
        """The sums of a multiple of four vectors, packed in order. Each fold joins two into one."""
        width = self.width
        # Shuffles within groups of four lanes are the cheap ones, so they do most of the work.
        near = [group + n for group in range(0, width, 4) for n in (0, 2, width, width + 2)]
        far = [group + n for group in range(0, 2 * width, 8) for n in range(4)]
        for lanes, gap in [(near, 1)] * 2 + [(far, 4)] * (width // 8):
            others = [n + gap for n in lanes]
            if len(vectors) % 2:
                vectors = [*vectors, vectors[0]]
            vectors = [
                self.builder.fadd(self.pick(a, b, lanes), self.pick(a, b, others))
                for a, b in zip(vectors[::2], vectors[1::2], strict=True)
            ]
        return vectors


def unpack(
    context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
) -> list[Value]:
    """Arrays as pointers to their first element, and integers as int64."""
    if any(isinstance(kind, types.Array) and kind.layout != "C" for kind in signature.args[0]):
        raise TypeError(f"Vector code needs contiguous arrays, not {signature.args[0]}.")
    return [
        context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Array)
        else context.cast(builder, value, kind, types.int64)
        for kind, value in zip(
            signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True
        )
    ]


def as_intrinsic(emit: Callable[..., None]) -> Callable[..., None]:
    """A function that kernels can call. `emit` writes its instructions."""

    def typed(_: object, *arguments: types.Type) -> tuple[Signature, Callable[..., None]]:
        return types.void(types.StarArgTuple.from_types(arguments)), emit

    return intrinsic(typed)
