"""The k-loop for one seed, a tile of rows at a time."""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32 as f32
from numpy import uint64 as u64

from nfq.buffer import Rows
from nfq.network import Nets
from nfq.update.compiled.barrier import wait_for_all
from nfq.update.compiled.jit import entry, kernel
from nfq.update.compiled.layers import Shape, backward, best, forward, load
from nfq.update.compiled.optimizers import descend
from nfq.update.compiled.simd import LANES


class Recipe(NamedTuple):
    steps: int
    steps_per_target: int
    steps_before: int
    optimizer: int
    lr: float
    keep: f32
    blend: f32
    advantage: f32
    low: f32
    high: f32


class Scratch(NamedTuple):
    """One thread's memory."""

    h: np.ndarray  # [panels, units * LANES], the activations of a tile
    d: np.ndarray  # the same shape, the loss's slope at each
    zeros: np.ndarray  # the backward product's bias
    queue: np.ndarray  # [2, LANES], the places in the batch and the rows that a panel is valuing


class Team(NamedTuple):
    """The memory shared by the threads that work on one seed."""

    grads: np.ndarray  # [threads, size]
    frozen: np.ndarray  # [size], the weights that the targets come from
    future: np.ndarray  # [batch], the best value in each row's next state
    totals: np.ndarray  # [threads, STATISTICS]
    arrivals: np.ndarray


@kernel
def _look_ahead(
    shape: Shape, net: Nets, weights: Any, data: Rows, rows: Any, skip: Any, future: Any, s: Scratch
) -> None:
    """Fill `future` for the rows whose next state needs a forward pass of its own."""
    panel, places, waiting, queued = s.h[0], s.queue[0], s.queue[1], 0
    q, top = panel[shape.outputs :], panel[-2 * LANES :]
    for i in range(len(rows)):
        places[u64(queued)], waiting[u64(queued)] = i, rows[i]
        if not (len(skip) and skip[i]):
            future[i] = 0
            queued += data.discount[u64(rows[i])] != 0
        if queued == LANES or (queued and i == len(rows) - 1):
            load(panel, data.next_obs, waiting[:queued], net.obs_mean, net.obs_gain)
            forward(shape, weights, panel)
            best(top, q, shape.widths[-1], data.next_mask, waiting[:queued])
            for lane in range(queued):
                future[u64(places[lane])] = top[lane]
            queued = 0


@kernel
def _add_gradient(
    shape: Shape,
    recipe: Recipe,
    net: Nets,
    data: Rows,
    rows: Any,
    shared: Any,
    future: Any,
    share: f32,
    grad: Any,
    totals: Any,
    s: Scratch,
) -> None:
    """Rows are taken last to first: where `shared[i]`, row i + 1 then gives row i its future."""
    actions, tile, per_unit = shape.widths[-1], len(s.h) * LANES, f32(1) / net.value_scale
    top = s.h[0, -2 * LANES :]
    loss, total, least, most = f32(0), f32(0), f32(np.inf), f32(-np.inf)
    for first in range((len(rows) - 1) // tile * tile, -1, -tile):
        panels = (min(tile, len(rows) - first) + LANES - 1) // LANES
        for p in range(panels - 1, -1, -1):
            start = first + p * LANES
            part, ahead = rows[start : start + LANES], future[start:]
            q, slopes = s.h[p, shape.outputs :], s.d[p, shape.outputs :]
            load(s.h[p], data.obs, part, net.obs_mean, net.obs_gain)
            forward(shape, net.weights, s.h[p])
            best(top, q, actions, data.mask, part)
            for i in range(max(start, 1), min(start + LANES, len(shared))):
                future[i - 1] = top[i - start] if shared[i - 1] else future[i - 1]
            for i in range(actions * LANES):
                slopes[i] = 0
            for lane in range(len(part)):
                row = u64(part[lane])
                at, discount = u64(data.action[row] * LANES + lane), data.discount[row]
                taken, later = q[at], ahead[lane]
                later = recipe.low if later < recipe.low else later
                later = recipe.high if later > recipe.high else later
                reward = (data.reward[row] - (f32(1) - discount) * net.value_offset) * per_unit
                error = taken - (reward + discount * later - recipe.advantage * (top[lane] - taken))
                slopes[at] = share * error
                loss, total = loss + error * error, total + taken
                least, most = taken if taken < least else least, taken if taken > most else most
        backward(shape, net.weights, grad, s.h, s.d, s.zeros, panels)
    totals[0], totals[1], totals[2], totals[3] = share * loss / 2, share * total, least, most


@entry
def fit(
    shape: Shape,
    recipe: Recipe,
    net: Nets,
    average: Any,
    moments: Any,
    data: Rows,
    batches: Any,
    shared: Any,
    team: Team,
    thread: int,
    s: Scratch,
) -> None:
    """Each thread of the team takes its part of the rows, and then its part of the weights.

    `shared` is empty for minibatches. For the whole buffer it says whose next state is the
    following row's state, within one thread's part.
    """
    threads, batch, size = len(team.grads), batches.shape[1], len(net.weights)
    first, last = batch * thread // threads, batch * (thread + 1) // threads
    low, high = size * thread // threads, size * (thread + 1) // threads
    future, grad, totals = team.future[first:last], team.grads[thread], team.totals[thread]
    w, mean, frozen = net.weights[low:high], average[low:high], team.frozen[low:high]
    m, v, total = moments[0, low:high], moments[1, low:high], team.grads[0, low:high]
    share = f32(1 / batch)
    for step in range(recipe.steps):
        rows = batches[step % len(batches), first:last]
        is_fresh = step % recipe.steps_per_target == 0
        reuse = shared[first:last] if is_fresh else shared[:0]
        if is_fresh or not len(shared):  # the whole buffer keeps its targets between refreshes
            source = net.weights if is_fresh else team.frozen
            _look_ahead(shape, net, source, data, rows, reuse, future, s)
        if is_fresh and recipe.steps_per_target > 1:
            for i in range(len(w)):
                frozen[i] = w[i]
        for i in range(size):
            grad[i] = 0
        _add_gradient(shape, recipe, net, data, rows, reuse, future, share, grad, totals, s)
        wait_for_all(team.arrivals, threads)

        for other in range(1, threads):
            part = team.grads[other, low:high]
            for i in range(len(total)):
                total[i] += part[i]
        if recipe.keep < 1:
            for i in range(len(w)):
                w[i] *= recipe.keep
        descend(recipe.optimizer, recipe.lr, recipe.steps_before + step + 1, w, total, m, v)
        for i in range(len(w)):
            mean[i] = w[i] + (f32(1) - recipe.blend) * (mean[i] - w[i])
        wait_for_all(team.arrivals, threads)
