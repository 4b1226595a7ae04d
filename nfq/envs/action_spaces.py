"""Chooses the head for a Gymnasium action space: a list, continuous, or factored."""

import dataclasses
import math
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces as gs

from nfq.base.errors import InputError
from nfq.config.section import Usual
from nfq.envs.nesting import Keys, leaves, wrappers
from nfq.spaces import masks
from nfq.spaces.actions import Head
from nfq.spaces.continuous import Continuous
from nfq.spaces.enumerated import MOST_LISTED
from nfq.spaces.factored import Factored
from nfq.spaces.form import Form, Piece

LONGEST_LIST = 32  # of combinations, beyond which they are factored unless something needs the list
MOST_WHOLE_VALUES = 64  # of a Box of whole numbers, that are all offered
MOST_PARTS = 1024


class Asked(NamedTuple):
    actions: str = "auto"  # the key of that name
    needs_list: bool = False  # if the combinations are few enough for one


def action_space(env: gym.Env) -> gym.Space:
    """ClipAction declares no bounds, but has those of the environment inside it."""
    for wrapper in wrappers(env):
        if (
            isinstance(wrapper, gym.wrappers.ClipAction)
            and wrapper.action_space == env.action_space
        ):
            return action_space(wrapper.env)
    return env.action_space


def grid_levels(space: gym.Space, levels: int, mask: Any) -> int:
    """env.levels. By default it reaches every value of a small Box of whole numbers."""
    if not (isinstance(levels, Usual) and isinstance(space, gs.Box) and _is_few_values(space)):
        return levels
    counts, on_grid = _value_counts(space), list(map(len, _grid(space, levels)))
    if len(masks.as_flat(mask)) in (sum(on_grid), math.prod(on_grid)):  # it is for the usual grid
        return levels
    return max(*counts, levels) if math.prod(counts) <= MOST_LISTED else levels


def describe_actions(space: gym.Space, levels: int, asked: Asked) -> Head:
    pieces = _checked_pieces(space)
    has_boxes = [isinstance(piece, gs.Box) for _, piece in pieces]
    if asked.actions == "continuous" and not any(has_boxes):
        raise InputError(f"actions=continuous needs a Box action space, but this is {space}.")
    if isinstance(space, gs.Box) and asked.actions != "factored":
        return _of_box(space, levels, asked)
    head = _factored(pieces)
    if asked.actions == "discrete" and head.amounts.width:
        raise InputError("Only a lone Box can be made a grid. Leave out actions=discrete.")
    is_all_amounts = not (head.choices or head.form.is_whole.any())
    if is_all_amounts and asked.actions != "factored":
        return dataclasses.replace(head.amounts, form=head.form)
    return _listed_or_not(head, asked)


def _of_box(space: gs.Box, levels: int, asked: Asked) -> Head:
    count = math.prod(map(len, _grid(space, levels)))
    if asked.actions == "continuous" or (asked.actions == "auto" and count > MOST_LISTED):
        names = [f"action_{at}" for at in range(space.low.size)]
        low, high = space.low.ravel().tolist(), space.high.ravel().tolist()
        return Continuous(low, high, list(space.shape), names, str(space.dtype))
    if count > MOST_LISTED:
        raise InputError(
            f"There are {count:,} actions, and nfq takes {MOST_LISTED:,}. "
            f"Lower env.levels (now {levels}), or set actions=continuous."
        )
    head = _factored([([], space)], levels)
    is_complete = _is_few_values(space) and head.sizes == _value_counts(space)
    return _listed_or_not(head, asked if is_complete else Asked("discrete"))


def _listed_or_not(head: Factored, asked: Asked) -> Head:
    if asked.actions == "factored" or not head.listing:
        return head
    is_short = head.listing.width <= LONGEST_LIST or len(head.choices) == 1
    return head.listing if is_short or asked.needs_list or asked.actions == "discrete" else head


def with_mask(head: Factored, asked: Asked, mask: Any) -> Head:
    """For an environment whose first mask is that one."""
    if not head.listing or len(head.read_mask(mask)) == head.width:
        return dataclasses.replace(head, has_mask=True)
    if asked.actions == "factored":
        raise InputError("actions=factored needs a mask for each choice, not each combination.")
    return head.listing


