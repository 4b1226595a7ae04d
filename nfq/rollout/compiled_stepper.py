"""The stepper for tasks with a compiled step function: it acts, steps and records in a kernel.

A *run* is one environment's steps until its episode ends or it reaches its limit. Runs of one
seed share a panel, and a finished one gives its place there to the next.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from nfq.base.jit import Bools, Doubles, Floats, Ints, entry, inlined
from nfq.base.threads import WORK_PER_CALL
from nfq.engines.compiled.acting import CompiledGreedy, Stack, choose
from nfq.engines.compiled.layers import Shape
from nfq.engines.compiled.vectors import LANES
from nfq.envs.native import NativeBatch, NativeEnvs, step_slot
from nfq.networks.network import Greedy
from nfq.rollout.stepper import Rollout, Stepper
from nfq.spaces.observations import Spaces

WORK_PER_STEP = 5000  # beside the network's multiply-adds
WORK_PER_THREAD = 50_000_000


class Runs(NamedTuple):
    """The kernel keeps the last five up to date."""

    slots: Ints
    networks: Ints  # in order
    limits: Ints
    floors: Doubles
    places: Ints  # of their first rows
    obs: Floats
    returns: Doubles
    steps: Ints
    reward: Floats  # of the last step
    terminated: Bools


class Storage(NamedTuple):
    """A `Rollout`, for the kernel. With no rows, the runs are greedy and leave no record."""

    drawn: Doubles
    tolerance: f32  # the squared distance within which a continuous action counts as the best
    gamma: f32
    obs: Floats
    action: Floats
    reward: Floats
    next_obs: Floats
    discount: Floats
    mask: Bools  # it has no columns
    is_greedy: Bools


class CompiledStepper(Stepper):
    """Where the policy does not act in kernels too, it steps as any other does."""

    envs: NativeEnvs

    def __init__(self, envs: NativeEnvs, spaces: Spaces, slots: range, threads: int) -> None:
        super().__init__(envs, spaces, False, slots)
        self.threads = threads
        self.no_storage = self._storage(Rollout.blank(spaces, 0, 0, np.zeros((0, 1)), 0))

    def play(
        self, greedy: Greedy, indices: np.ndarray, owners: np.ndarray, limits: np.ndarray
    ) -> np.ndarray:
        if not isinstance(greedy, CompiledGreedy):
            return super().play(greedy, indices, owners, limits)
        return self._run(greedy, indices, owners, limits, self.no_storage, indices)

    def record(
        self,
        greedy: Greedy | None,
        indices: np.ndarray,
        limits: np.ndarray,
        rollout: Rollout,
        first_rows: np.ndarray,
    ) -> np.ndarray:
        if not isinstance(greedy, CompiledGreedy):
            return super().record(greedy, indices, limits, rollout, first_rows)
        storage = self._storage(rollout)
        is_over = self._run(greedy, indices, indices, limits, storage, first_rows)
        rollout.rows.action[:] = storage.action.reshape(rollout.rows.action.shape)
        return is_over

    def _run(
        self,
        greedy: CompiledGreedy,
        indices: np.ndarray,
        owners: np.ndarray,
        limits: np.ndarray,
        storage: Storage,
        first_rows: np.ndarray,
    ) -> np.ndarray:
        count, work = len(indices), greedy.network.size + WORK_PER_STEP
        networks = owners // greedy.width
        firsts = np.flatnonzero(np.diff(networks, prepend=-1))  # each network's first run
        # So that a signal never has long to wait.
        limits = np.minimum(limits, WORK_PER_CALL // (work * (count + LANES * len(firsts))) + 1)
        runs = Runs(
            slots=self.slots.start + indices,
            networks=networks,
            limits=limits,
            floors=self.floors[indices],
            places=first_rows,
            obs=self.obs[indices],
            returns=self.returns[indices],
            steps=np.zeros(count, np.int64),
            reward=np.zeros(count, f32),
            terminated=np.zeros(count, bool),
        )
        total = work * max(int(limits.sum()), LANES * len(firsts) * int(limits.max()))
        threads = min(self.threads, len(firsts), total // WORK_PER_THREAD + 1)
        spans = _split_by_seed(firsts, count, threads)

        def play(thread: int) -> None:
            mine = Runs._make(column[spans[thread]] for column in runs)
            memory = greedy.new_panel(), np.zeros(LANES, np.int32), greedy.new_actions(LANES)
            shared = self.envs.batch, greedy.shape, greedy.stack, storage
            _play(*shared, self.spaces.width, self.spaces.head.width, mine, *memory)

        self.envs.run(play, threads)
        self.obs[indices] = runs.obs
        self.returns[indices] = self.unwrapped_returns[indices] = runs.returns
        self.lengths[indices] += runs.steps
        outcome = self.envs.outcome(runs.slots, runs.reward, runs.terminated)
        self.check(outcome, indices, 0)  # a run stops at a value that is not finite
        return outcome.is_over

    def _storage(self, rollout: Rollout) -> Storage:
        rows = rollout.rows
        return Storage(
            drawn=rollout.drawn.astype(float),
            tolerance=f32(self.spaces.head.width * (2 * rollout.tolerance) ** 2),
            gamma=f32(rollout.gamma),
            obs=rows.obs,
            action=rows.action if rows.action.ndim == 2 else rows.action[:, None].astype(f32),
            reward=rows.reward,
            next_obs=rows.next_obs,
            discount=rows.discount,
            mask=np.zeros((0, 0), bool),
            is_greedy=rollout.is_greedy,
        )


def _split_by_seed(firsts: np.ndarray, count: int, threads: int) -> list[slice]:
    """Each thread's runs. `firsts` are the places of each seed's first one."""
    starts = [seeds[0] for seeds in np.array_split(firsts, threads)]
    return [slice(start, end) for start, end in itertools.pairwise([*starts, count])]


@inlined
def _explore(batch: NativeBatch, storage: Storage, row: int, action: Floats) -> None:
    """As the heads' `explore` does. `action` comes as the best one."""
    drawn = storage.drawn[row]
    if batch.is_continuous:
        distance = f32(0)
        for at in range(len(action)):
            noisy = min(max(action[at] + f32(drawn[at]), f32(-1)), f32(1))
            change = noisy - action[at]
            distance += change * change
            action[at] = noisy
        storage.is_greedy[row] = distance < storage.tolerance
    else:
        chosen = action[0] if drawn[0] < 0 else f32(int(drawn[0] * len(batch.values)))
        storage.is_greedy[row] = chosen == action[0]
        action[0] = chosen


