"""Torch's global settings and generators, which the caller gets back as they were."""

import contextlib
from collections.abc import Iterator

import numpy as np
import torch


@contextlib.contextmanager
def plain_float32() -> Iterator[None]:
    callers_dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.autocast("cpu", enabled=False):
            yield
    finally:
        torch.set_default_dtype(callers_dtype)


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """NumPy's generator too, since a module may draw its first weights from it."""
    numpys_state = np.random.get_state()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(numpys_state)
