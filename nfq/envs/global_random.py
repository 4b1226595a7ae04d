"""Many environments draw from np.random and random, and not from their own np_random.

Each instance then gets its own state of both, so that its episodes follow from their seeds.
"""

import contextlib
import random
from collections.abc import Iterator

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator


class GlobalRandom:
    """Inside `with`, it is the state of the two modules."""

    def __init__(self, seed: int) -> None:
        self.numpy = np.random.MT19937(seed)
        self.reseed = np.random.RandomState(self.numpy).seed  # far quicker than a new generator
        self.seed(seed)

    def seed(self, seed: int) -> None:
        self.reseed(seed)
        self.next_seed = seed

    def __enter__(self) -> None:
        set_bit_generator(self.numpy)
        random.seed(self.next_seed)  # a fifth of the time that its whole state would take

    def __exit__(self, *_: object) -> None:
        self.next_seed = random.getrandbits(64)


@contextlib.contextmanager
def keeping_callers_state() -> Iterator[None]:
    """Goes around all work with environments."""
    numpy, python = get_bit_generator(), random.getstate()
    numpys_state = np.random.get_state(legacy=False)  # it also holds a cached Gaussian
    try:
        yield
    finally:
        set_bit_generator(numpy)
        np.random.set_state(numpys_state)
        random.setstate(python)
