"""A barrier for threads that share one seed's rows. A trip to Python would cost a step's time."""

import sys
from collections.abc import Callable, Sequence
from typing import cast

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.extending import intrinsic

from nfq.base.jit import Ints, kernel

_yield = types.ExternalFunction(
    "SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32()
)


def _fetch_add(_: object, counter: types.Array, amount: types.Integer) -> tuple[object, object]:
    def emit(
        context: BaseContext, builder: ir.IRBuilder, _: object, values: Sequence[ir.Value]
    ) -> ir.Value:
        pointer = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("add", pointer, values[1], "seq_cst")

    return types.int64(counter, types.int64), emit


fetch_add = cast(Callable[[Ints, int], int], intrinsic(_fetch_add))


@kernel
def wait_for_all(arrivals: Ints, threads: int) -> None:
    """`arrivals[0]` only ever counts up, so each meeting ends at the next multiple of threads."""
    goal = (fetch_add(arrivals, 1) // threads + 1) * threads
    while fetch_add(arrivals, 0) < goal:
        _yield()  # rather than spin, in case the thread that we wait for needs this core
