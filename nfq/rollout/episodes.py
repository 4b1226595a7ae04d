"""Acting, stepping and storing in compiled code, for tasks that have a compiled step function.

A *run* is one environment's steps until its episode ends or its turns are used up. Runs of one
seed share a panel, and a finished one gives its lane to the next.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from nfq.base.jit import Bools, Doubles, Floats, Ints, entry, inlined
from nfq.base.threads import WORK_PER_CALL
from nfq.engines.compiled.acting import CompiledGreedy, Stack, choose
from nfq.engines.compiled.layers import Shape
from nfq.engines.compiled.vectors import LANES
from nfq.envs.base import Outcome
from nfq.envs.native import Batch, NativeEnvs, step_slot
from nfq.rollout.sheet import Sheet
from nfq.spaces.actions import Greedy
from nfq.spaces.observations import Spaces

WORK_PER_STEP = 5000  # beside the network's multiply-adds
WORK_PER_THREAD = 50_000_000


class Runs(NamedTuple):
    """The kernel keeps the last five up to date."""

    slots: Ints
    owners: Ints  # their networks, in order
    turns: Ints
    places: Ints  # of their first rows
    obs: Floats
    returns: Doubles
    steps: Ints
    reward: Floats  # of the last step
    terminated: Bools


class Storage(NamedTuple):
    """A `Sheet`, for the kernel. With no rows, the runs are greedy and leave no record."""

    drawn: Doubles
    near: f32  # the squared distance within which a continuous action counts as the best
    gamma: f32
    obs: Floats
    action: Floats
    reward: Floats
    next_obs: Floats
    discount: Floats
    mask: Bools  # it has no columns
    is_greedy: Bools


class Ran(NamedTuple):
    obs: np.ndarray
    returns: np.ndarray
    steps: np.ndarray
    outcome: Outcome  # of the last step. A run stops at a value that is not finite.


class CompiledEpisodes:
    def __init__(self, envs: NativeEnvs, spaces: Spaces, gamma: float, threads: int) -> None:
        self.envs, self.spaces, self.gamma, self.threads = envs, spaces, gamma, threads

    @staticmethod
    def takes(greedy: Greedy | None) -> bool:
        return isinstance(greedy, CompiledGreedy)

    def run(
        self,
        greedy: Greedy | None,
        slots: np.ndarray,
        greedys_slots: np.ndarray,
        obs: np.ndarray,
        returns: np.ndarray,
        turns: np.ndarray,
        sheet: Sheet | None = None,
        places: np.ndarray | None = None,
    ) -> Ran:
        """Runs may stop short of their turns, so that a signal never has long to wait."""
        assert isinstance(greedy, CompiledGreedy)
        count, work = len(slots), greedy.network.size + WORK_PER_STEP
        owners = greedys_slots // greedy.width
        firsts = np.flatnonzero(np.diff(owners, prepend=-1))
        turns = np.minimum(turns, WORK_PER_CALL // (work * (count + LANES * len(firsts))) + 1)
        runs = Runs(
            slots=slots,
            owners=owners,
            turns=turns,
            places=slots if places is None else places,
            obs=np.array(obs, f32, order="C"),
            returns=returns.copy(),
            steps=np.zeros(count, np.int64),
            reward=np.zeros(count, f32),
            terminated=np.zeros(count, bool),
        )
        storage = self._storage(sheet)
        total = work * max(int(turns.sum()), LANES * len(firsts) * int(turns.max()))
        threads = min(self.threads, len(firsts), total // WORK_PER_THREAD + 1)
        ends = [*firsts[len(firsts) * np.arange(threads) // threads].tolist(), count]

        def play(thread: int) -> None:
            mine = Runs._make(column[ends[thread] : ends[thread + 1]] for column in runs)
            memory = greedy.new_panel(), np.zeros(LANES, np.int32), greedy.new_actions(LANES)
            shared = self.envs.batch, greedy.shape, greedy.stack, storage
            _play(*shared, self.spaces.width, self.spaces.head.width, mine, *memory)

        self.envs.run(play, threads)
        if sheet and not self.envs.batch.is_continuous:
            sheet.rows.action[:] = storage.action[:, 0]
        outcome = self.envs.outcome(slots, runs.reward, runs.terminated)
        return Ran(runs.obs, runs.returns, runs.steps, outcome)

    def _storage(self, sheet: Sheet | None) -> Storage:
        sheet = sheet or Sheet.blank(self.spaces, 0, np.zeros((0, 1)), 0)
        rows = sheet.rows
        action = rows.action if rows.action.ndim == 2 else rows.action[:, None].astype(f32)
        return Storage(
            drawn=sheet.drawn.astype(float),
            near=f32(self.spaces.head.width * (2 * sheet.near) ** 2),
            gamma=f32(self.gamma),
            obs=rows.obs,
            action=action,
            reward=rows.reward,
            next_obs=rows.next_obs,
            discount=rows.discount,
            mask=rows.mask,
            is_greedy=sheet.is_greedy,
        )


@inlined
def _explore(batch: Batch, storage: Storage, row: int, action: Floats) -> None:
    """As the heads' `explore` does. `action` comes as the best one."""
    drawn = storage.drawn[row]
    if batch.is_continuous:
        distance = f32(0)
        for at in range(len(action)):
            noisy = min(max(action[at] + f32(drawn[at]), f32(-1)), f32(1))
            change = noisy - action[at]
            distance += change * change
            action[at] = noisy
        storage.is_greedy[row] = distance < storage.near
    else:
        chosen = action[0] if drawn[0] < 0 else f32(int(drawn[0] * len(batch.values)))
        storage.is_greedy[row] = chosen == action[0]
        action[0] = chosen


@inlined
def _observe(
    batch: Batch, slot: int, width: int, head_width: int, action: Floats, obs: Floats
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
    batch: Batch,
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
            net = runs.owners[waiting]
        while count < LANES and waiting < len(runs.slots) and runs.owners[waiting] == net:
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
            has_time = runs.steps[run] < runs.turns[run] and batch.ages[slot] < batch.limits[slot]
            if has_time and is_sound and math.isfinite(reward) and not terminated:
                live[going] = run
                going += 1
        count = going
