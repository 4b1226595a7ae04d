"""`init_from`: another run's policy, rearranged for this run's columns, labels and actions."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from nfq.base import archive
from nfq.base.errors import InputError
from nfq.engines.fitter import Fitter
from nfq.networks import arrays
from nfq.networks.dense import DensePart
from nfq.networks.network import Network
from nfq.policy.listed import as_dense, needs_listing
from nfq.policy.policy import Policy
from nfq.spaces.actions import Head
from nfq.spaces.continuous import Continuous
from nfq.spaces.enumerated import Enumerated
from nfq.spaces.factored import Factored
from nfq.spaces.labels import column_order, label_index
from nfq.spaces.observations import Spaces

NEW = -1  # the place of an action or a label that the policy does not know
UNCHANGEABLE = "net=cnn, net.module or factored actions"


def start_from(policy: Policy | None, fitter: Fitter) -> list[str]:
    """Returns notes on what the policy does not cover."""
    if policy is None:
        return []
    notes: list[str] = []
    try:
        if fitter.spaces.head.kind == "discrete" and needs_listing(policy, fitter.spaces.head):
            policy = as_dense(policy)
            notes.append("The policy of init_from is factored. A list can only begin near it.")
        old, new, params = policy.network, fitter.network, policy.params
        if not (old.dense_parts() and new.dense_parts()):
            _copy_unchanged(policy, fitter)
            return notes
        actions = _action_places(policy.spaces.head, fitter.spaces.head, notes)
        inputs = _input_places(policy.spaces, fitter.spaces, actions, notes)
        _check_networks(old, new, actions == list(range(policy.spaces.head.width)))
    except InputError as error:
        raise InputError(f"The policy of init_from does not fit. {error}") from None

    weights = np.zeros((1, new.size), np.float32)
    for (was, theirs), (part, mine) in zip(
        _with_layers(old, params.weights), _with_layers(new, weights), strict=True
    ):
        layers = [np.c_[matrix[0], bias[0, 0]] for matrix, bias in theirs]  # [out, in + 1]
        others = np.arange(policy.spaces.features, layers[0].shape[1])  # actions, and the bias
        if part.takes_actuators:  # they go in this run's order
            others[:-1] = others[actions]
        layers[0] = _reordered_columns(layers[0], [*inputs, *others])
        if part.has_output_for_each_action:
            layers[-1] = _restated(layers[-1], actions, was.shape.shrink, part.shape.shrink)
        for (matrix, bias), layer in zip(mine, layers, strict=True):
            matrix[0], bias[0, 0] = layer[:, :-1], layer[:, -1]

    learner = fitter.learner
    learner.params.weights[:] = learner.average[:] = weights
    learner.params.obs_mean[:] = _reordered(params.obs_mean[0], inputs, fill=0)
    learner.params.obs_gain[:] = _reordered(params.obs_gain[0], inputs, fill=1)
    # The bounds stay open, since the old ones were for the old gamma and rewards.
    learner.params.value_offset[:] = params.value_offset
    learner.params.value_scale[:] = params.value_scale
    return notes


def _copy_unchanged(policy: Policy, fitter: Fitter) -> None:
    """For a network whose weights cannot be rearranged. The scales then stay as they are."""
    if policy.spaces.feature_names() != fitter.spaces.feature_names():
        raise InputError(f"With {UNCHANGEABLE}, the observations must be the same.")
    if not _has_same_actions(policy.spaces.head, fitter.spaces.head):
        raise InputError(f"With {UNCHANGEABLE}, the actions must be the same.")
    if policy.network != fitter.network:
        raise InputError(f"It has the network {policy.network}, but this run has {fitter.network}.")
    theirs = policy.params.unbounded()
    for mine, array in zip(fitter.learner.params, theirs, strict=True):
        mine[:] = array
    fitter.learner.average[:] = theirs.weights
    archive.copy_into(fitter.network.constants, policy.network.constants)


def _has_same_actions(theirs: Head, mine: Head) -> bool:
    if isinstance(theirs, Factored):
        return theirs == mine
    return _action_places(theirs, mine, []) == list(range(theirs.width))


def _with_layers(
    network: Network, weights: np.ndarray
) -> Iterator[tuple[DensePart, list[tuple[np.ndarray, np.ndarray]]]]:
    """Each dense part, with views of its layers in the weights."""
    parts = network.dense_parts()
    for part, own in zip(parts, arrays.split(weights, [x.shape.size for x in parts]), strict=True):
        yield part, part.shape.layers(own)


def _reordered(rows: np.ndarray, places: Sequence[int], fill: np.ndarray | float) -> np.ndarray:
    """`fill` goes where a place is NEW."""
    return np.concatenate([rows, np.broadcast_to(fill, rows[:1].shape)])[list(places)]


def _reordered_columns(layer: np.ndarray, places: Sequence[int]) -> np.ndarray:
    """A NEW input gets weights of 0."""
    return _reordered(layer.T, places, fill=0).T


def _restated(layer: np.ndarray, actions: list[int], old: float, new: float) -> np.ndarray:
    """The last layer for other actions and another shrink. A new action gets the mean value."""
    mean = layer.mean(0, dtype=float)
    values = _reordered(mean + old * (layer - mean), actions, fill=mean)
    return values.mean(0) + (values - values.mean(0)) / new


def rescale_keeping_values(fitter: Fitter, positions: np.ndarray) -> None:
    """Take the scales of this run's rows, and change the weights so that the Q-values stay."""
    if not fitter.network.dense_parts():
        return
    learner = fitter.learner
    old = learner.params.take(positions)
    fitter.rescale(positions)
    new = learner.params.take(positions)
    ratio = (old.value_scale / new.value_scale)[:, None, None]
    for part, layers in _with_layers(fitter.network, new.weights):
        matrix, bias = layers[0]
        matrix = matrix[:, :, : fitter.spaces.features]
        bias += ((new.obs_mean - old.obs_mean) * old.obs_gain)[:, None] @ matrix.mT
        matrix *= (old.obs_gain / np.where(new.obs_gain > 0, new.obs_gain, np.inf))[:, None]
        if part.gives_values:
            matrix, bias = layers[-1]
            matrix *= ratio
            bias *= ratio
            bias += ((old.value_offset - new.value_offset) / new.value_scale)[:, None, None]
    learner.params.weights[positions] = learner.average[positions] = new.weights


