"""The k-loop for an actor and two critics. `methods/actor_critic.py` is the same in torch.

It is the work of two teams of threads. The first fits the actor and the first critic. The second
values the next states and fits the second critic. Their loads are about equal, and each keeps its
weights in its own cache. One team can also do both in turn, with the same result.
"""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np
from numba import types
from numpy import float32 as f32
from numpy import uint64 as u64

from nfq.base.jit import Floats, Ints, entry, inlined, kernel
from nfq.engines.compiled.layers import (
    ONE,
    Scratch,
    Shape,
    backward,
    clear,
    forward,
    input_deltas,
    load,
    tanh,
)
from nfq.engines.compiled.step import (
    LOSS,
    Q_MAX,
    Q_MEAN,
    Q_MIN,
    Shared,
    UpdateRule,
    bellman_target,
    freeze,
    take_step,
    wait_for_all,
)
from nfq.engines.compiled.vectors import LANES
from nfq.networks.network import Params
from nfq.replay.rows import Rows

ACTOR_LOSS = LOSS + 1
PHASES = "critics", "actor", "optimizer"
CRITICS, ACTOR, OPTIMIZER = (cast(int, np.int64(at)) for at in range(len(PHASES)))
# C's, in ticks of processor time.
_clock = cast(Callable[[], int], types.ExternalFunction("clock", types.long_()))


class Nets(NamedTuple):
    actor: Shape
    critic: Shape
    actor_size: int
    critic_size: int
    sensitivity: f32
    is_pessimistic: bool
    saturation_cost: f32
    cloning_weight: f32
    huber_threshold: f32


class Duty(NamedTuple):
    """One thread's."""

    first_team: int
    last_team: int
    thread: int  # its number in each of those
    arrivals: Ints  # for the meetings of all threads
    threads: int


class Memory(NamedTuple):
    """One thread's."""

    actor: Scratch
    critic: Scratch
    ticks: Ints  # of each of PHASES; empty where nothing is timed


@inlined
def _square(x: f32) -> f32:
    return x * x  # for `**`, Numba compiles a loop


@kernel
def _act(nets: Nets, weights: Floats, actor_panel: Floats, critic_panel: Floats) -> None:
    """From the observations in the actor's panel to the critic's inputs: those, and the actions."""
    forward(nets.actor, weights, actor_panel)
    features, actuators = nets.actor.widths[0], nets.actor.widths[-1]
    for i in range(features * LANES):
        critic_panel[i] = actor_panel[i]
    outputs, actions = actor_panel[nets.actor.outputs :], critic_panel[features * LANES :]
    for i in range(actuators * LANES):
        actions[i] = tanh(outputs[i])


@kernel
def _add_noise(nets: Nets, critic_panel: Floats, noise: Floats, lanes: int, stride: int) -> None:
    for actuator in range(noise.shape[1]):
        actions = critic_panel[(nets.actor.widths[0] + actuator) * LANES :]
        for lane in range(lanes):
            noisy = actions[lane] + noise[u64(stride * lane), u64(actuator)]
            actions[lane] = min(max(noisy, f32(-1)), f32(1))


@kernel
def _value_next_states(
    nets: Nets,
    params: Params,
    weights: Floats,
    data: Rows[np.ndarray],
    rows: Ints,
    noise: Floats,
    next_values: Floats,
    memory: Memory,
) -> None:
    actor_panel, panel = memory.actor.activations[0], memory.critic.activations[0]
    q = panel[nets.critic.outputs :]
    for start in range(0, len(rows), LANES):
        part, values = rows[start : start + LANES], next_values[start:]
        load(actor_panel, data.next_obs, part, params.obs_mean, params.obs_gain)
        _act(nets, weights, actor_panel, panel)
        _add_noise(nets, panel, noise[start:], len(part), ONE)
        for critic in range(2):
            forward(nets.critic, weights[nets.actor_size + critic * nets.critic_size :], panel)
            for lane in range(len(part)):
                if critic == 1 and not nets.is_pessimistic:
                    values[lane] = (values[lane] + q[lane]) / 2
                elif critic == 0 or q[lane] < values[lane]:
                    values[lane] = q[lane]


