"""What both k-loops share: the target, and the step that a team of threads takes together."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from nfq.base.jit import Floats, Ints, inlined, kernel
from nfq.engines.compiled.barrier import wait_for_all
from nfq.engines.compiled.optimizers import descend
from nfq.networks.network import Params


class UpdateRule(NamedTuple):
    steps_per_target: int
    steps_before: int
    optimizer: int
    lr: float
    keep: f32
    ema_rate: f32
    advantage: f32
    averaged_target: bool
    lowest: f32  # what a next state's value is clipped to
    highest: f32
    actor_size: int  # the first weights are an actor's, and take shorter steps
    actor_rate: f32


class Team(NamedTuple):
    """The memory shared by the threads that work on one seed."""

    gradients: Floats  # [threads, size]
    target_weights: Floats  # [size], for an actor and critics
    next_values: Floats  # [threads, rows]: by the row's number, or for critics by its place
    valued_for: Ints  # [threads, rows], the target network that each of those came from
    totals: Floats  # [threads, STATISTICS]
    arrivals: Ints


@inlined
def bellman_target(
    rule: UpdateRule, params: Params, reward: f32, discount: f32, next_value: f32
) -> f32:
    next_value = rule.lowest if next_value < rule.lowest else next_value
    next_value = rule.highest if next_value > rule.highest else next_value
    per_unit = f32(1) / params.value_scale
    scaled_reward = (reward - (f32(1) - discount) * params.value_offset) * per_unit
    return scaled_reward + discount * next_value


@inlined
def my_part(whole: np.ndarray, team: Team, thread: int) -> np.ndarray:
    size, threads = len(whole), len(team.gradients)
    return whole[size * thread // threads : size * (thread + 1) // threads]


@kernel
def freeze(followed: Floats, team: Team, thread: int) -> None:
    """Copy this thread's part of the target network. It is whole after the next step."""
    frozen, source = my_part(team.target_weights, team, thread), my_part(followed, team, thread)
    for i in range(len(frozen)):
        frozen[i] = source[i]


@kernel
def take_step(
    rule: UpdateRule,
    step: int,
    all_weights: Floats,
    average: Floats,
    moments: Floats,
    team: Team,
    thread: int,
) -> None:
    """Once all have their gradients, each thread updates its part of the weights."""
    threads = len(team.gradients)
    weights, averaged = my_part(all_weights, team, thread), my_part(average, team, thread)
    first, second = my_part(moments[0], team, thread), my_part(moments[1], team, thread)
    summed = my_part(team.gradients[0], team, thread)
    wait_for_all(team.arrivals, threads)
    for other in range(1, threads):
        theirs = my_part(team.gradients[other], team, thread)
        for i in range(len(summed)):
            summed[i] += theirs[i]
    number = rule.steps_before + step + 1
    first_weight = len(all_weights) * thread // threads
    actor_end = min(max(rule.actor_size - first_weight, 0), len(weights))
    actors = slice(0, actor_end), rule.actor_rate
    others = slice(actor_end, len(weights)), f32(1)
    for part, rate in actors, others:
        mine = weights[part]
        keep = rule.keep + (f32(1) - rate) * (f32(1) - rule.keep)  # a shorter step decays less
        if keep < 1:
            for i in range(len(mine)):
                mine[i] *= keep
        descend(
            rule.optimizer, rule.lr, rate, number, mine, summed[part], first[part], second[part]
        )
    for i in range(len(weights)):
        averaged[i] = weights[i] + (f32(1) - rule.ema_rate) * (averaged[i] - weights[i])
    wait_for_all(team.arrivals, threads)
