"""Greedy actions from torch, for networks that are too large or too general for the kernels."""

import contextlib

import numpy as np
import torch

from nfq.engines.device import working_on
from nfq.networks.network import Network, Params
from nfq.spaces.actions import Greedy, Head


def torch_context(device: str) -> contextlib.AbstractContextManager[None]:
    """One thread: between two steps, idle ones would spin on the cores of the environments."""
    return working_on(torch.device(device), threads=1)


def torch_greedy(device: str, head: Head, network: Network, params: Params, width: int) -> Greedy:
    arrays = params.weights, params.obs_mean, params.obs_gain
    weights, mean, gain = (torch.from_numpy(x).to(device)[:, None] for x in arrays)

    @torch.no_grad()
    def greedy(slots: np.ndarray, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        owners, counts = np.unique(slots // width, return_counts=True)  # the slots are in order
        groups = torch.from_numpy(obs).to(device)[None].split(counts.tolist(), 1)
        outputs = [
            network.apply(weights[owner], (rows - mean[owner]).mul_(gain[owner]))[0]
            for owner, rows in zip(owners.tolist(), groups, strict=True)
        ]
        return head.best(torch.cat(outputs).cpu().numpy(), mask)

    return greedy