def _check_networks(old: Network, new: Network, is_same_order: bool) -> None:
    theirs, mine = old.dense_parts()[0].shape, new.dense_parts()[0].shape
    sizes = {"inputs": mine.inputs, "outputs": mine.outputs, "shrink": mine.shrink}
    if type(old) is not type(new) or dataclasses.replace(theirs, **sizes) != mine:  # type: ignore[arg-type]
        raise InputError(f"It has the network {old}, but this run has {new}.")
    if not new.dense_parts()[0].has_output_for_each_action and not is_same_order:
        raise InputError("With net.paper, the actions must be the same, in the same order.")


def _action_places(theirs: Head, mine: Head, notes: list[str]) -> list[int]:
    if isinstance(theirs, Enumerated) and isinstance(mine, Enumerated):
        return _places("actions", theirs.actions, mine.actions, notes)
    if not (isinstance(theirs, Continuous) and isinstance(mine, Continuous)):
        raise InputError(f"Its actions are {theirs.kind}, and this run's are not.")
    if theirs.width != mine.width:
        raise InputError(f"It has the actuators {theirs.names}, but this run has {mine.names}.")
    return column_order(mine.names, theirs.names) or list(range(mine.width))


def _places(
    name: str, theirs: Sequence[object], mine: Sequence[object], notes: list[str]
) -> list[int]:
    places = []
    for label in mine:
        try:
            places.append(label_index(name, theirs, label))
        except InputError:
            places.append(NEW)
    if (theirs or mine) and set(places) <= {NEW}:
        raise InputError(f"It has the {name} {theirs!r:.200}, but this run has {mine!r:.200}.")
    if new := [label for label, place in zip(mine, places, strict=True) if place == NEW]:
        notes.append(f"The policy of init_from does not cover the {name} {new!r:.200}.")
    if gone := [label for at, label in enumerate(theirs) if at not in places]:
        notes.append(f"This run does not cover the {name} {gone!r:.200} of init_from.")
    return places


def _input_places(theirs: Spaces, mine: Spaces, actions: list[int], notes: list[str]) -> list[int]:
    """For each of my network's inputs, its place among theirs."""
    order = column_order(mine.columns, theirs.columns)
    may_go_by_place = mine.leaves is not None or theirs.leaves is not None
    if len(mine.columns) != len(theirs.columns) or not (order or may_go_by_place):
        raise InputError(
            f"It has the columns {theirs.columns!r:.200}, but this run has {mine.columns!r:.200}."
        )
    if mine.history != theirs.history:
        raise InputError(f"It has a history of {theirs.history}, but this run has {mine.history}.")
    labels = [theirs.categories.get(name, []) for name in theirs.columns]
    first = np.cumsum([0, *(max(len(x), 1) for x in labels)]).tolist()
    now = []
    for name, at in zip(mine.columns, order or range(len(labels)), strict=True):
        places = _places(f"labels of {name}", labels[at], mine.categories.get(name, []), notes)
        now += _shifted(places or [0], first[at])
    past, step = now + _shifted(actions, theirs.width), theirs.width + theirs.head.width
    return now + [
        x for age in range(mine.history) for x in _shifted(past, theirs.width + age * step)
    ]


def _shifted(places: list[int], by: int) -> list[int]:
    return [NEW if place == NEW else place + by for place in places]
