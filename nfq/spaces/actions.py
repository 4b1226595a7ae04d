"""The action head owns what an action is: its form, the best one, and how to explore.

Its two forms have the same methods. Rows hold actions in the head's own terms, and `decode` gives
the user's.
"""

from collections.abc import Callable

import numpy as np

from nfq.networks.network import Network, Params, forward
from nfq.spaces.continuous import Continuous
from nfq.spaces.enumerated import Enumerated

Head = Enumerated | Continuous

# (slots [N], obs [N, features], mask) -> the best actions. Slot s belongs to network s // width.
Greedy = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def numpy_greedy(head: Head, network: Network, params: Params, width: int) -> Greedy:
    """For any network. Each of the stack has `width` slots."""
    features = params.obs_mean.shape[1]
    padded = np.zeros((len(params.weights) * width, features), np.float32)

    def greedy(slots: np.ndarray, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        padded[slots] = obs
        outputs = forward(network, params, padded.reshape(-1, width, features))
        return head.best(outputs.reshape(len(padded), -1)[slots], mask)

    return greedy