def _checked_pieces(space: gym.Space) -> list[tuple[Keys, gym.Space]]:
    pieces = list(leaves(space, "action"))
    for _, piece in pieces:
        if isinstance(piece, gs.Box) and not piece.is_bounded():
            raise InputError(
                f"The action space, {space}, has an infinite bound. nfq needs finite bounds: "
                "give the Box the actuators' real limits, in the environment or in a "
                "gymnasium.ActionWrapper."
            )
    _check_nesting(space)
    count = sum(math.prod(piece.shape or ()) for _, piece in pieces)
    if not count or (count > MOST_PARTS and not isinstance(space, gs.Box)):
        raise InputError(f"An action has {count:,} parts, and nfq takes 1 to {MOST_PARTS:,}.")
    return pieces


def _check_nesting(space: gym.Space) -> None:
    """A `Form` knows a Dict and a Tuple only by the keys of what they hold."""
    if isinstance(space, gs.Dict | gs.Tuple):
        if not len(space):
            raise InputError("The action space holds an empty Dict or Tuple. Leave it out.")
        if isinstance(space, gs.Dict) and not all(isinstance(name, str) for name in space):
            raise InputError(f"The action space has {space}, but a Dict's keys must be strings.")
        for part in space.spaces.values() if isinstance(space, gs.Dict) else space:
            _check_nesting(part)


def _factored(pieces: list[tuple[Keys, gym.Space]], levels: int | None = None) -> Factored:
    """With `levels`, a Box becomes choices on a grid."""
    choices: dict[int, list[Any]] = {}  # both by their places in the form's row
    bounds: dict[int, tuple[float, float]] = {}
    for _, space in pieces:
        first = len(choices) + len(bounds)
        if not isinstance(space, gs.Box):
            choices |= enumerate(_values(space), first)
        elif levels or _is_few_values(space):
            choices |= enumerate(_grid(space, levels or MOST_WHOLE_VALUES), first)
        else:
            pairs = zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
            bounds |= enumerate(pairs, first)
    low, high = ([ends[at] for ends in bounds.values()] for at in (0, 1))
    amounts = Continuous(low, high, [len(bounds)], [f"action_{at}" for at in bounds], "float64")
    form = Form([_piece(*piece) for piece in pieces])
    return Factored(list(choices.values()), amounts, [*choices, *bounds], form)


def _piece(keys: Keys, space: gym.Space) -> Piece:
    shape = None if isinstance(space, gs.Discrete) else list(space.shape or ())
    return Piece(keys, shape, str(space.dtype))


def _values(space: gym.Space) -> list[list[int]]:
    if isinstance(space, gs.Discrete | gs.MultiDiscrete):
        starts = np.ravel(space.start).tolist()
        counts = np.ravel(space.n if isinstance(space, gs.Discrete) else space.nvec).tolist()
        if max(counts, default=0) > MOST_LISTED:
            raise InputError(
                f"There are {max(counts):,} actions, and nfq takes {MOST_LISTED:,} in one choice. "
                "Offer fewer with a gymnasium.ActionWrapper, or split them into several choices."
            )
        return [list(range(a, a + n)) for a, n in zip(starts, counts, strict=True)]
    return [[0, 1] for _ in range(math.prod(space.shape or ()))]


def _value_counts(space: gs.Box) -> list[int]:
    pairs = zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
    return [int(high - low) + 1 for low, high in pairs]


def _is_few_values(space: gs.Box) -> bool:
    is_whole = np.dtype(space.dtype).kind != "f" and space.is_bounded()
    return is_whole and max(_value_counts(space), default=0) <= MOST_WHOLE_VALUES


def _grid(space: gs.Box, levels: int) -> list[list[float]]:
    grid = np.linspace(space.low.ravel(), space.high.ravel(), levels, dtype=float).T
    grid = grid if space.dtype is None or space.dtype.kind == "f" else grid.round()
    return [np.unique(axis.astype(space.dtype)).tolist() for axis in grid]