@kernel
def _add_critics_gradient(
    nets: Nets,
    critic: int,
    rule: UpdateRule,
    params: Params,
    data: Rows[np.ndarray],
    rows: Ints,
    next_values: Floats,
    share: f32,
    gradient: Floats,
    totals: Floats,
    scratch: Scratch,
) -> None:
    """For one tile of rows."""
    features, actuators = nets.actor.widths[0], nets.actor.widths[-1]
    start = nets.actor_size + critic * nets.critic_size
    weights = params.weights[start : start + nets.critic_size]
    panels = (len(rows) + LANES - 1) // LANES
    for p in range(panels):
        part, panel = rows[p * LANES : (p + 1) * LANES], scratch.activations[p]
        load(panel, data.obs, part, params.obs_mean, params.obs_gain)
        for lane in range(LANES):
            row = u64(part[min(lane, len(part) - 1)])
            for actuator in range(actuators):
                panel[u64((features + actuator) * LANES + lane)] = data.action[row, u64(actuator)]
        forward(nets.critic, weights, panel)

        q, deltas = panel[nets.critic.outputs :], scratch.deltas[p, nets.critic.outputs :]
        for lane in range(LANES):
            deltas[lane] = 0
        for lane in range(len(part)):
            row, next_value = u64(part[lane]), next_values[p * LANES + lane]
            target = bellman_target(rule, params, data.reward[row], data.discount[row], next_value)
            error = q[lane] - target
            clipped = min(max(error, -nets.huber_threshold), nets.huber_threshold)
            deltas[lane] = share * clipped
            totals[LOSS] += share * clipped * (error - clipped / 2)
            if critic == 0:
                totals[Q_MEAN] += share * q[lane]
                totals[Q_MIN] = min(totals[Q_MIN], q[lane])
                totals[Q_MAX] = max(totals[Q_MAX], q[lane])
    backward(nets.critic, weights, gradient[start:], scratch, panels)


@kernel
def _add_actors_gradient(
    nets: Nets,
    params: Params,
    data: Rows[np.ndarray],
    rows: Ints,
    noise: Floats,
    share: f32,
    gradient: Floats,
    totals: Floats,
    memory: Memory,
) -> None:
    """For every second row of one tile. The gradient at the critic's action inputs leads it."""
    features, actuators = nets.actor.widths[0], nets.actor.widths[-1]
    actor_weights = params.weights[: nets.actor_size]
    critic_weights = params.weights[nets.actor_size : nets.actor_size + nets.critic_size]
    critic, actor = memory.critic, memory.actor
    panel, critic_deltas = critic.activations[0], critic.deltas[0]
    count = (len(rows) + 1) // 2
    panels = (count + LANES - 1) // LANES
    for p in range(panels):
        part = actor.queue[: min(LANES, count - p * LANES)]
        for lane in range(len(part)):
            part[lane] = rows[2 * (p * LANES + lane)]
        load(actor.activations[p], data.obs, part, params.obs_mean, params.obs_gain)
        _act(nets, actor_weights, actor.activations[p], panel)
        _add_noise(nets, panel, noise[2 * p * LANES :], len(part), 2 * ONE)
        forward(nets.critic, critic_weights, panel)
        for lane in range(LANES):
            critic_deltas[nets.critic.outputs + lane] = -1
        backward(nets.critic, critic_weights, gradient[:0], critic, ONE)
        input_deltas(nets.critic, critic_weights, features, critic_deltas)

        outputs = actor.activations[p, nets.actor.outputs :]
        deltas = actor.deltas[p, nets.actor.outputs :]
        actions, at_actions = panel[features * LANES :], critic_deltas[features * LANES :]
        for i in range(actuators * LANES):
            actions[i] = tanh(outputs[i])  # without the noise
            deltas[i] = 0
        for lane in range(len(part)):
            penalty = f32(0)
            for actuator in range(actuators):
                at = u64(actuator * LANES + lane)
                distance = actions[at] - data.action[u64(part[lane]), u64(actuator)]
                penalty += nets.saturation_cost * _square(outputs[at])
                penalty += nets.cloning_weight * _square(distance)
                at_action = at_actions[at] + nets.sensitivity * nets.cloning_weight * distance
                at_output = at_action * (f32(1) - _square(actions[at]))
                deltas[at] = share * (
                    at_output + nets.sensitivity * nets.saturation_cost * outputs[at]
                )
            totals[ACTOR_LOSS] += share * (
                nets.sensitivity * penalty / 2 - panel[nets.critic.outputs + lane]
            )
    backward(nets.actor, actor_weights, gradient, actor, panels)


