"""A barrier for threads that share one seed's rows. A trip to Python would cost a step's time."""

import sys
from typing import Any

from numba import types
from numba.extending import intrinsic

from nfq.update.compiled.jit import kernel

_yield = types.ExternalFunction(
    "SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32()
)


def _fetch_add(_: Any, counter: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("add", pointer, values[1], "seq_cst")

    return types.int64(counter, types.int64), emit


fetch_add: Any = intrinsic(_fetch_add)


@kernel
def wait_for_all(arrivals: Any, threads: int) -> None:
    """`arrivals[0]` only ever counts up, so each meeting ends at the next multiple of threads."""
    goal = (fetch_add(arrivals, 1) // threads + 1) * threads
    while fetch_add(arrivals, 0) < goal:
        _yield()  # rather than spin, in case the thread that we wait for needs this core
