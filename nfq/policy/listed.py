"""A factored policy as one that chooses from a list, for scoring it on a log."""

import dataclasses
from dataclasses import dataclass
from typing import cast

import numpy as np

from nfq.base.errors import InputError
from nfq.policy.policy import Policy
from nfq.replay.rows import NO_MASK
from nfq.spaces.factored import Factored

ROWS_AT_ONCE = 32  # under a mask, each of them values every combination


@dataclass(eq=False, repr=False, kw_only=True)
class _Listed(Policy):
    factored: Policy

    def choose(self, states: np.ndarray, mask: np.ndarray = NO_MASK) -> np.ndarray:
        if mask.size:
            spans = (slice(at, at + ROWS_AT_ONCE) for at in range(0, len(states), ROWS_AT_ONCE))
            parts = np.vstack([self.factored.choose(states[x], mask[x]) for x in spans])
        else:
            parts = self.factored.choose(states)
        return cast(Factored, self.factored.spaces.head).listed_places(parts)


def as_listed(policy: Policy) -> Policy:
    head = cast(Factored, policy.spaces.head)
    if not head.listing or head.listing.width == head.width or policy.spaces.history:
        raise InputError("This policy's factored actions cannot be scored on a log. Use nfq eval.")
    spaces = dataclasses.replace(policy.spaces, head=head.listing)
    return _Listed(spaces, policy.method, policy.params, policy.gamma, factored=policy)
