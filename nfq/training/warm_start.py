"""`init_from`: another run's policy, rearranged for this run's columns, labels and actions."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from nfq.base.errors import InputError
from nfq.model.actions import Head
from nfq.model.actor_critic import ActorCritic
from nfq.model.continuous import Continuous
from nfq.model.dense import ActionAsInput, Dense
from nfq.model.enumerated import Enumerated
from nfq.model.flat_policy import FlatPolicy
from nfq.model.labels import column_order, label_index
from nfq.model.network import Network, unbounded
from nfq.model.networks import dense_parts
from nfq.model.spaces import Spaces
from nfq.update.fitter import Fitter


def start_from(policy: FlatPolicy, fitter: Fitter) -> None:
    """Changes the policy's own arrays on the way."""
    old, new, params = policy.network, fitter.network, policy.params
    try:
        actions = _action_places(policy.spaces.head, fitter.spaces.head)
        inputs = _input_places(policy.spaces, fitter.spaces, actions)
        _check_networks(old, new, actions)
    except InputError as error:
        raise InputError(f"The policy of init_from does not fit. {error}") from None

    parts = dense_parts(old, params.weights)
    for view in params.obs_mean, params.obs_gain, *(layers[0][0][0] for layers in parts):
        view[:, : len(inputs)] = view[:, inputs]
    last_matrix, last_bias = parts[0][-1]
    if isinstance(old, Dense) and isinstance(new, Dense):
        for view in last_matrix[0], last_bias[0, 0]:
            # The default shrink differs for a fixed batch, so the gaps are restated in the new one.
            gaps = view[actions] - view.mean(0)
            view[:] = view[actions] + (old.shrink / new.shrink - 1) * gaps
    elif isinstance(old, ActorCritic):
        for view in (
            last_matrix[0],
            last_bias[0, 0],
            *(x[0][0][0].T[len(inputs) :] for x in parts[1:]),
        ):
            view[:] = view[actions]

    learner = fitter.learner
    for array, start in zip(learner.params, params, strict=True):
        array[:] = start
    learner.params.value_bounds[:] = unbounded(1)  # the old ones were for the old gamma and rewards
    learner.average[:] = params.weights


def rescale_keeping_values(fitter: Fitter, positions: np.ndarray) -> None:
    """Take the scales of this run's rows, and change the weights so that the Q-values stay."""
    learner = fitter.learner
    old = learner.params.take(positions)
    fitter.rescale(positions)
    new = learner.params.take(positions)
    parts = dense_parts(fitter.network, new.weights)
    for layers in parts:
        matrix, bias = layers[0]
        matrix = matrix[:, :, : fitter.spaces.features]
        bias += ((new.obs_mean - old.obs_mean) * old.obs_gain)[:, None] @ matrix.mT
        matrix *= (old.obs_gain / np.where(new.obs_gain > 0, new.obs_gain, np.inf))[:, None]
    ratio = (old.value_scale / new.value_scale)[:, None, None]
    for layers in parts[1:] if isinstance(fitter.network, ActorCritic) else parts:
        matrix, bias = layers[-1]
        matrix *= ratio
        bias *= ratio
        bias += ((old.value_offset - new.value_offset) / new.value_scale)[:, None, None]
    learner.params.weights[positions] = learner.average[positions] = new.weights


def _check_networks(old: Network, new: Network, actions: list[int]) -> None:
    comparable = old
    if isinstance(old, Dense) and isinstance(new, Dense):
        comparable = dataclasses.replace(old, shrink=new.shrink)
    if comparable != new:
        raise InputError(f"It has the network {old}, but this run has {new}.")
    if isinstance(old, ActionAsInput) and actions != sorted(actions):
        raise InputError("With net.paper, the actions must be in the same order.")


def _action_places(theirs: Head, mine: Head) -> list[int]:
    if isinstance(theirs, Enumerated) and isinstance(mine, Enumerated):
        return _places("actions", theirs.actions, mine.actions)
    if not (isinstance(theirs, Continuous) and isinstance(mine, Continuous)):
        kind = "continuous" if isinstance(theirs, Continuous) else "discrete"
        raise InputError(f"Its actions are {kind}, and this run's are not.")
    if theirs.width != mine.width:
        raise InputError(f"It has the actuators {theirs.names}, but this run has {mine.names}.")
    return column_order(mine.names, theirs.names) or list(range(mine.width))


def _places(name: str, theirs: Sequence[object], mine: Sequence[object]) -> list[int]:
    if len(theirs) != len(mine):
        raise InputError(f"It has the {name} {theirs!r:.200}, but this run has {mine!r:.200}.")
    return [label_index(f"One of this run's {name}", theirs, label) for label in mine]


def _input_places(theirs: Spaces, mine: Spaces, actions: list[int]) -> list[int]:
    """For each of my network's inputs, its place among theirs."""
    order = column_order(mine.columns, theirs.columns)
    may_go_by_place = mine.leaves is not None or theirs.leaves is not None
    if len(mine.columns) != len(theirs.columns) or not (order or may_go_by_place):
        raise InputError(
            f"It has the columns {theirs.columns!r:.200}, but this run has {mine.columns!r:.200}."
        )
    labels = [theirs.categories.get(name, []) for name in theirs.columns]
    first = np.cumsum([0, *(max(len(x), 1) for x in labels)]).tolist()
    now = []
    for name, at in zip(mine.columns, order or range(len(labels)), strict=True):
        places = _places(f"labels of {name}", labels[at], mine.categories.get(name, []))
        now += [first[at] + place for place in places or [0]]
    past = now + [len(now) + place for place in actions]
    return now + [len(now) + age * len(past) + at for age in range(mine.history) for at in past]
