"""The two matrix products, as register-sized blocks of portable LLVM vector code.

Activations lie in panels: `panel[unit * LANES + row]` for LANES rows. Vectors run along the
rows, so any layer width works without padding. LLVM maps them onto whatever the CPU has.
"""

from collections.abc import Callable, Sequence

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils, codegen, config
from numba.core.base import BaseContext
from numba.core.types import Type
from numba.core.typing import Signature
from numba.extending import intrinsic

from nfq.update.compiled.jit import Floats, kernel


def _cpu_features() -> str:
    """Those that Numba compiles for, which NUMBA_CPU_NAME=generic switches off."""
    chosen = getattr(config, "CPU_FEATURES", None)
    return str(codegen.get_host_cpu_features() if chosen is None else chosen)


# Floats in a register. With AVX-512 there are also 32 registers rather than 16.
WIDTH = 16 if "+avx512f" in _cpu_features() else 8
LANES = 2 * WIDTH


class _Vectors:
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

    def pick(self, a: Value, b: Value, lanes: list[int]) -> Value:
        return self.builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), len(lanes))(lanes))

    def broadcast(self, pointer: Value) -> Value:
        lane = ir.IntType(32)(0)
        one = self.builder.insert_element(self.type(None), self.builder.load(pointer), lane)
        return self.pick(one, one, [0] * self.width)

    def accumulator(self, start: Value | None = None) -> Value:
        return cgutils.alloca_once_value(self.builder, start or self.type(None))

    def add_product(self, total: Value, a: Value, b: Value) -> None:
        signature = ir.FunctionType(self.type, [self.type] * 3)
        name = f"llvm.fmuladd.v{self.width}f32"
        fma = cgutils.get_or_insert_function(self.builder.module, signature, name)
        self.builder.store(self.builder.call(fma, [a, b, self.builder.load(total)]), total)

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


def _unpack(
    context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
) -> list[Value]:
    """Arrays as pointers to their first element, and integers as int64."""
    return [
        context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Array)
        else context.cast(builder, value, kind, types.int64)
        for kind, value in zip(signature.args, values, strict=True)
    ]


def _as_intrinsic(emit: Callable[..., None]) -> Callable[..., None]:
    """A function of eight arguments that kernels can call. Numba needs them spelt out."""

    def typed(
        _: object, a: Type, b: Type, c: Type, d: Type, e: Type, f: Type, g: Type, h: Type
    ) -> tuple[Signature, Callable[..., None]]:
        return types.void(a, b, c, d, e, f, g, h), emit

    return intrinsic(typed)


def _multiply_block(units: int) -> Callable[..., None]:
    """`multiply` for the output units from `first` to `first + units`."""

    def emit(
        context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
    ) -> None:
        out, w, bias, along, across, x, depth, first = _unpack(context, builder, signature, values)
        v = _Vectors(builder, LANES)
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

    return _as_intrinsic(emit)


def _outer_block(outs: int, ins: int) -> Callable[..., None]:
    """`add_outer` for `outs` by `ins` (1 or 4) entries, from entry (o, i)."""

    def emit(
        context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
    ) -> None:
        grad, fan_in, d, x, stride, panels, o, i = _unpack(context, builder, signature, values)
        v, result = _Vectors(builder, WIDTH), _Vectors(builder, ins)
        d, x = v.at(d, o, LANES), v.at(x, i, LANES)
        totals = [[v.accumulator() for _ in range(ins)] for _ in range(outs)]
        with cgutils.for_range(builder, panels) as loop:
            for half in 0, WIDTH:
                at = builder.add(builder.mul(loop.index, stride), stride.type(half))
                deltas = [v.load(v.at(v.at(d, at), unit, LANES)) for unit in range(outs)]
                for unit in range(ins):
                    inputs = v.load(v.at(v.at(x, at), unit, LANES))
                    for row, delta in zip(totals, deltas, strict=True):
                        v.add_product(row[unit], delta, inputs)

        padded = [builder.load(total) for row in totals for total in (row * 4)[:4]]
        sums = v.sum_each(padded)
        for unit in range(outs):
            vector, lane = divmod(4 * unit, WIDTH)
            part = v.pick(sums[vector], sums[vector], list(range(lane, lane + ins)))
            entry = v.at(v.at(v.at(grad, builder.mul(o, fan_in)), fan_in, unit), i)
            result.store(builder.fadd(result.load(entry), part), entry)

    return _as_intrinsic(emit)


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
    grad: Floats, d: Floats, fan_out: int, x: Floats, fan_in: int, stride: int, n: int
) -> None:
    """grad[o, i] += sum over rows of d[o, row] * x[i, row], on n panels that lie `stride` apart."""
    for i in range(0, fan_in - 3, 4):
        for o in range(0, fan_out - OUTS + 1, OUTS):
            _outer_many(grad, fan_in, d, x, stride, n, o, i)
        for o in range(fan_out - fan_out % OUTS, fan_out):
            _outer_1x4(grad, fan_in, d, x, stride, n, o, i)
    for i in range(fan_in - fan_in % 4, fan_in):
        for o in range(fan_out):
            _outer_1x1(grad, fan_in, d, x, stride, n, o, i)