@inlined
def _observe(
    batch: NativeBatch, slot: int, width: int, head_width: int, action: Floats, obs: Floats
) -> bool:
    """`Spaces.next_state`, in place. Returns whether the observation is finite."""
    state, stride = batch.states[slot], width + head_width
    if len(obs) > width:
        for at in range(len(obs) - 1, width + stride - 1, -1):
            obs[at] = obs[at - stride]
        for at in range(width):
            obs[width + at] = f32(state[at]) - obs[at]
        for at in range(head_width):
            obs[2 * width + at] = action[at] if batch.is_continuous else f32(at == action[0])
    is_finite = True
    for at in range(width):
        obs[at] = state[at]
        is_finite &= math.isfinite(obs[at])
    return is_finite


@inlined
def _copy(out: Floats, x: Floats) -> None:
    for at in range(len(x)):
        out[at] = x[at]


@entry
def _play(
    batch: NativeBatch,
    shape: Shape,
    stack: Stack,
    storage: Storage,
    width: int,
    head_width: int,
    runs: Runs,
    panel: Floats,
    live: Ints,
    actions: Floats,
) -> None:
    """`live[:count]` are the runs in the panel's lanes."""
    is_stored = len(storage.reward) > 0
    waiting = count = net = 0
    while count or waiting < len(runs.slots):
        if not count:
            net = runs.networks[waiting]
        while count < LANES and waiting < len(runs.slots) and runs.networks[waiting] == net:
            live[count] = waiting
            count += 1
            waiting += 1
        choose(shape, stack, net, runs.obs, storage.mask, live[:count], panel, actions)

        going = 0
        for lane in range(count):
            if batch.stopping[0]:
                return
            run = live[lane]
            slot, obs, action = runs.slots[run], runs.obs[run], actions[lane]
            row = runs.places[run] + runs.steps[run]
            if is_stored:
                _explore(batch, storage, row, action)
                _copy(storage.obs[row], obs)
                _copy(storage.action[row], action)
            exact_reward, terminated = step_slot(batch, slot, action)
            reward = f32(exact_reward)
            is_sound = _observe(batch, slot, width, head_width, action, obs)
            if is_stored:
                _copy(storage.next_obs[row], obs)
                storage.reward[row] = reward
                storage.discount[row] = 0 if terminated else storage.gamma
            runs.reward[run], runs.terminated[run] = reward, terminated
            runs.returns[run] += reward
            runs.steps[run] += 1
            has_time = runs.steps[run] < runs.limits[run] and batch.ages[slot] < batch.time_limit
            is_sound &= math.isfinite(reward)
            if has_time and is_sound and reward >= runs.floors[run] and not terminated:
                live[going] = run
                going += 1
        count = going
