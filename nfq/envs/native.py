"""A batch of environments that all run one compiled step function.

The kernels call that function by its address, so they are compiled once for all tasks.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numba
import numpy as np
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.core.cpu import CPUContext
from numba.core.typing import Signature
from numba.extending import intrinsic
from numpy import uint64 as u64

from nfq.base import seeding
from nfq.base.errors import EnvError, InputError, explain
from nfq.base.jit import Bools, Doubles, Floats, Ints, entry, inlined, kernel
from nfq.base.threads import in_daemon_threads, in_threads
from nfq.envs.base import Outcome
from nfq.envs.dynamics import Dynamics
from nfq.spaces.actions import Head
from nfq.spaces.continuous import Continuous
from nfq.spaces.factored import Factored

NO_LIMIT = 2**62
VECTOR = types.float64[::1]
RESULT = types.Tuple((types.float64, types.boolean))


class NativeBatch(NamedTuple):
    """Its arrays have a row for each slot, but for the first three."""

    parameters: Any
    values: Doubles  # each listed action; or each actuator's middle, half range, least and most
    stopping: Bools  # [1], set to end a kernel early
    time_limit: int
    address: int
    is_continuous: bool
    is_float32: bool  # the type of a continuous action
    states: Doubles
    seeds: Ints
    ages: Ints
    actions: Doubles  # the step function's arguments
    chances: Doubles


class NativeEnvs:
    """`Envs` for a Dynamics. An episode's randomness comes from its own seed alone."""

    def __init__(
        self, dynamics: Dynamics, head: Head, observed: int, slots: int, time_limit: int | None
    ) -> None:
        self.dynamics, self.observed = dynamics, observed
        assert not isinstance(head, Factored)
        if isinstance(head, Continuous):
            values = np.array([head.middle, head.half_range, head.low, head.high])
        else:
            values = np.array(head.actions, head.dtype).astype(float).reshape(head.width, -1)
        self.is_users = not dynamics.advance.__module__.startswith("nfq.")
        self.compiled = _compile(dynamics, self.is_users)  # it keeps the code in memory
        self.batch = NativeBatch(
            parameters=dynamics.parameters,
            values=values,
            stopping=np.zeros(1, bool),
            address=self.compiled.library.get_pointer_to_function(
                self.compiled.fndesc.llvm_func_name
            ),
            is_continuous=isinstance(head, Continuous),
            is_float32=head.dtype == "float32",
            states=np.zeros((slots, dynamics.size)),
            seeds=np.zeros(slots, np.int64),
            ages=np.zeros(slots, np.int64),
            time_limit=min(time_limit or NO_LIMIT, NO_LIMIT),
            actions=np.zeros((slots, values.shape[1])),
            chances=np.zeros((slots, dynamics.chances)),
        )

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> Outcome:
        try:
            self.batch.states[slots] = self.dynamics.first_states(seeds)
        except Exception as error:
            raise EnvError(f"The environment failed in reset: {explain(error)}") from error
        self.batch.seeds[slots] = seeds
        self.batch.ages[slots] = 0
        return self.outcome(slots, np.zeros(len(slots), np.float32), np.zeros(len(slots), bool))

    def step(self, slots: np.ndarray, actions: np.ndarray) -> Outcome:
        reward, terminated = np.zeros(len(slots), np.float32), np.zeros(len(slots), bool)
        actions = np.array(actions, np.float32, order="C").reshape(len(slots), -1)
        slots = np.array(slots, np.int64)
        self.run(lambda _: _step_all(self.batch, slots, actions, reward, terminated))
        return self.outcome(slots, reward, terminated)

    def run(self, stepping: Callable[[int], None], threads: int = 1) -> None:
        """stepping(thread) calls a kernel, which passes on what the step function raises."""

        def work(thread: int) -> None:
            try:
                stepping(thread)
            except Exception as error:
                raise EnvError(
                    f"The environment failed in advance: {type(error).__name__}: {error}\n"
                    "With env.native=false it runs as plain Python, and the message names the line."
                ) from error

        if self.is_users:  # it may take any time, and a signal must not wait for it
            self.batch.stopping[:] = False
            in_daemon_threads(work, threads, stop=lambda: self.batch.stopping.fill(True))
        else:
            in_threads(work, threads)

    def outcome(self, slots: np.ndarray, reward: np.ndarray, terminated: np.ndarray) -> Outcome:
        raw = self.batch.states[slots, : self.observed].astype(np.float32)
        truncated = self.batch.ages[slots] >= self.batch.time_limit
        return Outcome.plain(raw, reward, truncated)._replace(terminated=terminated)

    def close(self) -> None:
        pass


def _compile(dynamics: Dynamics, is_users: bool) -> Any:
    """Numba's CompileResult."""
    signature = RESULT(VECTOR, VECTOR, numba.typeof(dynamics.parameters), VECTOR)
    function = getattr(dynamics.advance, "py_func", dynamics.advance)
    compiled = _users_step(function) if is_users else _own_step(function)
    try:
        compiled.compile(signature)
    except Exception as error:
        if not is_users:
            raise
        raise InputError(
            f"Numba cannot compile {function.__qualname__}, which must be a static method that "
            f"returns (reward, terminated). To run it as plain Python, set env.native=false.\n"
            f"{error!s:.1000}"
        ) from None
    return compiled.overloads[signature.args]


@functools.cache
def _own_step(function: Callable[..., object]) -> Any:
    return entry(function, rounds_like_python=True)


def _users_step(function: Callable[..., object]) -> Any:
    """Anew for each run, since Numba freezes the values of the globals that it reads."""
    return numba.njit(boundscheck=True, error_model="numpy")(function)


def _call_at(_: object, address: types.Type, arguments: types.Tuple) -> tuple[Signature, object]:
    def emit(
        context: CPUContext, builder: IRBuilder, _: Signature, values: Sequence[Value]
    ) -> Value:
        convention, kinds = context.call_conv, tuple(arguments)
        pointer = convention.get_function_type(RESULT, kinds).as_pointer()
        function, given = builder.inttoptr(values[0], pointer), values[1]
        status, result = convention.call_function(
            builder, function, RESULT, kinds, cgutils.unpack_tuple(builder, given)
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return RESULT(address, arguments), emit


call_at = cast(Callable[[int, tuple[object, ...]], tuple[float, bool]], intrinsic(_call_at))
_mix, _as_uniform = kernel(seeding.mix), kernel(seeding.as_uniform)


@inlined
def step_slot(batch: NativeBatch, slot: int, action: Floats) -> tuple[float, bool]:
    """`action` is as in a row. A listed action's number is its one entry."""
    values, taken, chance = batch.values, batch.actions[slot], batch.chances[slot]
    for at in range(len(taken)):
        if batch.is_continuous:
            value = values[0, at] + values[1, at] * action[at]
            value = min(value, values[3, at]) if value > values[2, at] else values[2, at]
            taken[at] = np.float32(value) if batch.is_float32 else value
        else:
            taken[at] = values[int(action[0]), at]
    batch.ages[slot] += 1
    for at in range(len(chance)):  # seeding.uniform(seed, at, age)
        key = _mix(_mix(u64(0), u64(batch.seeds[slot])), u64(at))
        chance[at] = _as_uniform(_mix(key, u64(batch.ages[slot])))
    return call_at(batch.address, (batch.states[slot], taken, batch.parameters, chance))


@entry
def _step_all(
    batch: NativeBatch, slots: Ints, actions: Floats, reward: Floats, ended: Bools
) -> None:
    for n in range(len(slots)):
        if not batch.stopping[0]:
            reward[n], ended[n] = step_slot(batch, slots[n], actions[n])
