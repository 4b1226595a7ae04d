"""`init_from`: another run's policy, rearranged for this run's columns, labels and actions."""

import dataclasses
from typing import Any

import numpy as np

from nfq.errors import InputError
from nfq.network import Layout, unbounded
from nfq.run.folder import load_policy
from nfq.spaces import Spaces, column_order, label_index
from nfq.update.job import Learner


def start_from(run: str, spaces: Spaces, layout: Layout, learner: Learner) -> None:
    policy = load_policy(run)
    old, nets = policy.layout, policy.nets
    try:
        actions = _places("actions", policy.spaces.actions, spaces.actions)
        inputs = _input_places(policy.spaces, spaces, actions)
        if dataclasses.replace(old, shrink=(old if old.paper else layout).shrink) != layout:
            raise InputError(f"It has the network {old}, but this run has {layout}.")
        if old.paper and actions != sorted(actions):
            raise InputError("With net.paper, the actions must be in the same order.")
    except InputError as error:
        raise InputError(f"init_from={run} does not fit. {error}") from None

    layers = old.layers(nets.weights)
    for view in layers[0][0][0], nets.obs_mean, nets.obs_gain:
        view[:, : len(inputs)] = view[:, inputs]
    for view in () if old.paper else (layers[-1][0][0], layers[-1][1][0, 0]):
        # The default shrink differs for a fixed batch, so the gaps are restated in the new one.
        view[:] = view[actions] + (old.shrink / layout.shrink - 1) * (view[actions] - view.mean(0))
    for array, start in zip(learner.nets, nets, strict=True):
        array[:] = start
    learner.nets.value_bounds[:] = unbounded(1)  # the old ones hold for the old gamma and rewards
    learner.average[:] = nets.weights


def _places(name: str, theirs: list[Any], mine: list[Any]) -> list[int]:
    if len(theirs) != len(mine):
        raise InputError(f"It has the {name} {theirs!r:.200}, but this run has {mine!r:.200}.")
    return [label_index(f"One of this run's {name}", theirs, label) for label in mine]


def _input_places(theirs: Spaces, mine: Spaces, actions: list[int]) -> list[int]:
    """For each of my network's inputs, its place among theirs."""
    order = column_order(mine.columns, theirs.columns)
    unnamed = mine.leaves is not None or theirs.leaves is not None
    if len(mine.columns) != len(theirs.columns) or not (order or unnamed):
        raise InputError(
            f"It has the columns {theirs.columns!r:.200}, but this run has {mine.columns!r:.200}."
        )
    labels = [theirs.categories.get(name, []) for name in theirs.columns]
    first, now = np.cumsum([0, *(len(x) or 1 for x in labels)]).tolist(), []
    for name, at in zip(mine.columns, order or range(len(labels)), strict=True):
        places = _places(f"labels of {name}", labels[at], mine.categories.get(name, []))
        now += [first[at] + place for place in places or [0]]
    past = now + [len(now) + place for place in actions]
    return now + [len(now) + age * len(past) + at for age in range(mine.history) for at in past]