@kernel
def _lap(ticks: Ints, part: int, since: int) -> int:
    if not len(ticks):
        return 0
    now = _clock()
    ticks[part] += now - since
    return now


@kernel
def _begin_step(shared: Shared, thread: int) -> None:
    totals = shared.totals[thread]
    clear(shared.gradients[thread][shared.start : shared.end])
    clear(totals)
    totals[Q_MIN], totals[Q_MAX] = np.inf, -np.inf


@entry
def fit(
    nets: Nets,
    rule: UpdateRule,
    params: Params,
    average: Floats,
    moments: Floats,
    data: Rows[np.ndarray],
    batches: Ints,
    target_noise: Floats,
    actor_noise: Floats,
    teams: tuple[Shared, Shared],
    first_step: int,
    end: int,
    duty: Duty,
    memory: Memory,
) -> None:
    actors, valuers = teams
    thread, team_size, batch_size = duty.thread, len(actors.gradients), batches.shape[1]
    # A thread takes whole pairs, so that the actor's rows stay the same.
    pairs = (batch_size + 1) // 2
    my_rows = slice(2 * (pairs * thread // team_size), 2 * (pairs * (thread + 1) // team_size))
    next_values = valuers.next_values[thread]
    followed = average if rule.averaged_target else params.weights
    tile = len(memory.critic.activations) * LANES
    critics_share, actors_share = f32(1 / batch_size), f32(1 / pairs)

    for step in range(first_step, end):
        time = _clock() if len(memory.ticks) else 0
        rows = batches[step % len(batches)][my_rows]
        for team in range(duty.first_team, duty.last_team + 1):
            _begin_step(teams[team], thread)

        is_new_target = step % rule.steps_per_target == 0
        if duty.last_team == 1 and (is_new_target or len(batches) > 1):
            source = followed if is_new_target else valuers.target_weights
            _value_next_states(
                nets, params, source, data, rows, target_noise[my_rows], next_values, memory
            )
            if is_new_target:
                freeze(followed, valuers, thread)
            time = _lap(memory.ticks, CRITICS, time)
        if duty.first_team == 0:
            gradient, totals = actors.gradients[thread], actors.totals[thread]
            for first in range(0, len(rows), tile):
                part, noise = rows[first : first + tile], actor_noise[my_rows][first:]
                _add_actors_gradient(
                    nets, params, data, part, noise, actors_share, gradient, totals, memory
                )
            time = _lap(memory.ticks, ACTOR, time)
        wait_for_all(duty.arrivals, duty.threads)

        for team in range(duty.first_team, duty.last_team + 1):
            shared = teams[team]
            for first in range(0, len(rows), tile):
                _add_critics_gradient(
                    nets,
                    team,
                    rule,
                    params,
                    data,
                    rows[first : first + tile],
                    next_values[first:],
                    critics_share,
                    shared.gradients[thread],
                    shared.totals[thread],
                    memory.critic,
                )
            time = _lap(memory.ticks, CRITICS, time)
            take_step(rule, step, params.weights, average, moments, shared, thread)
            time = _lap(memory.ticks, OPTIMIZER, time)
        wait_for_all(duty.arrivals, duty.threads)
